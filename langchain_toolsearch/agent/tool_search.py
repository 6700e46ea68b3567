"""`ToolSearch`, which the nodes, the ready-made agent and the middleware all take."""

import inspect
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseTool

from ..index.documents import Tools
from ..index.tool_index import ToolIndex
from ..search.loaded_state import KEY, SENT_AS_IS, field_of
from ..search.option_names import refuse_unknown
from ..search.options import Options
from ..search.records import for_state
from ..waiting import in_thread
from .clients import BIND, NAMED
from .internals.running_node import write_state
from .model_call import ModelCall
from .offered_tools import OfferGuard
from .state import update_to


class ToolSearch(Options):
    """Decides what is bound and what may run. It holds nothing about any thread.

    Args:
        index: A `ToolIndex`, or tools to build the default one from.
        always: Tools that every request carries: objects, names or `server/original_name`.
        max_loaded: The most found tools that a thread keeps. The one longest unused goes first.
        max_tokens: The most tokens, estimated, that their definitions may add up to.
        allow: `allow(tool, runtime)`. False hides the tool from search, binding and calling.
        needs_approval: `needs_approval(tool, runtime)`. True pauses its calls for a person.
            Both may be async.
        loading: How found tools reach the model. "auto" picks the best way for the model in use.
            "bind" adds them to the request's tools. "dispatch" gives their schemas as text, and
            calls go through `call_tool`.
        prefetch: The most tools to load for a user's message before the model is called. The
            default is 5 if the search runs in this process, and otherwise 0, which turns it off.
        max_result: The most characters of a server's result that the model is sent.
        learn: Whether a successful call teaches the index the search or prefetch that found it.
        description: Added to what `search_tools` tells the model.
        code: Whether the model gets `run_code`, to call its tools from a Python program. Pass a
            `ProgramLimits` in place of True to set the limits.
    """

    def tools_for(self, state: object, runtime: Any = None) -> list[BaseTool]:
        """Return the tools to bind for this thread's next model call.

        Call it in the node that calls the model, where it also records what was offered. It
        cannot see the model, so "auto" means "bind" here. `SearchModelNode` can.
        """
        messages = field_of(state, "messages")
        # Under "dispatch", only a search's reply could show the model a definition.
        can_prefetch = messages is not None and self.loading != "dispatch"
        if self.prefetch and self.is_prefetch_explicit and not can_prefetch:
            raise ValueError(
                'With tools_for, prefetch needs a "messages" key and tools that are bound. '
                "Call the model through SearchModelNode."
            )
        sent = messages if can_prefetch else ()
        call = ModelCall(self, state, messages or (), runtime, sent=sent)
        tools = call.tools
        loaded = tools.state | {SENT_AS_IS: True} | for_state(call.prefetches, tools.state, sent)
        if update := update_to(loaded, state):
            write_state(KEY, update[KEY])
        return (NAMED[self.loading] or BIND).plain(tools.offer(self._guard.shown))

    async def atools_for(self, state: object, runtime: Any = None) -> list[BaseTool]:
        """Do what `tools_for` does, in an async node."""
        return await in_thread(lambda: self.tools_for(state, runtime))

    @cached_property
    def _guard(self) -> OfferGuard:
        return OfferGuard(self)


Searchable = ToolSearch | ToolIndex | Tools


def as_search(search: Searchable) -> ToolSearch:
    return search if isinstance(search, ToolSearch) else ToolSearch(search)


def refuse_options(owner: str, given: Iterable[str]) -> None:
    """Raise for options that belong to `ToolSearch` or to another library, and not to `owner`."""
    refuse_unknown(owner, given, inspect.signature(ToolSearch).parameters)
