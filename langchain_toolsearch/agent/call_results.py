"""The results of calls in a graph, where a tool may return commands as well as messages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from ..search.calls import Call, is_batch
from ..search.loaded_state import field_of
from ..search.turn import Turn
from ..waiting import in_thread
from .internals.lost_writes import is_resuming, lost_writes
from .internals.running_node import has_checkpointer

Writes = list[tuple[str, Any]]
"""What one task wrote, as pairs of a channel and a value."""

_last_sent: WeakValueDictionary[int, BaseMessage] = WeakValueDictionary()


def with_result(
    output: Any, call: Call, change: Callable[[ToolMessage], ToolMessage], key: str = "messages"
) -> Any:
    """Apply `change` to the call's result, wherever it is in a message, a command or a list."""
    if isinstance(output, list):
        return [with_result(each, call, change, key) for each in output]
    if isinstance(output, Command) and isinstance(messages := field_of(output.update, key), list):
        messages[:] = with_result(convert_to_messages(messages), call, change, key)
    is_result = isinstance(output, ToolMessage) and output.tool_call_id == (call.id or "")
    return change(output) if is_result else output


def note_request(history: Sequence[Any]) -> None:
    """Remember the last message of a request, by which `may_have_restarted` knows this run."""
    if history and isinstance(history[-1], BaseMessage):
        _last_sent[id(history[-1])] = history[-1]


def may_have_restarted(turn: Turn) -> bool:
    """Say whether an earlier run may have begun this turn, in which case it is worth a look.

    A run that resumes reads its messages from a checkpoint, so they are other objects. A program
    looks after its own calls.
    """
    if not turn.calls or not has_checkpointer() or is_batch(turn.message):
        return False
    return is_resuming() or len(turn.history) < 2 or id(turn.history[-2]) not in _last_sent


def finished_calls(turn: Turn) -> dict[str, Writes]:
    """Return the writes of each call that had run when a state update restarted the turn."""
    return _finished(turn, is_async=False) if may_have_restarted(turn) else {}


async def afinished_calls(turn: Turn) -> dict[str, Writes]:
    if not may_have_restarted(turn):
        return {}
    return await in_thread(lambda: _finished(turn, is_async=True))


def _finished(turn: Turn, *, is_async: bool) -> dict[str, Writes]:
    keys, finished = {id_: key for key, id_ in turn.result_ids.items()}, dict[str, Writes]()
    for writes in lost_writes(is_async=is_async):
        for result in results_in(writes):
            if result.id in keys:
                finished.setdefault(keys[result.id], writes)
    return finished


def results_in(value: Any) -> Iterator[ToolMessage]:
    """Yield the tool messages anywhere in what a node or a tool has returned."""
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from results_in(value.update)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from results_in(each)
