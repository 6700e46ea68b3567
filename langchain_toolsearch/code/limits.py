"""`ProgramLimits`: how much one program may use."""

from dataclasses import dataclass, fields
from importlib import import_module

MAX_CODE = 100_000
"""The most characters of a program."""
MAX_OUTPUT = 1_000_000
"""The most characters that are kept of what a program prints, and of its last value."""
MAX_SLEEP = 300
"""The most seconds that a program may sleep in all."""

_MB = 1_000_000
_LEAST_MEMORY = 10 * _MB


@dataclass(frozen=True, kw_only=True)
class ProgramLimits:
    """The limits of each program, for `ToolSearch(code=ProgramLimits(...))`.

    Args:
        max_seconds: The running time. Waiting for a tool or a person does not count.
        max_memory: The sandbox's memory in bytes, and the size of all arguments and results.
        max_calls: The number of tool calls.
        max_parallel: The number of calls that run at once. Further calls wait for their turn.
        max_paused_size: The bytes of compressed results that are stored, so that the program can
            go on after a pause.
    """

    max_seconds: float = 10
    max_memory: int = 256 * _MB
    max_calls: int = 200
    max_parallel: int = 16
    max_paused_size: int = 16 * _MB

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            kinds = (int, float) if field.type is float else (int,)
            if type(value) not in kinds or not 0 < value < 2**53:
                kind = "number" if field.type is float else "whole number"
                raise ValueError(f"{field.name} must be a {kind} above 0, and not {value!r}.")
        if self.max_memory < _LEAST_MEMORY:
            raise ValueError(f"max_memory is in bytes, and must be at least {_LEAST_MEMORY:,}.")


def limits_for(code: object) -> ProgramLimits | None:
    """Check the option `code`, and return its limits. They are None if programs are off."""
    if code is False:
        return None
    if code is not True and not isinstance(code, ProgramLimits):
        raise TypeError(f"code must be True, False or a ProgramLimits, and not {code!r}.")
    try:
        # An import in mid-run would block an event loop.
        import_module("pydantic_monty")
    except ImportError as error:
        raise ImportError(
            'code=True needs the sandbox. Install it with: pip install "langchain-toolsearch[code]"'
        ) from error
    return code if isinstance(code, ProgramLimits) else ProgramLimits()
