"""The vectors of an index's own tools, for exact scores."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...forks import new_lock
from .embedder import Vectors

# Past this many tools, the least typical are also scanned: a share of them, up to a limit.
LARGE = 500
_FRINGE_SHARE = 4
_MAX_FRINGE = 2_048


class HeldVectors:
    """A row for each slot of the catalog."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        """By record id."""
        self.matrix: Vectors = np.zeros((0, 0), np.float32)
        self.mean: Vectors = np.zeros(0, np.float32)
        self.version = 0
        self._fringe_slots = np.zeros(0, np.intp)
        self._fringe = self.matrix
        self._lock = new_lock()

    def all(self) -> dict[str, Vectors]:
        """By record id. It is safe to call during a change."""
        with self._lock:
            return dict(zip(self.slots, self.matrix[list(self.slots.values())], strict=True))

    def known(self, records: Iterable[str]) -> dict[str, Vectors]:
        return {r: self.matrix[self.slots[r]].copy() for r in records if r in self.slots}

    def change(self, gone: list[str], added: Mapping[str, tuple[int, Vectors]]) -> None:
        """Drop and add records. An added one comes with its slot."""
        with self._lock:
            if added:
                last, vector = max(added.values(), key=lambda each: each[0])
                self._make_room(last + 1, len(vector))
            for record in gone:
                self.matrix[self.slots.pop(record)] = 0
            for record, (slot, vector) in added.items():
                self.slots[record] = slot
                self.matrix[slot] = vector
            self.version += 1
        self.mean = self.matrix.sum(axis=0) / max(len(self.slots), 1)
        slots = np.fromiter(self.slots.values(), np.intp, len(self.slots))
        size = min(len(slots) // _FRINGE_SHARE, _MAX_FRINGE) if len(slots) > LARGE else 0
        if size:
            slots = slots[np.argpartition(np.vecdot(self.matrix, self.mean)[slots], size)]
        self._fringe_slots, self._fringe = slots[:size], self.matrix[slots[:size]]

    def nearest_on_fringe(self, queries: Vectors, count: int) -> list[int]:
        """Slots from an exact scan of the tools least like the rest.

        Chroma's graph has few paths to a lone tool beside thousands of look-alikes, and often
        misses it however the graph is configured.
        """
        found: list[int] = self._fringe_slots[_top(cosines(queries, self._fringe), count)].tolist()
        return found

    def nearest_among(self, slots: Sequence[int], queries: Vectors, count: int) -> list[int]:
        """Slots from an exact scan of these."""
        # Copying out many rows costs more than multiplying all of them.
        if len(slots) * 4 < len(self.slots):
            nearness = cosines(queries, self.matrix[slots])
        else:
            nearness = cosines(queries, self.matrix)[:, slots]
        return [slots[at] for at in _top(nearness, count)]

    def _make_room(self, rows: int, width: int) -> None:
        if rows > len(self.matrix):
            grown = np.zeros((rows + rows // 8, width), np.float32)
            if len(self.matrix):
                grown[: len(self.matrix)] = self.matrix
            self.matrix = grown


def cosines(queries: Vectors, tools: Vectors) -> Vectors:
    """A row for each query."""
    # Not `@`: BLAS threads spin on after it, and slow the next embedding by half.
    return np.asarray(np.vecdot(tools[:, None], queries).T)


def _top(nearness: Vectors, count: int) -> list[int]:
    """The columns that are among the highest `count` of any row."""
    if nearness.shape[1] <= count:
        return list(range(nearness.shape[1]))
    columns: list[int] = np.unique(np.argpartition(-nearness, count)[:, :count]).tolist()
    return columns
