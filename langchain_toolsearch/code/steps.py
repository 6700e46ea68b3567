"""What passes between a running program and the agent."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class PendingCall(NamedTuple):
    """A call that a program waits for."""

    id: int
    function: str
    arguments: dict[str, Any]


class Result(NamedTuple):
    """What a call gives the program: its value as JSON, or else the message of its error."""

    text: str
    is_error: bool = False


class Ending(NamedTuple):
    """How a program ended."""

    value: str = ""
    """The last value, as the model is to read it."""
    error: str = ""
    line: int = 0
    """The line of the error, or 0 if that is not known."""
    mistakes: Sequence[tuple[int, str]] = ()
    """The line and the message of each mistake that kept the program from starting."""


class ProgramStopped(Exception):
    """The program may not go on. If the whole run must end, `last_words` is its last message."""

    def __init__(self, reason: str, last_words: str | None = None) -> None:
        self.reason, self.last_words = reason, last_words
