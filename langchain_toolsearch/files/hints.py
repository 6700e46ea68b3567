"""Search hints from a JSON file."""

import os

from ..errors import ConfigError
from .reading import parse_json, read_text


def read_hints(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    if not (hints := hints_in(read_text(path), path)):
        raise ConfigError(f"{path} holds no hints.")
    return hints


def hints_in(text: str, path: object) -> dict[str, list[str]]:
    hints: dict[str, list[str]] = {}
    for table in parse_json(text, path):
        if not isinstance(table, dict):
            raise ConfigError(f'{path} must hold an object such as {{"tool": ["a hint"]}}.')
        for name, given in table.items():
            texts = [given] if isinstance(given, str) else given
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                raise ConfigError(f"{path}: the hints of {name!r} must be a list of strings.")
            hints.setdefault(name.strip(), []).extend(texts)
    return hints
