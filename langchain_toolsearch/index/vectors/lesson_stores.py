"""Where lessons are held: in this process, or on a Chroma client of the user's."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from chromadb.api import ClientAPI
from chromadb.api.models.Collection import Collection

from ...forks import NO_FORK, is_chroma_engine_lost, new_lock
from . import chroma, lesson_records, lessons
from .embedder import Vectors
from .engine import Engine
from .lessons import Lesson, Nearest


class MemoryLessons:
    """In a private collection. A forked child, which has no engine, scans them."""

    def __init__(self) -> None:
        self._held: dict[str, Lesson] = {}
        self._engine: Engine | None = None
        self._scanned: tuple[object, list[str], Vectors] | None = None
        self._lock = new_lock()

    def load(self, records: Mapping[str, Lesson]) -> None:
        if records and not is_chroma_engine_lost():
            with chroma.reported():
                self._engine = self._engine or Engine()
                lesson_records.write(self._engine.collection, records)
        with NO_FORK:
            self._held = {**self._held, **records}

    def teach(self, new: Sequence[Lesson]) -> None:
        with self._lock:
            if records := lessons.placed(self._held, new):
                self._keep(list(records.values()))
                self.load(records)

    def forget(self, tool: str | None) -> int:
        with self._lock:
            kept = self._discard(tool)
            gone = [id_ for id_, each in self._held.items() if tool in (None, each.tool)]
            if self._engine and not is_chroma_engine_lost():
                with chroma.reported():
                    lesson_records.delete(self._engine.collection, gone)
            self._held = {
                i: each for i, each in self._held.items() if tool not in (None, each.tool)
            }
            return max(kept, len(gone))

    def nearest(self, query: Vectors) -> Nearest:
        if not (held := self._held):
            return []
        if self._engine and not is_chroma_engine_lost():
            with chroma.reported():
                return lesson_records.nearest(self._engine.collection, query)
        if self._scanned is None or self._scanned[0] is not held:
            tools, vectors, _ = zip(*held.values(), strict=True)
            self._scanned = held, list(tools), np.array(vectors)
        _, owners, matrix = self._scanned
        row = np.vecdot(matrix, query)
        return [(owners[at], float(row[at])) for at in np.argsort(-row)[: lessons.NEAREST]]

    def _keep(self, new: Sequence[Lesson]) -> None:
        """Keep them for the next start."""

    def _discard(self, tool: str | None) -> int:
        """Delete kept ones, and count them."""
        return 0


class SharedLessons:
    """Each search asks the collection, so it sees what any worker has learnt."""

    def __init__(
        self,
        client: Callable[[], ClientAPI],
        is_lost: Callable[[], bool],
        identity: chroma.Identity,
    ) -> None:
        self._client, self._is_lost, self._identity = client, is_lost, identity

    def teach(self, new: Sequence[Lesson]) -> None:
        identity = self._identity
        with chroma.reported():
            collection = self._found() or self._checked(
                chroma.create(self._client(), identity.name, identity.metadata())
            )
            lesson_records.teach(collection, new)

    def forget(self, tool: str | None) -> int:
        with chroma.reported():
            return lesson_records.forget(collection, tool) if (collection := self._found()) else 0

    def nearest(self, query: Vectors) -> Nearest:
        with chroma.reported():
            collection = None if self._is_lost() else self._found()
            return lesson_records.nearest(collection, query) if collection else []

    def _found(self) -> Collection | None:
        collection = chroma.find(self._client(), self._identity.name)
        return collection and self._checked(collection)

    def _checked(self, collection: Collection) -> Collection:
        self._identity.accept(collection.metadata or {})
        self._identity.verify()
        return collection
