"""One call of the model: what it is offered, and what is kept of its reply."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool

from ..search.calls import is_empty, latest_results, with_distinct_ids, with_unreadable_calls
from ..search.cut_results import cut_results
from ..search.loaded_state import READER
from ..search.offer import NOTE, WRONG_NODE, Offer
from ..search.options import Options
from ..search.prefetch import latest_request, prefetched, query_to_prefetch
from ..search.records import for_reply
from ..search.thread import ThreadTools
from ..search.written_calls import harmless_tools, has_written_call
from ..tools.binding import Binding
from ..tools.valid_names import SEARCH_TOOL
from .call_results import note_request
from .internals.tool_nodes import found_no_tool
from .loading.mode import Rendering
from .nesting import loaded_by_this_agent


class ModelCall:
    """The tools for one call of the model, after any prefetch.

    `tools.state` records them as offered. Prefetch reads `sent`, the request's messages, where
    they differ from `history`.
    """

    def __init__(
        self,
        search: Options,
        state: object,
        history: Sequence[Any],
        runtime: Any,
        others: Sequence[str] = (),
        shared: Sequence[str] = (),
        sent: Sequence[Any] | None = None,
    ) -> None:
        _require_our_tool_node(history)
        note_request(history)
        loaded = loaded_by_this_agent(search, state, history)
        tools = ThreadTools(search, loaded, runtime, others, shared)
        if READER not in loaded and cut_results(history):
            tools = tools.after(tools.reader_update())
        self._sent = history if sent is None else sent
        self._may_call: Collection[str] = ()
        """After a call that was written as text, the tools that the second try may call."""
        query, is_cautious = query_to_prefetch(search, self._sent), not search.is_prefetch_explicit
        tools, self.prefetches = prefetched(tools, query, history, is_cautious=is_cautious)
        self.tools = (tools.after_search() if query else tools).as_offered()

    def offer(self, shown: Callable[[Binding], BaseTool], also: Sequence[BaseTool] = ()) -> Offer:
        """Return what the request offers. `also` are tools of the agent's own."""
        offer = self.tools.offer(shown, also)
        return offer._replace(reminds=True) if self._may_call else offer

    def may_have_lost_a_call(self, reply: AIMessage, rendering: Rendering) -> bool:
        """Say whether the model may have meant to call a tool, though its reply has no call.

        Some servers, such as Ollama, drop a call of a tool that was not offered, and leave an empty
        reply. Small models also write calls as text.
        """
        return is_empty(reply) or (
            rendering.may_write_calls
            and has_written_call(reply, {SEARCH_TOOL, *self.tools.bindings}, self._sent)
        )

    def prepare_retry(self, reply: AIMessage) -> bool:
        """Change the offer after such a reply. Returns False if there is nothing to change."""
        if is_empty(reply):
            return self._loads_more()
        if has_written_call(reply, harmless := harmless_tools(self.tools), self._sent):
            self._may_call = harmless
        return bool(self._may_call)

    def prefers(self, second: AIMessage | None) -> bool:
        """Say whether to keep the retry's reply. After a reminder, it must be harmless calls."""
        if not self._may_call:
            return True
        if second is None or second.invalid_tool_calls or not second.tool_calls:
            return False
        return all(call.name in self._may_call for call in self.tools.unwrap(second.tool_calls))

    def _loads_more(self) -> bool:
        """Load the confident matches for the user's request. Returns False if none was missing."""
        # The default prefetch may have left out a match, to spare a tool in use or a server.
        left_out = [hit for each in self.prefetches for hit in each["hits"] if not hit["loaded"]]
        if self.prefetches and not (left_out or self.tools.search.core.personal_servers):
            return False
        tools, reports = prefetched(self.tools, latest_request(self._sent))
        if not (tools.loaded.keys() - self.tools.loaded.keys()):
            return False
        self.tools, self.prefetches = tools.as_offered(), [*self.prefetches, *reports]
        return True

    def kept(
        self, reply: AIMessage, rendering: Rendering, not_tools: Collection[str] = ()
    ) -> AIMessage:
        """Return the reply as the history is to hold it."""
        reply = with_distinct_ids(with_unreadable_calls(reply, not_tools))
        notes = for_reply(self.prefetches) | ({NOTE: rendering.note} if rendering.note else {})
        if not notes:
            return reply
        return reply.model_copy(update={"response_metadata": reply.response_metadata | notes})


def _require_our_tool_node(history: Sequence[Any]) -> None:
    """A plain `ToolNode` reports its failure to run a search only to the model."""
    for result in latest_results(history).values():
        is_failed_search = result.name == SEARCH_TOOL and result.status == "error"
        if is_failed_search and (found_no_tool(result, SEARCH_TOOL) or WRONG_NODE in result.text):
            raise RuntimeError(
                f"A plain ToolNode got the model's call of {SEARCH_TOOL}, and cannot run it. "
                f"{WRONG_NODE} Then send this thread a new message."
            )
