"""The history as a thread stores it, and as a provider must be sent it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from ..tools.valid_names import is_valid, make_valid
from . import prompts
from .calls import Call, with_edits

_DISPATCHED = "toolsearch_dispatched"
"""The key in an AI message's `response_metadata` for the ids of the calls that were unwrapped."""


def unwrapped(message: AIMessage, calls: Sequence[Call]) -> AIMessage:
    """Return the message with these calls outside `call_tool`, so that middleware sees the tools.

    A refused call stays as the model wrote it.
    """
    metadata = {k: v for k, v in message.response_metadata.items() if k != _DISPATCHED}
    if ids := [call.id for call in calls if call.dispatched and not call.refusal]:
        metadata[_DISPATCHED] = ids
    tool_calls = [call.as_written() if call.refusal else call.as_tool_call() for call in calls]
    return message.model_copy(update={"tool_calls": tool_calls, "response_metadata": metadata})


def stored_call(call: ToolCall, message: AIMessage) -> Call:
    """Read one call of a message that `unwrapped` returned."""
    dispatched = call["id"] in message.response_metadata.get(_DISPATCHED, ())
    return Call(call["id"], call["name"], call["args"], dispatched)


def sendable(messages: Sequence[AnyMessage], own: Collection[str] = ()) -> list[AnyMessage]:
    """Return a history that providers accept, in which each call is followed by its result.

    A call has no result if the user sent a new message while its turn was paused or cancelled.
    `own` has the names of the agent's own tools, which are never changed.
    """
    sent: list[AnyMessage] = []
    waiting: dict[str | None, str] = {}
    next_result = 0

    def answer_the_rest() -> None:
        sent[next_result:next_result] = [
            Call(id_, name, {}).answer(prompts.NO_RESULT) for id_, name in waiting.items()
        ]

    for message in messages:
        if message.type == "ai":
            if waiting:
                answer_the_rest()
                waiting = {}
            if message.tool_calls:
                message = with_valid_names(_wrapped(message), own)
                waiting = {call["id"]: call["name"] for call in message.tool_calls}
                next_result = len(sent) + 1
        elif message.type == "tool" and message.tool_call_id in waiting:
            sent.insert(next_result, named(message, waiting.pop(message.tool_call_id)))
            next_result += 1
            continue
        sent.append(message)
    answer_the_rest()
    return sent


def named(result: ToolMessage, name: str) -> ToolMessage:
    """Give a result the name of its call, because Gemini pairs the two by name."""
    return result if result.name == name else result.model_copy(update={"name": name})


def with_valid_names(message: AIMessage, own: Collection[str] = ()) -> AIMessage:
    """Respell the made-up tool names that providers would reject in a history."""
    for call in message.tool_calls:
        if not is_valid(call["name"]) and call["name"] not in own:
            calls = [Call.of(each, dispatching=False) for each in message.tool_calls]
            calls = [c if c.name in own else replace(c, name=make_valid(c.name)) for c in calls]
            return with_edits(message, calls, calls)
    return message


def _wrapped(message: AIMessage) -> AIMessage:
    if _DISPATCHED not in message.response_metadata:
        return message
    written = [stored_call(call, message).as_written() for call in message.tool_calls]
    metadata = {k: v for k, v in message.response_metadata.items() if k != _DISPATCHED}
    return message.model_copy(update={"tool_calls": written, "response_metadata": metadata})
