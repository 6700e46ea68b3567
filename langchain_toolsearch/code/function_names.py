"""The name that a tool has as a Python function."""

import builtins
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from keyword import iskeyword

from ..tools.valid_names import with_digest

_MOST_SEPARATORS = 8


def function_name(name: str, is_a_tool: Callable[[str], bool]) -> str:
    """Return the tool's name with underscores for hyphens, and one more after a word of Python's.

    If a program could mean another tool by that, loaded or not, the name ends in a digest.
    """
    plain = name.replace("-", "_")
    plain += "_" if iskeyword(plain) or hasattr(builtins, plain) else ""
    if plain == name:
        return name
    spellings = _spellings(plain)
    is_clear = spellings and not any(each != name and is_a_tool(each) for each in spellings)
    return plain if is_clear else with_digest(name).replace("-", "_")


def identifiers_in(code: object) -> list[str]:
    return re.findall(r"\w+", code) if isinstance(code, str) else []


@lru_cache(1024)
def _spellings(plain: str) -> tuple[str, ...]:
    """Return all tool names that give this function name, or none if there are too many to try."""
    if plain.count("_") > _MOST_SEPARATORS:
        return ()
    return tuple(map("".join, product(*("_-" if each == "_" else each for each in plain))))
