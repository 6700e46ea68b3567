"""`path=`: vectors kept in a Chroma folder. Queries still run in memory."""

import logging
from collections.abc import Collection as Several
from collections.abc import Mapping, Sequence
from pathlib import Path

from chromadb.errors import InternalError

from . import chroma, folder
from .chroma import Metadata
from .disk_lessons import DiskLessons
from .embedder import Vectors
from .folder_client import WRITE_FIX, check, opened, with_chroma
from .matrix import HeldVectors
from .memory_store import MemoryStore

logger = logging.getLogger(__name__)


class DiskStore(MemoryStore):
    def __init__(self, held: HeldVectors, path: Path, identity: chroma.Identity) -> None:
        super().__init__(held)
        self._path = path.expanduser().resolve()
        self._identity = identity
        self.lessons: DiskLessons = DiskLessons(self._path, identity.of_lessons())

    def read(self, ids: Sequence[str]) -> dict[str, Vectors]:
        fix = "Check that it is a Chroma folder, and that the temporary folder has room for a copy."
        with chroma.reported(f"Reading the index in {self._path}", fix):
            if not self._path.exists():
                return {}
            with folder.snapshot(self._path) as copy:
                stored, vectors = with_chroma(_read, copy, self._identity.name, ids)
                if stored is not None:
                    self._identity.accept(stored)
                self.lessons.read_once(copy)
        if vectors is None:
            logger.warning("The vectors in %s are damaged, and will be made again.", self._path)
        return vectors or {}

    def keep(self, vectors: Mapping[str, Vectors]) -> None:
        self._change(vectors, None)

    def prune(self, ids: Several[str]) -> int:
        return self._change({}, ids)

    def check_model(self) -> None:
        self._identity.verify()

    def _change(self, added: Mapping[str, Vectors], only: Several[str] | None) -> int:
        # Before the folder is locked, since it embeds a text.
        metadata = self._identity.metadata()
        self._identity.verify()
        with (
            chroma.reported(f"Writing the index in {self._path}", WRITE_FIX),
            folder.transaction(self._path) as draft,
        ):
            stored, pruned = with_chroma(_write, draft, self._identity.name, metadata, added, only)
            self._identity.accept(stored)
            self._identity.verify()
        return pruned


def _read(
    path: Path, name: str, ids: Sequence[str]
) -> tuple[Metadata | None, dict[str, Vectors] | None]:
    """The collection's metadata if it exists, and the vectors unless they are damaged."""
    with opened(path) as client:
        if (collection := chroma.find(client, name)) is None:
            return None, {}
        try:
            return collection.metadata or {}, chroma.read(collection, ids)
        except InternalError:
            return collection.metadata or {}, None


def _write(
    path: Path,
    name: str,
    metadata: Metadata,
    added: Mapping[str, Vectors],
    only: Several[str] | None,
) -> tuple[Metadata, int]:
    """The collection's metadata, and the number of records pruned."""
    with opened(path) as client:
        collection = chroma.create(client, name, metadata)
        stored = collection.metadata or {}
        if stored.get(chroma.TOOLS) != chroma.FORMAT:
            return stored, 0
        collection = chroma.undamaged(client, collection)
        chroma.write(collection, added)
        pruned = 0 if only is None else chroma.keep_only(collection, only)
    check(path, name, list(added))
    return stored, pruned
