"""The vectors of tools' hints, and how near a query is to a tool together with its hints."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...digests import digest
from ..catalog import CatalogChange, Scope, regroup
from ..documents import Document
from ..vectors.embedder import Vectors
from ..vectors.matrix import cosines, top_columns
from ..words import without_stop_words
from .hints import wording

HINT_PREFIX = "hint-"

MAX_SCANNED = 256
"""How many tools a search scans for their hints, since Chroma finds a tool by its own text."""
_LEAST_SQUARE = 0.1

Scale = Callable[[Vectors], Vectors]
"""Puts cosines on the scale of scores. It comes before any division by a mean's length, or with
a model whose cosines all lie near 1, a mean would be nearer to every query than a text is."""


class _Means(NamedTuple):
    """The mean of each tool's hints."""

    vectors: Vectors
    squares: Vectors
    """The dot product of each mean with itself."""
    to_text: Vectors
    """The dot product of each mean with its tool's own vector."""

    def at(self, rows: NDArray[np.intp]) -> "_Means":
        return _Means(self.vectors[rows], self.squares[rows], self.to_text[rows])

    def lengths(self, scale: Scale) -> Vectors:
        return _length(scale(self.squares))


class HintVectors:
    """Holds the vectors of each tool that has hints. No search runs during an update."""

    def __init__(self) -> None:
        self.by_record: dict[str, Vectors] = {}
        """The vector of each hint. An update replaces this, so a reader may keep the old one."""
        self._tools: dict[Document, dict[str, Vectors]] = {}
        self._by_wording: dict[str, list[Document]] = {}
        self._by_slot = self._scanned = _Means(*np.zeros((3, 0, 0), np.float32))
        self._scanned_slots = np.zeros(0, np.intp)

    def __bool__(self) -> bool:
        return bool(self._tools)

    def update(
        self, change: CatalogChange, vectors: Mapping[str, Vectors], by_slot: Vectors
    ) -> None:
        """Apply a change. `vectors` has those of the new hints, and `by_slot` those of tools."""
        if not any(document.hints for document in change.added + change.removed):
            return
        regroup(self._by_wording, lambda each: set(map(wording, each.hints)), change)
        tools, means = self._tools, self._by_slot.vectors
        if len(means) < len(by_slot):
            means, old = np.zeros_like(by_slot), means
            means[: len(old), : old.shape[1]] = old
        for document in change.removed:
            tools.pop(document, None)
        for document in change.added:
            if hints := {record: vectors[record] for record in hint_texts(document)}:
                tools[document] = hints
                means[document.slot] = np.mean(list(hints.values()), axis=0)
        self.by_record = {record: v for hints in tools.values() for record, v in hints.items()}
        self._by_slot = _Means(means, np.vecdot(means, means), np.vecdot(means, by_slot))
        # Where hints say much the same as the tool's text, Chroma finds the tool by that text.
        slots = np.array([document.slot for document in tools], np.intp)
        self._scanned_slots = slots[np.argsort(self._by_slot.to_text[slots])[:MAX_SCANNED]]
        self._scanned = self._by_slot.at(self._scanned_slots)

    def repeated_by(self, query: str, scope: Scope) -> list[Document]:
        """Return the tools in scope that have this very query as a hint."""
        owners = self._by_wording.get(wording(query), ()) if self else ()
        return [document for document in owners if document in scope]

    def nearest(self, queries: Vectors, scope: Scope, count: int, scale: Scale) -> list[Document]:
        """Return those of the scanned tools nearest to each query that are in scope."""
        if not self:
            return []
        nearness = scale(cosines(queries, self._scanned.vectors)) / self._scanned.lengths(scale)
        if scope.visible is not None:
            nearness[:, ~scope.visible[self._scanned_slots]] = -np.inf
        return list(scope.at(self._scanned_slots[top_columns(nearness, count)].tolist()))

    def similarity(
        self, queries: Vectors, documents: list[Document], to_text: Vectors, scale: Scale
    ) -> Vectors:
        """Return how near each query is to these hinted tools, given how near to their texts.

        That is half the cosine to the nearer of text and hints, since either may hold what the
        query asks for, and half the cosine to their sum, which rewards a tool where both agree.
        """
        means = self._by_slot.at(np.array([document.slot for document in documents]))
        lengths = means.lengths(scale)
        to_hints = scale(cosines(queries, means.vectors)) / lengths
        to_both = (to_text + to_hints) / _length(2 + 2 * scale(means.to_text) / lengths)
        return np.asarray((np.maximum(to_text, to_hints) + to_both) / 2)


def hint_texts(document: Document) -> dict[str, str]:
    """Return the texts that are embedded for a tool's hints, by record id."""
    return {HINT_PREFIX + digest(t, 27): t for t in map(without_stop_words, document.hints)}


def _length(squares: Vectors) -> Vectors:
    return np.sqrt(np.maximum(squares, _LEAST_SQUARE))
