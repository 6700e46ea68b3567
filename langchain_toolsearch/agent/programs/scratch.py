"""A copy of the graph's state, in which a program's calls are made as if the model made them."""

import copy
from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages
from langgraph.types import Command

from ...search.loaded_state import field_of
from ..call_results import Writes
from ..internals.running_node import copy_of_channel, keeps_one_value, write_state


def writes_of(returned: Any) -> Writes:
    """Return the state updates in what a node or a tool has returned."""
    if isinstance(returned, list):
        return [write for each in returned for write in writes_of(each)]
    update = returned.update if isinstance(returned, Command) else returned
    if isinstance(update, list | tuple):
        return list(update)
    return list(dict(update).items()) if update else []


class ScratchState:
    """Takes the updates of guards and tools while a program runs.

    The messages and the `local` keys are dropped at the end. Every other update then reaches the
    graph, so that a count of calls, for one, includes the program's.
    """

    def __init__(self, state: Any, messages_key: str, local: Collection[str]) -> None:
        self._state, self._key, self._local = state, messages_key, local
        self.messages: list[AnyMessage] = list(field_of(state, messages_key))
        self.changed: dict[str, Any] = {}
        self._channels: dict[str, Any] = {}
        self._writes: Writes = []

    @property
    def value(self) -> Any:
        """The state as a node would get it now."""
        changed = {**self.changed, self._key: list(self.messages)}
        if isinstance(self._state, dict):
            return {**self._state, **changed}
        state = copy.copy(self._state)
        vars(state).update(changed)
        return state

    def is_shared(self, key: str) -> bool:
        """Say whether an update of this key is meant for the graph."""
        return key != self._key and key not in self._local

    def apply(self, writes: Iterable[tuple[str, Any]]) -> None:
        for key, value in writes:
            if key == self._key:
                self.messages = add_messages(self.messages, value)  # type: ignore[arg-type, assignment]
            elif key in self._local:
                self.changed[key] = value
            elif channel := self._channels.get(key) or copy_of_channel(key):
                channel.update([value])
                self._channels[key], self.changed[key] = channel, channel.get()
                if keeps_one_value(channel):
                    self._writes = [write for write in self._writes if write[0] != key]
                self._writes.append((key, value))

    def commit(self) -> None:
        for key, value in self._writes:
            write_state(key, value)
