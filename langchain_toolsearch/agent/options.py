"""`ToolSearch`: the options of one agent's tool search."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, Literal

from langchain_core.tools import BaseTool

from ..index.documents import ToolLike, as_tool, same_tool
from ..index.tool_index import ToolIndex
from .state import updated, write_loaded
from .thread_tools import MAX_BOUND, Toolbox

logger = logging.getLogger(__name__)

Policy = Callable[[BaseTool, Any], bool]
"""A question about a tool, asked with LangGraph's runtime."""


class ToolSearch:
    """Decides what is bound and what may run. It holds nothing about any thread.

    Args:
        index: A `ToolIndex`, or tools to build the default one from.
        always: Tools, or names of indexed tools, that every request carries.
        max_loaded: The most found tools that a thread keeps. The one longest unused goes first.
        max_tokens: The most tokens, estimated, that their definitions may add up to.
        allow: `allow(tool, runtime)`. False hides the tool from search, binding and calling.
        needs_approval: `needs_approval(tool, runtime)`. True pauses its calls for a person.
        loading: "bind" adds found tools to the request. "dispatch" keeps the request's tools
            fixed: schemas come in the search reply, and calls go through `call_tool`.
    """

    def __init__(
        self,
        index: ToolIndex | Iterable[ToolLike],
        *,
        always: Iterable[ToolLike | str] = (),
        max_loaded: int = 20,
        max_tokens: int | None = None,
        allow: Policy | None = None,
        needs_approval: Policy | None = None,
        loading: Literal["bind", "dispatch"] = "bind",
    ) -> None:
        if loading not in ("bind", "dispatch"):
            raise ValueError(f'loading must be "bind" or "dispatch", not {loading!r}.')
        if max_loaded < 1 or (max_tokens is not None and max_tokens < 1):
            raise ValueError("max_loaded and max_tokens must be at least 1.")
        self.index = index if isinstance(index, ToolIndex) else ToolIndex(index)
        self.max_loaded = max_loaded
        self.max_tokens = max_tokens
        self.allow = allow
        self.needs_approval = needs_approval
        self.loading = loading
        self.always = self._checked_always(always)

    def tools_for(self, state: object, runtime: Any = None) -> list[BaseTool]:
        """The tools to bind for this thread's next model call.

        Call it in the node that calls the model, where it also records which tool each `always`
        name means.
        """
        toolbox = Toolbox(self, state, runtime)
        if toolbox.has_unrecorded_always:
            write_loaded(updated(state, toolbox.update()))
        return toolbox.bound()

    def _checked_always(self, always: Iterable[ToolLike | str]) -> dict[str, BaseTool | None]:
        """By name: the tool, or None if the index has its current version."""
        checked: dict[str, BaseTool | None] = {}
        for item in [always] if isinstance(always, str | BaseTool) else always:
            if isinstance(item, str):
                self._require(item)
                checked.setdefault(item, None)
                continue
            tool = as_tool(item)
            indexed = self.index.get(tool.name)
            if (other := checked.get(tool.name)) and not same_tool(other, tool):
                raise ValueError(f"always= has two different tools named {tool.name!r}.")
            checked[tool.name] = None if indexed and same_tool(indexed, tool) else tool
        if len(checked) > MAX_BOUND - 3:
            raise ValueError(
                f"always= has {len(checked)} tools, which leaves no room for found ones: "
                f"providers take at most {MAX_BOUND}. Leave more of them to the search."
            )
        return checked

    def _require(self, name: str) -> None:
        if name in self.index:
            return
        if not self.index.awaited:
            raise ValueError(
                f"always= names {name!r}, which is not in the index. Check the spelling, or "
                "pass the tool itself."
            )
        logger.warning("always= names %r, which no server has listed yet.", name)


Searchable = ToolSearch | ToolIndex | Iterable[ToolLike]


def as_search(search: Searchable) -> ToolSearch:
    return search if isinstance(search, ToolSearch) else ToolSearch(search)
