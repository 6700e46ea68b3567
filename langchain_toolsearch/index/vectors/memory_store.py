"""The default store: a private Chroma collection in memory."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from chromadb import Collection

from ...forks import is_chroma_engine_lost, new_lock
from . import chroma, records
from .chroma_internals import private_collection
from .embedder import Vectors
from .matrix import HeldVectors
from .store import Store, T, Work


class MemoryStore(Store):
    """Answers queries, except in a forked child, where Chroma's embedded engine cannot run."""

    def __init__(self) -> None:
        self._collection: Collection | None = None
        self._ids: set[str] = set()
        self._loading, self._compacting = new_lock(), new_lock()

    def query(self, work: Work[T], needed: HeldVectors | None = None) -> T | None:
        if self._collection is None or is_chroma_engine_lost():
            return None
        with chroma.reported():
            return work(self._collection)

    def load(self, vectors: Mapping[str, Vectors], *, replace: bool = False) -> None:
        new = {id_: each for id_, each in vectors.items() if replace or id_ not in self._ids}
        if not new or is_chroma_engine_lost():
            return
        with chroma.reported():
            with self._loading:
                self._collection = self._collection or private_collection(chroma.GRAPH)
                collection, ids = self._collection, self._ids
            ids.update(records.write(collection, new))

    def compact(self, needed: HeldVectors, no_change: AbstractContextManager[object]) -> None:
        # Deleting records would free no memory, so we start afresh once unused ones pile up.
        count = len(needed.slots)
        is_due = len(self._ids) - count > max(count // 2, 1_000) and not is_chroma_engine_lost()
        if not is_due or not self._compacting.acquire(blocking=False):
            return
        try:
            fresh = MemoryStore()
            fresh.load(needed.all())
            with no_change:
                fresh.load(needed.all(but=fresh._ids))
                with self._loading:
                    self._collection, self._ids = fresh._collection, fresh._ids
        finally:
            self._compacting.release()
