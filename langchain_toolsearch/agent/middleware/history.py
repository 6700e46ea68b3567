"""Calls through `call_tool`, which are stored unwrapped so that other middleware sees the tool."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from ...search.calls import Call
from .stored_threads import RENAMED, with_bound_names

_DISPATCHED = "toolsearch_dispatched"
"""In an AI message's `response_metadata`: the ids of the calls that were unwrapped."""


def stored(message: AIMessage, calls: Sequence[Call]) -> AIMessage:
    """The message with these calls. One that is refused stays as the model wrote it."""
    metadata = _theirs(message)
    if unwrapped := [call.id for call in calls if call.dispatched and not call.refusal]:
        metadata[_DISPATCHED] = unwrapped
    tool_calls = [call.as_written() if call.refusal else call.as_tool_call() for call in calls]
    return message.model_copy(update={"tool_calls": tool_calls, "response_metadata": metadata})


def stored_call(call: ToolCall, message: AIMessage) -> Call:
    dispatched = call["id"] in message.response_metadata.get(_DISPATCHED, ())
    return Call(call["id"], call["name"], call["args"], dispatched)


def as_the_model_wrote(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Wrap the calls again, and name each result as its call, by which Gemini pairs them."""
    restored: list[AnyMessage] = []
    names: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            message = _wrapped(message)
            names = {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            name = names.get(message.tool_call_id, message.name)
            message = message if name == message.name else message.model_copy(update={"name": name})
        restored.append(message)
    return restored


def _wrapped(message: AIMessage) -> AIMessage:
    if message.response_metadata.keys().isdisjoint((_DISPATCHED, RENAMED)):
        return message
    calls = with_bound_names([stored_call(call, message) for call in message.tool_calls], message)
    written = [call.as_written() for call in calls]
    return message.model_copy(update={"tool_calls": written, "response_metadata": _theirs(message)})


def _theirs(message: AIMessage) -> dict[str, object]:
    return {k: v for k, v in message.response_metadata.items() if k not in (_DISPATCHED, RENAMED)}
