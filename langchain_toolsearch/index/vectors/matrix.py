"""The vectors of an index's tools as one matrix in memory, which gives exact scores."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from ...forks import new_lock
from ..catalog import Mask
from .embedder import Vectors

# Past this many tools, the least typical are also scanned: a share of them, up to a limit.
LARGE = 128
_FRINGE_SHARE = 4
_MAX_FRINGE = 1_024


class HeldVectors:
    """Holds a row for each slot, which is a tool's number in the catalog."""

    def __init__(self) -> None:
        self.slots: dict[str, tuple[int, ...]] = {}
        """The slots of each record id. Users' versions of a tool may share one record."""
        self.matrix: Vectors = np.zeros((0, 0), np.float32)
        self.mean: Vectors = np.zeros(0, np.float32)
        self.version = 0
        self._fringe_slots = np.zeros(0, np.intp)
        self._fringe = self.matrix
        self._last_mean: tuple[object, Vectors] = None, self.mean
        self._lock = new_lock()

    def all(self, but: Container[str] = ()) -> dict[str, Vectors]:
        """Return the vectors by record id. This is safe to call during a change."""
        with self._lock:
            ids = [id_ for id_ in self.slots if id_ not in but]
            return dict(zip(ids, self.matrix[[self.slots[id_][0] for id_ in ids]], strict=True))

    def known(self, records: Iterable[str]) -> dict[str, Vectors]:
        return {r: self.matrix[self.slots[r][0]].copy() for r in records if r in self.slots}

    def mean_of(self, visible: Mask | None) -> Vectors:
        """Return the mean of the visible rows. A search asks several times, so the last is kept."""
        if visible is None or not visible.any():
            return self.mean
        key = self.version, visible.tobytes()
        if (last := self._last_mean)[0] != key:
            last = self._last_mean = key, self.matrix[np.flatnonzero(visible)].mean(axis=0)
        return last[1]

    def change(
        self, gone: Mapping[int, str], added: Mapping[int, str], vectors: Mapping[str, Vectors]
    ) -> None:
        """Drop and add rows. `gone` and `added` map a slot to its record id."""
        with self._lock:
            if added:
                self._make_room(max(added) + 1, len(vectors[added[max(added)]]))
            for slot, record in gone.items():
                self.matrix[slot] = 0
                if others := tuple(each for each in self.slots.pop(record) if each != slot):
                    self.slots[record] = others
            for slot, record in added.items():
                self.slots[record] = (*self.slots.get(record, ()), slot)
                self.matrix[slot] = vectors[record]
            self.version += 1
        slots = np.fromiter(chain.from_iterable(self.slots.values()), np.intp)
        self.mean = self.matrix.sum(axis=0) / max(len(slots), 1)
        size = min(len(slots) // _FRINGE_SHARE, _MAX_FRINGE) if len(slots) > LARGE else 0
        if size:
            slots = slots[np.argpartition(np.vecdot(self.matrix, self.mean)[slots], size)]
        self._fringe_slots, self._fringe = slots[:size], self.matrix[slots[:size]]

    def nearest_on_fringe(self, queries: Vectors, found: list[list[int]], count: int) -> list[int]:
        """Return the nearest slots in the fringe, which is the tools least like the rest.

        Chroma's graph has few paths to a lone tool beside thousands of look-alikes, and often
        misses it however the graph is configured. `found` has Chroma's slots for each query, the
        nearest first. A tool that is farther than the last of them was not missed.
        """
        nearness = cosines(queries, self._fringe)
        bars = [
            query @ self.matrix[slots[-1]] if slots else -1
            for query, slots in zip(queries, found, strict=True)
        ]
        missed = np.flatnonzero((bars <= nearness.T).any(axis=1))
        best = missed[top_columns(nearness[:, missed], count)]
        slots: list[int] = self._fringe_slots[best].tolist()
        return slots

    def nearest_among(self, slots: Sequence[int], queries: Vectors, count: int) -> list[int]:
        """Return the nearest of these slots, by an exact scan."""
        # Copying out many rows costs more than multiplying all of them.
        if len(slots) * 4 < len(self.matrix):
            nearness = cosines(queries, self.matrix[slots])
        else:
            nearness = cosines(queries, self.matrix)[:, slots]
        return [slots[at] for at in top_columns(nearness, count)]

    def _make_room(self, rows: int, width: int) -> None:
        if rows > len(self.matrix):
            grown = np.zeros((rows + rows // 8, width), np.float32)
            if len(self.matrix):
                grown[: len(self.matrix)] = self.matrix
            self.matrix = grown


def cosines(queries: Vectors, tools: Vectors) -> Vectors:
    """Return the cosines to the tools, with a row for each query."""
    # Not `@`: BLAS threads spin on after it, and slow the next embedding by half.
    return np.asarray(np.vecdot(tools[:, None], queries).T)


def top_columns(nearness: Vectors, count: int) -> list[int]:
    """Return the columns that are among the highest `count` of any row."""
    if nearness.shape[1] <= count:
        return list(range(nearness.shape[1]))
    columns: list[int] = np.unique(np.argpartition(-nearness, count)[:, :count]).tolist()
    return columns
