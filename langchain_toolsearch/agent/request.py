"""One call of the model: what it is offered, and what is kept of its reply."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import ensure_config, run_in_executor

from ..tools.results import without_media
from .calls import with_unreadable_calls
from .loading.base import Offer, Rendering
from .loading.choice import Target
from .loading.growing import NOTE
from .prefetch import prefetched, query_in
from .thread_tools import ThreadTools


def with_prefetch(tools: ThreadTools, messages: Sequence[BaseMessage]) -> ThreadTools:
    query = query_in(messages) if tools.search.prefetch else ""
    update = prefetched(tools, query) if query else None
    return tools.after(update) if update else tools


async def awith_prefetch(tools: ThreadTools, messages: Sequence[BaseMessage]) -> ThreadTools:
    if not tools.search.prefetch:
        return tools
    return await run_in_executor(None, with_prefetch, tools, messages)


def rendered(offer: Offer, messages: Sequence[AnyMessage], target: Target) -> Rendering:
    if (media := target.media) is not None:
        messages = [without_media(m, media) if isinstance(m, ToolMessage) else m for m in messages]
    return target.way.render(offer, messages, target.reader(_agent()))


def kept(reply: AIMessage, rendering: Rendering, not_tools: Collection[str] = ()) -> AIMessage:
    """The reply as the history is to hold it."""
    reply = with_unreadable_calls(reply, not_tools)
    if rendering.note is None:
        return reply
    metadata: dict[str, Any] = reply.response_metadata | {NOTE: rendering.note}
    return reply.model_copy(update={"response_metadata": metadata})


def _agent() -> str:
    """The names of the nodes down to this one, which a restart does not change."""
    namespace = ensure_config().get("configurable", {}).get("checkpoint_ns", "")
    nodes = (part.partition(":")[0] for part in namespace.split("|"))
    return "/".join(node for node in nodes if not node.isdigit())
