"""The hints file that a model fills."""

import json

from ..files.hints import hints_in
from ..index.documents import Document
from .written_file import WrittenFile


class HintsFile(WrittenFile):
    hints: dict[str, list[str]]

    def hints_of(self, document: Document) -> list[str]:
        """Return all the hints that an index would give this tool."""
        keys = (document.origin.path, document.name, document.origin.name)
        given = (hint for key in keys for hint in self.hints.get(key, ()))
        return list(dict.fromkeys([*document.hints, *given]))

    def _parse(self, text: str) -> None:
        self.hints = hints_in(text, self.path)

    def _texts_of(self, document: Document) -> list[str] | None:
        # A person may have written an entry under another of the tool's names.
        names = (document.name, document.origin.name)
        has_own = any(name in self.hints and name not in self._ledger for name in names)
        return self.hints.get(document.origin.path, [] if has_own else None)

    def _put(self, key: str, texts: list[str]) -> None:
        self.hints[key] = texts

    def _dumped(self) -> str:
        return json.dumps(self.hints, indent=2, ensure_ascii=False) + "\n"
