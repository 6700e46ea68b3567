"""The history as a thread stores it, and as a provider must be sent it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)

from ..tools.valid_names import CALL_TOOL, is_valid, make_valid
from . import prompts
from .calls import Call, with_edits, wrapped_call

_DISPATCHED = "toolsearch_dispatched"
"""The key in an AI message's `response_metadata` for the ids of the calls that were unwrapped."""


def newest_first(history: Sequence[Any]) -> Iterator[BaseMessage]:
    """Yield the messages backwards. A graph of the user's own may hold them as tuples or dicts."""
    return (convert_to_messages([each])[0] for each in reversed(history))


def since_user_spoke(history: Sequence[Any]) -> list[BaseMessage]:
    """Return the messages after the user's last one, the newest first."""
    return list(takewhile(lambda each: each.type != "human", newest_first(history)))


def with_text(message: AnyMessage, text: str) -> AnyMessage:
    """Return the message with one more paragraph at its end."""
    content, block = message.content, {"type": "text", "text": text}
    longer = f"{content}\n\n{text}" if isinstance(content, str) else [*content, block]
    return message.model_copy(update={"content": longer})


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


def sendable(
    messages: Sequence[AnyMessage],
    own: Collection[str] = (),
    convert: Callable[[AIMessage], AIMessage] | None = None,
) -> list[AnyMessage]:
    """Return a history that providers accept, in which each call is followed by its result.

    A call has no result if the user sent a new message while its turn was paused or cancelled.
    `own` has the names of the agent's own tools, which are never changed. `convert` is first
    applied to each message with calls.
    """
    sent: list[AnyMessage] = []
    waiting: dict[str | None, str] = {}
    given_up: set[str | None] = set()
    accepted, next_result, calls = set(own), 0, list[ToolCall]()

    def answer_the_rest() -> None:
        given_up.update(waiting)
        while waiting:
            call = Call(*waiting.popitem(), {})
            sent.insert(next_result, call.answer(prompts.NO_RESULT))

    # This runs over the whole history at each step, so the usual case calls as little as it can.
    for message in messages:
        if message.type == "tool" and (name := waiting.pop(message.tool_call_id, None)):
            sent.insert(next_result, message if message.name == name else named(message, name))
            next_result += 1
            continue
        # A call may have a second result: from two middlewares, or one that came too late.
        if message.type == "tool" and (
            message.tool_call_id in given_up
            or [call["id"] for call in calls].count(message.tool_call_id) == 1
        ):
            continue
        if message.type == "ai":
            if waiting:
                answer_the_rest()
            if calls := message.tool_calls:
                if message.response_metadata:
                    message = _wrapped(convert(message) if convert else message)
                for call in message.tool_calls:
                    if (name := call["name"]) not in accepted:
                        if is_valid(name):
                            accepted.add(name)
                        else:
                            message, name = with_valid_names(message, own), make_valid(name)
                    waiting[call["id"]] = name
                next_result = len(sent) + 1
        sent.append(message)
    answer_the_rest()
    return sent


def named(result: ToolMessage, name: str) -> ToolMessage:
    """Give a result the name of its call, because Gemini pairs the two by name."""
    return result if result.name == name else result.model_copy(update={"name": name})


def with_valid_names(message: AIMessage, own: Collection[str] = ()) -> AIMessage:
    """Respell the made-up tool names that providers would reject in a history."""
    if all(is_valid(call["name"]) or call["name"] in own for call in message.tool_calls):
        return message
    calls = [Call.of(call, dispatching=False) for call in message.tool_calls]
    calls = [c if c.name in own else replace(c, name=make_valid(c.name)) for c in calls]
    return with_edits(message, calls, calls)


def _wrapped(message: AIMessage) -> AIMessage:
    if not (ids := message.response_metadata.get(_DISPATCHED)):
        return message
    # Middleware may have stored a message as we sent it, with its calls wrapped already.
    written = [
        wrapped_call(call) if call["id"] in ids and call["name"] != CALL_TOOL else call
        for call in message.tool_calls
    ]
    return message.model_copy(update={"tool_calls": written})
