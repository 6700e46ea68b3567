"""One call of the model: what it is offered, and what is kept of its reply."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage

from ..search.calls import latest_results, with_distinct_ids, with_unreadable_calls
from ..search.cut_results import cut_results
from ..search.loaded_state import READER
from ..search.needs import need_to_prefetch
from ..search.offer import NOTE, WRONG_NODE
from ..search.options import Options
from ..search.prefetch import prefetched, query_in
from ..search.thread import ThreadTools
from ..tools.valid_names import SEARCH_TOOL
from .call_results import note_request
from .internals.tool_nodes import found_no_tool
from .loading.mode import Rendering
from .nesting import loaded_by_this_agent


def tools_to_offer(
    search: Options,
    state: object,
    history: Sequence[Any],
    runtime: Any,
    others: Sequence[str] = (),
    shared: Sequence[str] = (),
    sent: Sequence[Any] | None = None,
) -> ThreadTools:
    """Return the thread's tools after any prefetch, with a `state` that records them as offered.

    Prefetch reads `sent`, the request's messages, where they differ from `history`.
    """
    _require_our_tool_node(history)
    note_request(history)
    loaded = loaded_by_this_agent(search, state, history)
    tools = ThreadTools(search, loaded, runtime, others, shared)
    if READER not in loaded and cut_results(history):
        tools = tools.after(tools.reader_update())
    query = query_in(history if sent is None else sent) if search.prefetch else ""
    if query:
        tools = tools.needing(need_to_prefetch(search, query))
    update = prefetched(tools, query) if query else None
    return (tools.after(update) if update else tools).as_offered()


def _require_our_tool_node(history: Sequence[Any]) -> None:
    """A plain `ToolNode` reports its failure to run a search only to the model."""
    for result in latest_results(history).values():
        is_failed_search = result.name == SEARCH_TOOL and result.status == "error"
        if is_failed_search and (found_no_tool(result, SEARCH_TOOL) or WRONG_NODE in result.text):
            raise RuntimeError(
                f"A plain ToolNode got the model's call of {SEARCH_TOOL}, and cannot run it. "
                f"{WRONG_NODE} Then send this thread a new message."
            )


def kept(reply: AIMessage, rendering: Rendering, not_tools: Collection[str] = ()) -> AIMessage:
    """Return the reply as the history is to hold it."""
    reply = with_distinct_ids(with_unreadable_calls(reply, not_tools))
    if rendering.note is None:
        return reply
    metadata: dict[str, Any] = reply.response_metadata | {NOTE: rendering.note}
    return reply.model_copy(update={"response_metadata": metadata})
