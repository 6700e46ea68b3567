"""A file that both a model and a person write to."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ..errors import ConfigError
from ..files.reading import has_comments, read_text
from ..index.documents import Document
from ..index.locks import uninterrupted
from ..shared_files import write_atomically
from .batches import Texts
from .ledger import LedgerEntry, definition_digest, ledger_path, ledger_text, merged, read_ledger


class WrittenFile(ABC):
    """Holds texts by `server/original_name`. With no path, they are kept only in memory."""

    is_json = True

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self._load()

    @abstractmethod
    def _parse(self, text: str) -> None:
        """Take the content from the file's text, which may be empty, or raise `ConfigError`."""

    @abstractmethod
    def _texts_of(self, document: Document) -> list[str] | None:
        """Return the tool's texts, or None if it has no entry and should get one."""

    @abstractmethod
    def _put(self, key: str, texts: list[str]) -> None: ...

    @abstractmethod
    def _dumped(self) -> str: ...

    def outdated(self, documents: Iterable[Document]) -> list[Document]:
        """Return the tools to ask about. If there are any, check that a reply could be saved."""
        outdated = list(filter(self._is_outdated, documents))
        if outdated and self.path:
            with self._locked(self.path):
                pass
        return outdated

    def save(self, fresh: Texts) -> None:
        """Merge these texts into the file as it is now, since a person may have edited it."""
        if self.path is None:
            return self._merge(fresh)
        with self._locked(self.path) as target:
            self._merge(fresh)
            uninterrupted(lambda: self._write(target))
        return None

    def _is_outdated(self, document: Document) -> bool:
        texts, entry = self._texts_of(document), self._ledger.get(document.origin.path)
        # An entry that a person wrote or emptied stays as it is.
        return texts is None or bool(
            texts and entry and entry.definition != definition_digest(document)
        )

    def _merge(self, fresh: Texts) -> None:
        for document in filter(self._is_outdated, fresh):
            key, present = document.origin.path, self._texts_of(document) or []
            entry = self._ledger[key] if present else LedgerEntry()
            texts, self._ledger[key] = merged(document, entry, present, fresh[document])
            self._put(key, texts)

    def _load(self) -> None:
        self._text = read_text(self.path) if self.path and os.path.lexists(self.path) else ""
        self._ledger: dict[str, LedgerEntry] = {}
        self._parse(self._text if self._text.strip() else "")
        if self.path and self._text.strip():
            with self._explained():
                self._ledger = read_ledger(ledger_path(self.path.resolve()))

    @contextmanager
    def _locked(self, path: Path) -> Iterator[Path]:
        """Keep other writers out and read the file again. Yields the path behind any link."""
        target = path.resolve()
        with self._explained():
            if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
                raise ConfigError(f"{path} is not a file that you can write. Choose another.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{target}.lock"):
                self._load()
                if self.is_json and has_comments(self._text):
                    raise ConfigError(
                        f"{path} has comments, which writing to it would lose. Remove them, or "
                        "choose another file."
                    )
                yield target

    def _write(self, target: Path) -> None:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666
        # JSON's own escape stands for a lone surrogate, which UTF-8 cannot hold.
        write_atomically(target, self._dumped().encode(errors="backslashreplace").decode(), mode)
        # After a crash just here, the new texts count as a person's, so nothing is lost.
        write_atomically(ledger_path(target), ledger_text(self._ledger), mode)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(
                f"Cannot use {error.filename or self.path}: {error.strerror}."
            ) from None
