"""The notes on replies, from which a later request repeats what an earlier one sent.

A note has the `checksum` of its request's history. It may also name the `opening`, which is the
request's `tools`, and a `change`, which is what the request added and removed. Those are keys of
texts. Each text is stored once in a thread, under `texts` in the first note that needs it.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from langchain_core.messages import AnyMessage

from ...digests import digest
from ...search.offer import NOTE
from ...tools.tokens import compact


class Texts:
    """The texts in a thread's notes, by key."""

    def __init__(self, stored: Sequence[AnyMessage]) -> None:
        self.known: dict[str, str] = {}
        self.new: dict[str, str] = {}
        self._unread = stored

    def get(self, key: str) -> str:
        """Return a text. Raises `KeyError` if the message that held it has been deleted."""
        if key not in self.known:
            self._read_stored()
        return self.known[key]

    def put(self, text: str) -> str:
        """Return the key of a text, and add the text to `new` if the thread lacks it."""
        key = digest(text, 12)
        try:
            self.get(key)
        except KeyError:
            self.new[key] = text
        return key

    def get_lists(self, key: str | None) -> dict[str, list[str]]:
        """Return the lists of texts that `put_lists` stored."""
        lists = json.loads(self.get(key)) if key else {}
        return {label: list(map(self.get, keys)) for label, keys in lists.items()}

    def put_lists(self, lists: Mapping[str, Sequence[str]]) -> str:
        """Return one key for several lists of texts, so that repeating them stores nothing."""
        keys = {label: list(map(self.put, texts)) for label, texts in lists.items() if texts}
        return self.put(compact(keys))

    def _read_stored(self) -> None:
        for message in self._unread:
            if note := message.response_metadata.get(NOTE):
                self.known.update(note.get("texts", ()))
        self._unread = ()


def extended(checksum: int, messages: Sequence[AnyMessage]) -> int:
    """Add messages to the checksum of a history. Cache markers and ids of messages do not count.

    The checksum is stored, so a change to this function costs each thread its cache once.
    """
    parts: list[str] = []
    for message in messages:
        kind, text = message.type, message.content
        parts += kind, text if isinstance(text, str) else "".join(map(_text_of, text))
        if message.type == "ai":
            for call in message.tool_calls:
                parts.append(f"{call['id']} {call['name']} {call['args']}")
    return crc32("".join(parts).encode(errors="replace"), checksum)


def _text_of(block: Any) -> str:
    if isinstance(block, str):
        return block
    return str(block.get("text") or block.get("signature") or block.get("type"))
