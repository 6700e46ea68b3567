"""Bytes from a server as lines that an SDK can parse."""

import re

from ..faults import Fault

MAX_MESSAGE = 128 * 2**20

# An escaped backslash and a whole pair are matched too, so that they are passed over.
_SURROGATES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


def mended(data: bytes) -> str:
    """With a replacement mark for each bad byte and half character, which the SDKs choke on."""
    text = data.decode(errors="replace")
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _SURROGATES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)


def too_large() -> Fault:
    limit = f"{MAX_MESSAGE // 2**20} MB"
    return Fault(f"its answer is over the limit of {limit}. Ask for less", maybe_run=True)


class Lines:
    """Joins chunks in linear time. A line past the limit loses its middle."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    @property
    def is_over_limit(self) -> bool:
        return self._size > MAX_MESSAGE

    def feed(self, chunk: bytes) -> list[tuple[bytes, bool]]:
        """The lines that this chunk ends, each with whether it is whole."""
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
