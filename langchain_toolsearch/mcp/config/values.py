"""Typed look-ups in a parsed file. Their errors name the key, and never quote a value."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from ...errors import ConfigError

Table = Mapping[str, Any]


def folded(spelling: object) -> str:
    return re.sub(r"[-_\s]", "", str(spelling)).lower()


def at(table: Any, path: str) -> Any:
    """Return the value under a dotted path, or None."""
    for key in path.split("."):
        table = table.get(key) if isinstance(table, Mapping) else None
    return table


def flag(value: object, key: str, default: bool = False) -> bool:
    if value is None:
        return default
    if str(value).lower() not in ("true", "false"):
        raise ConfigError(f'"{key}" must be true or false')
    return str(value).lower() == "true"


def table(value: object, key: str) -> Table:
    if value and not isinstance(value, Mapping):
        raise ConfigError(f'"{key}" must be an object')
    return value if isinstance(value, Mapping) else {}


def names(value: object, key: str) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise ConfigError(f'"{key}" must be a list of names')
    return list(value)


def tool_names(value: object, key: str) -> list[str]:
    listed = names(value, key)
    if any(re.search(r"[*?(\[|^,]", name) for name in listed):
        raise ConfigError(
            f'"{key}" holds a pattern, but tools are matched by exact name. List each in full'
        )
    return listed


def duration(value: object, key: str) -> float:
    if isinstance(value, int | float) and value is not True and 0 < value <= sys.float_info.max:
        return value
    raise ConfigError(f'"{key}" must be a number above 0')
