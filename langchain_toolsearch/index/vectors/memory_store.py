"""The default store: a Chroma collection of the index's own, in memory."""

from collections.abc import Collection as Several
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from ...forks import is_chroma_engine_lost, new_lock
from . import chroma
from .embedder import Vectors
from .engine import Engine
from .lesson_stores import MemoryLessons
from .matrix import HeldVectors


class MemoryStore:
    """Answers queries, and keeps nothing. In a forked child it has no engine, and no answer."""

    def __init__(self, held: HeldVectors) -> None:
        self._held = held
        self._engine = None if is_chroma_engine_lost() else Engine()
        self.lessons = MemoryLessons()
        self._tidying = new_lock()

    def read(self, ids: Sequence[str]) -> dict[str, Vectors]:
        """Those of these vectors that were kept."""
        return {}

    def keep(self, vectors: Mapping[str, Vectors]) -> None:
        """Keep new vectors for the next start."""

    def prune(self, ids: Several[str]) -> int:
        """Delete the kept vectors apart from these."""
        return 0

    def check_model(self) -> None:
        """Raise if the kept vectors are another model's."""

    def add(self, vectors: Mapping[str, Vectors]) -> None:
        """Let queries find these."""
        if engine := self._running():
            engine.add(vectors)

    def nearest(self, queries: Vectors, count: int) -> list[list[str]] | None:
        """For each query, the ids of its nearest records. None if Chroma cannot be asked."""
        if (engine := self._running()) is None or count > chroma.MAX_RECORDS:
            return None
        with chroma.reported():
            return chroma.nearest(engine.collection, queries, count)

    def tidy(self, no_change: AbstractContextManager[object]) -> None:
        """Start afresh once unused records pile up, while searches and changes go on.

        Deleting them would free no memory, and a tool that comes back can use its record again.
        """
        engine, held = self._running(), len(self._held.slots)
        is_due = engine and len(engine.ids) - held > max(held // 2, 1_000)
        if not is_due or not self._tidying.acquire(blocking=False):
            return
        try:
            fresh = Engine()
            fresh.add(self._held.all())
            with no_change:
                fresh.add(self._held.known(self._held.slots.keys() - fresh.ids))
                self._engine = fresh
        finally:
            self._tidying.release()

    def _running(self) -> "Engine | None":
        return None if is_chroma_engine_lost() else self._engine
