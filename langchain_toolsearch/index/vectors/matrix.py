"""The vectors of an index's own tools, for exact scores."""

from collections.abc import Iterable, Sequence

import numpy as np

from .embedder import Vectors

FRINGE = 2_048


class HeldVectors:
    """A row for each slot of the catalog."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        """By record id."""
        self.matrix: Vectors = np.zeros((0, 0), np.float32)
        self.mean: Vectors = np.zeros(0, np.float32)
        self._fringe_slots = np.zeros(0, np.intp)
        self._fringe = self.matrix

    def all(self) -> tuple[list[str], Vectors]:
        return list(self.slots), self.matrix[list(self.slots.values())]

    def known(self, records: Iterable[str]) -> dict[str, Vectors]:
        return {r: self.matrix[self.slots[r]].copy() for r in records if r in self.slots}

    def change(self, gone: list[str], added: dict[str, int], vectors: dict[str, Vectors]) -> None:
        for record in gone:
            self.matrix[self.slots.pop(record)] = 0
        if added:
            self._make_room(max(added.values()) + 1, len(next(iter(vectors.values()))))
        for record, slot in added.items():
            self.slots[record] = slot
            self.matrix[slot] = vectors[record]
        self.mean = self.matrix.sum(axis=0) / max(len(self.slots), 1)
        slots = np.fromiter(self.slots.values(), np.intp, len(self.slots))
        if len(slots) > FRINGE:
            slots = slots[
                np.argpartition(np.vecdot(self.matrix, self.mean)[slots], FRINGE)[:FRINGE]
            ]
        self._fringe_slots, self._fringe = slots, self.matrix[slots]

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
