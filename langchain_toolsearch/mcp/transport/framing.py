"""Splitting a server's bytes into lines of text that an SDK can parse."""

import re

from ..faults import Fault

MAX_MESSAGE = 128 * 2**20

# An escaped backslash and a whole pair are matched too, so that they are left unchanged.
_SURROGATES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


def decode_safely(data: bytes) -> str:
    """Decode UTF-8, and replace bad bytes and lone surrogates, which the SDKs cannot parse."""
    text = data.decode(errors="replace")
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _SURROGATES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)


def too_large() -> Fault:
    limit = f"{MAX_MESSAGE // 2**20} MB"
    return Fault(f"its answer is over the limit of {limit}. Ask for less", maybe_run=True)


class LineBuffer:
    """Joins chunks into lines in linear time. A line past the size limit loses its middle."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    @property
    def is_over_limit(self) -> bool:
        return self._size > MAX_MESSAGE

    def feed(self, chunk: bytes) -> list[tuple[bytes, bool]]:
        """Return the lines that this chunk completes, each with True if nothing was cut from it."""
        *ended, rest = chunk.split(b"\n")
        lines = []
        for part in ended:
            self._add(part)
            lines.append((b"".join(self._parts), not self.is_over_limit))
            self._parts, self._size = [], 0
        self._add(rest)
        return lines

    def _add(self, part: bytes) -> None:
        self._size += len(part)
        self._parts.append(part)
        if self.is_over_limit:
            self._parts = [b"".join(self._parts[:2])[:200], b"".join(self._parts[-3:])[-200:]]
