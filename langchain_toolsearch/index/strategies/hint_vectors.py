"""The vectors of tools' hints, and how near a query is to a tool together with its hints."""

import heapq
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...digests import digest
from ..catalog import CatalogChange, Scope, regroup
from ..documents import Document
from ..vectors.embedder import Vectors
from ..vectors.matrix import cosines, top_columns
from ..words import without_stop_words
from .hints import wording

HINT_PREFIX = "hint-"

MAX_SCANNED = 512
"""How many tools a search scans for their hints, since Chroma finds a tool by its own text."""
_LEAST_SQUARE = 0.1

Scale = Callable[[Vectors], Vectors]
"""Puts cosines on the scale of scores. It comes before any division by a mean's length, or with
a model whose cosines all lie near 1, a mean would be nearer to every query than a text is."""


class _Hinted(NamedTuple):
    hints: dict[str, Vectors]
    mean: Vectors
    square: float
    """The dot product of the hints' mean with itself."""
    to_text: float
    """The dot product of that mean with the tool's own vector."""


class _Means:
    """The means of some tools' hints, as a matrix."""

    def __init__(self, tools: list[_Hinted]) -> None:
        self._vectors = np.array([each.mean for each in tools], np.float32)
        self._squares = np.array([each.square for each in tools], np.float32)
        self._to_text = np.array([each.to_text for each in tools], np.float32)

    def nearness(self, queries: Vectors, scale: Scale) -> Vectors:
        return scale(cosines(queries, self._vectors)) / _length(scale(self._squares))

    def likeness(self, scale: Scale) -> Vectors:
        """Return how near each mean is to its tool's own text."""
        return scale(self._to_text) / _length(scale(self._squares))


class HintVectors:
    """Holds the vectors of each tool that has hints. No search runs during an update."""

    def __init__(self) -> None:
        self.by_record: dict[str, Vectors] = {}
        """The vector of each hint. An update replaces this, so a reader may keep the old one."""
        self._tools: dict[Document, _Hinted] = {}
        self._by_wording: dict[str, list[Document]] = {}
        self._scanned, self._scanned_slots = _Means([]), np.zeros(0, np.intp)

    def __bool__(self) -> bool:
        return bool(self._tools)

    def update(
        self, change: CatalogChange, vectors: Mapping[str, Vectors], by_slot: Vectors
    ) -> None:
        """Apply a change. `vectors` has those of the new hints, and `by_slot` those of tools."""
        if not any(document.hints for document in change.added + change.removed):
            return
        regroup(self._by_wording, lambda each: set(map(wording, each.hints)), change)
        tools = self._tools
        for document in change.removed:
            tools.pop(document, None)
        for document in change.added:
            if hints := {record: vectors[record] for record in hint_texts(document)}:
                mean = np.mean(list(hints.values()), axis=0)
                tools[document] = _Hinted(hints, mean, mean @ mean, mean @ by_slot[document.slot])
        self.by_record = {r: vector for own in tools.values() for r, vector in own.hints.items()}
        # Where hints say much the same as the tool's text, Chroma finds the tool by that text.
        scanned = heapq.nsmallest(MAX_SCANNED, tools, key=lambda each: tools[each].to_text)
        self._scanned = _Means([tools[each] for each in scanned])
        self._scanned_slots = np.array([each.slot for each in scanned], np.intp)

    def repeated_by(self, query: str, scope: Scope) -> list[Document]:
        """Return the tools in scope that have this very query as a hint."""
        owners = self._by_wording.get(wording(query), ()) if self else ()
        return [document for document in owners if document in scope]

    def nearest(self, queries: Vectors, scope: Scope, count: int, scale: Scale) -> list[Document]:
        """Return those of the scanned tools nearest to each query that are in scope."""
        if not self:
            return []
        nearness = self._scanned.nearness(queries, scale)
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
        means = _Means([self._tools[document] for document in documents])
        to_hints = means.nearness(queries, scale)
        to_both = (to_text + to_hints) / _length(2 + 2 * means.likeness(scale))
        return np.asarray((np.maximum(to_text, to_hints) + to_both) / 2)


def hint_texts(document: Document) -> dict[str, str]:
    """Return the texts that are embedded for a tool's hints, by record id."""
    return {HINT_PREFIX + digest(t, 27): t for t in map(without_stop_words, document.hints)}


def _length(squares: Vectors) -> Vectors:
    return np.sqrt(np.maximum(squares, _LEAST_SQUARE))
