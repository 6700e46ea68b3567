"""The time as a program sees it, which must be the same each time that the program is replayed."""

from datetime import UTC, datetime
from typing import Any

from .limits import MAX_SLEEP
from .steps import ProgramStopped

# Each reading differs from the last, so that a program can divide by the time that has passed.
_TICK = 1e-6


class Clock:
    """A clock that moves only when a recorded call ends or the program sleeps.

    A sleep returns at once and puts the clock ahead. Whoever runs the program's next call first
    waits until the real time has caught up, which in a replay it already has.
    """

    def __init__(self, start: float) -> None:
        self.now = start
        self._slept = 0.0

    def move_to(self, moment: float) -> None:
        self.now = max(self.now, moment)

    def sleep_until(self, moment: float) -> None:
        self._slept += max(moment - self.now, 0)
        if self._slept > MAX_SLEEP:
            raise ProgramStopped(f"A program may sleep for at most {MAX_SLEEP} seconds in all.")
        self.move_to(moment)

    def read(self, function: str, arguments: tuple[Any, ...]) -> object:
        """Answer one of Monty's questions about the time. Returns None for any other question."""
        self.now += _TICK
        moment = datetime.fromtimestamp(self.now, UTC)
        if function == "datetime.now":
            return moment.astimezone(arguments[0]) if arguments[0] else moment.replace(tzinfo=None)
        return {"time.time": self.now, "date.today": moment.date()}.get(function)
