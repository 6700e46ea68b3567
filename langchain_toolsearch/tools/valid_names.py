"""Makes tool names that every provider accepts."""

import re
from collections.abc import Callable

from ..digests import digest

SEARCH_TOOL = "search_tools"
CALL_TOOL = "call_tool"
RUN_CODE = "run_code"
READ_RESULT = "read_result"
RESERVED = frozenset({SEARCH_TOOL, CALL_TOOL})
MAX_LENGTH = 64

_VALID = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


def is_valid(name: str) -> bool:
    return _VALID.fullmatch(name) is not None


def make_valid(name: str) -> str:
    """Return the nearest valid name. Different names may give the same result."""
    cleaned = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    if not cleaned[:1].isalpha():
        cleaned = f"tool_{cleaned.strip('_-')}".rstrip("_")
    return cleaned if len(cleaned) <= MAX_LENGTH else with_digest(name)


def with_digest(name: str) -> str:
    """Return a valid name that ends in a digest of `name`, and so depends on no other tool."""
    return f"{make_valid(name[:50])}_{digest(name, 6, errors='replace')}"


def name_for_model(name: str, taken: Callable[[str], bool], indexed: Callable[[str], bool]) -> str:
    """Return the name to bind an indexed tool under: its own, if that is valid and free."""
    if is_valid(name) and name not in RESERVED and not taken(name):
        return name
    alias = with_digest(name)
    while taken(alias) or indexed(alias):
        alias = with_digest(alias)
    return alias
