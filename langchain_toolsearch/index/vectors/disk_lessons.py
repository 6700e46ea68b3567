"""`path=`: lessons kept in the folder of the vectors, and read into memory at the start."""

import logging
from collections.abc import Sequence
from pathlib import Path

from chromadb.errors import InternalError

from . import chroma, folder, lesson_records, lesson_stores, lessons
from .chroma import Metadata
from .embedder import Vectors
from .folder_client import WRITE_FIX, check, opened, with_chroma
from .lessons import Lesson

logger = logging.getLogger(__name__)


class DiskLessons(lesson_stores.MemoryLessons):
    def __init__(self, path: Path, identity: chroma.Identity) -> None:
        super().__init__()
        self._path, self._identity = path, identity
        self._is_read = False

    def read_once(self, copy: Path) -> None:
        """From a copy of the folder."""
        with self._lock:
            if self._is_read:
                return
            stored, records = with_chroma(_read, copy, self._identity.name)
            if stored is not None:
                self._identity.accept(stored)
            if records is None:
                logger.warning("The lessons in %s are damaged, and are not used.", self._path)
            self.load(records or {})
            self._is_read = True

    def nearest(self, query: Vectors) -> lessons.Nearest:
        self._identity.verify()
        return super().nearest(query)

    def _keep(self, new: Sequence[Lesson]) -> None:
        self._change(new, False, None)

    def _discard(self, tool: str | None) -> int:
        return self._change((), True, tool) if self._path.exists() else 0

    def _change(self, new: Sequence[Lesson], forgets: bool, tool: str | None) -> int:
        identity = self._identity
        metadata = identity.metadata()
        with (
            chroma.reported(f"Writing the lessons in {self._path}", WRITE_FIX),
            folder.transaction(self._path) as draft,
        ):
            stored, count = with_chroma(_write, draft, identity.name, metadata, new, forgets, tool)
            identity.accept(stored)
            identity.verify()
        return count


def _read(path: Path, name: str) -> tuple[Metadata | None, dict[str, Lesson] | None]:
    """The collection's metadata if it exists, and the lessons unless they are damaged."""
    with opened(path) as client:
        if (collection := chroma.find(client, name)) is None:
            return None, {}
        stored = collection.metadata or {}
        if stored.get(chroma.LESSONS) != chroma.FORMAT:
            return stored, {}
        try:
            return stored, lesson_records.read(collection, chroma.all_ids(collection))
        except InternalError:
            return stored, None


def _write(
    path: Path,
    name: str,
    metadata: Metadata,
    new: Sequence[Lesson],
    forgets: bool,
    tool: str | None,
) -> tuple[Metadata, int]:
    """The collection's metadata, and the number of lessons forgotten."""
    with opened(path) as client:
        collection = chroma.create(client, name, metadata)
        stored = collection.metadata or {}
        if stored.get(chroma.LESSONS) != chroma.FORMAT:
            return stored, 0
        collection = chroma.undamaged(client, collection)
        count = lesson_records.forget(collection, tool) if forgets else 0
        written = lesson_records.teach(collection, new)
    check(path, name, list(written))
    return stored, count
