"""Reading and restoring the calls in a thread's messages."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolCall, ToolMessage

from ..tools.valid_names import CALL_TOOL

RENAMED = "toolsearch_renamed"
"""In an AI message's `response_metadata`: by call id, `[bound name, whether dispatched]`."""


def last_ai_message(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)


def latest_results(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    """The tool messages at the end of the history, by call id."""
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            break
        results[message.tool_call_id] = message
    return results


def as_the_model_calls(call: ToolCall, dispatched: bool) -> ToolCall:
    if not dispatched:
        return call
    return {**call, "name": CALL_TOOL, "args": {"name": call["name"], "arguments": call["args"]}}


def as_the_model_wrote(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Undo the middleware's renaming, so that the model reads only names that it was given."""
    restored: list[AnyMessage] = []
    names: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            message = _restored(message)
            names = {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            name = names.get(message.tool_call_id, message.name)
            message = message if name == message.name else message.model_copy(update={"name": name})
        restored.append(message)
    return restored


def _restored(message: AIMessage) -> AIMessage:
    metadata = dict(message.response_metadata)
    renamed = metadata.pop(RENAMED, None)
    if not renamed:
        return message
    calls = []
    for call in message.tool_calls:
        name, dispatched = renamed.get(call["id"], (call["name"], False))
        calls.append(as_the_model_calls({**call, "name": name}, dispatched))
    return message.model_copy(update={"tool_calls": calls, "response_metadata": metadata})
