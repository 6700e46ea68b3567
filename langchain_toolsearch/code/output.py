"""What a program prints and its last value, as text of a bounded length."""

import json
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, TypeVar

from .limits import MAX_OUTPUT

_T = TypeVar("_T")
_DROPPED = f"\n[The rest was dropped: a program's output is kept up to {MAX_OUTPUT:,} characters.]"


class Printed:
    """Collects a program's prints."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0

    def __call__(self, stream: str, text: str) -> None:
        if self._length <= MAX_OUTPUT:
            self._parts.append(text)
            self._length += len(text)

    @property
    def text(self) -> str:
        return _shortened("".join(self._parts)).rstrip("\n")


def shown(value: Any) -> str:
    """Return a program's last value: a string as it is, and any other as JSON."""
    if value is None or isinstance(value, str):
        return _shortened(value or "")
    try:
        return _shortened(json.dumps(_PlainCopy().of(value), ensure_ascii=False))
    except (RecursionError, ValueError):
        return "[The last value is nested too deeply, or is too long a number, to be shown.]"


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_OUTPUT else text[:MAX_OUTPUT] + _DROPPED


class _PlainCopy:
    """Copies a value as JSON data, and stops once the text is sure to be too long.

    A small value can hold the same list so many times that its whole text would fit in no memory.
    """

    def __init__(self) -> None:
        self._room = MAX_OUTPUT

    def of(self, value: Any) -> Any:
        self._room -= 1
        # Monty hands over an instance of the program's own class as a proxy with `attributes`.
        value = getattr(value, "attributes", value)
        if isinstance(value, dict):
            return {self._key(key): self.of(each) for key, each in self._fitting(value.items())}
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return [self.of(each) for each in self._fitting(value)]
        text = str(value)
        self._room -= len(text)
        return value if value is None or isinstance(value, int | float) else text

    def _key(self, key: Any) -> Any:
        plain = self.of(key)
        return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain

    def _fitting(self, items: Iterable[_T]) -> Iterator[_T]:
        return takewhile(lambda _: self._room >= 0, items)
