"""What every way in takes: a `ToolSearch`, or what one is made from."""

from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool

from ..index.documents import ToolLike
from ..index.tool_index import ToolIndex
from .options import Options
from .state import updated, write_loaded
from .thread_tools import ThreadTools


class ToolSearch(Options):
    """Decides what is bound and what may run. It holds nothing about any thread.

    Args:
        index: A `ToolIndex`, or tools to build the default one from.
        always: Tools that every request carries: objects, names or `server/original_name`.
        max_loaded: The most found tools that a thread keeps. The one longest unused goes first.
        max_tokens: The most tokens, estimated, that their definitions may add up to.
        allow: `allow(tool, runtime)`. False hides the tool from search, binding and calling.
        needs_approval: `needs_approval(tool, runtime)`. True pauses its calls for a person.
        loading: "bind" adds found tools to the request. "dispatch" keeps the request's tools
            fixed: schemas come in the search reply, and calls go through `call_tool`.
    """

    def tools_for(self, state: object, runtime: Any = None) -> list[BaseTool]:
        """The tools to bind for this thread's next model call.

        Call it in the node that calls the model, where it also records what was offered.
        """
        tools = ThreadTools(self, state, runtime)
        if tools.is_offer_new:
            write_loaded(updated(state, tools.offer()))
        return tools.bound()


Searchable = ToolSearch | ToolIndex | Iterable[ToolLike]


def as_search(search: Searchable) -> ToolSearch:
    return search if isinstance(search, ToolSearch) else ToolSearch(search)
