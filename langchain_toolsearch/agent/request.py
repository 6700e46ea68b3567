"""One call of the model: what it is offered, and what is kept of its reply."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import run_in_executor

from ..tools.results import without_media
from .calls import with_unreadable_calls
from .loading.base import Offer, Rendering
from .loading.choice import Target
from .loading.growing import NOTE
from .nesting import this_node
from .options import Options
from .prefetch import prefetched, query_in
from .thread_tools import ThreadTools

_T = TypeVar("_T")


def with_prefetch(tools: ThreadTools, messages: Sequence[BaseMessage]) -> ThreadTools:
    query = query_in(messages) if tools.search.prefetch else ""
    update = prefetched(tools, query) if query else None
    return tools.after(update) if update else tools


async def aprepared(search: Options, prepare: Callable[[], _T]) -> _T:
    """For an async graph: do the work before a request, which may be a search."""
    if search.prefetch and not search.may_wait:
        return await run_in_executor(None, prepare)
    return await search.off_the_loop(prepare)


def rendered(offer: Offer, messages: Sequence[AnyMessage], target: Target) -> Rendering:
    if (media := target.media) is not None:
        messages = [without_media(m, media) if isinstance(m, ToolMessage) else m for m in messages]
    return target.way.render(offer, messages, target.reader(this_node()))


def kept(reply: AIMessage, rendering: Rendering, not_tools: Collection[str] = ()) -> AIMessage:
    """The reply as the history is to hold it."""
    reply = with_unreadable_calls(reply, not_tools)
    if rendering.note is None:
        return reply
    metadata: dict[str, Any] = reply.response_metadata | {NOTE: rendering.note}
    return reply.model_copy(update={"response_metadata": metadata})
