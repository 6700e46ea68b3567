"""What this layer needs from a graph to pause a call. The layer above supplies it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol


class PausedCall(Protocol):
    """The pauses of one tool call, which the graph keeps in its checkpoints."""

    @property
    def has_paused(self) -> bool:
        """True if this call has paused before, so that it must go on and not start again."""

    def pause(self, question: Any, **notes: Any) -> None:
        """Interrupt the run with this value. `notes` are plain data that `resume` returns."""

    def resume(self) -> tuple[dict[str, Any], Any]:
        """Return the notes of the last pause, and the person's answer to it."""


class Pausing(NamedTuple):
    """A way to pause the run that made a call."""

    is_possible: Callable[[], bool]
    """Returns True if the current run can be paused."""
    open: Callable[
        [Sequence[str], Callable[[Any], Any], bool], AbstractAsyncContextManager[PausedCall]
    ]
    """Takes a call's keys, a function from an interrupt to its answer's type, and `is_sync`."""
