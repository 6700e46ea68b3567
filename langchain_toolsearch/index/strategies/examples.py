"""Raising a tool's score by its examples: the hints and lessons that are near the query."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np

from ...digests import digest
from ..catalog import CatalogChange, Scope, regroup
from ..documents import Document
from ..vectors.embedder import Vectors
from ..vectors.lessons import NEAREST, Nearest, key_of
from ..words import without_stop_words

HINT_PREFIX = "hint-"

COUNTED = 3
"""How many of a tool's examples count for one query."""
NONE = [-1.0] * COUNTED

# The nearest example closes the tool's gap to the best match by this much for each point of
# nearness past a bar. The bar rises with the best match, so a confident one keeps its neighbours.
_CLOSING, _LEAST_TO_CLOSE, _SHARE_TO_CLOSE, _MOST_CLOSED = 2.5, 0.3, 0.65, 0.95
# The next examples add their support, past a bar of their own.
_SUPPORT, _LEAST_TO_SUPPORT, _SHARE_TO_SUPPORT = 0.5, 0.25, 0.6
# To pass the best match, the nearest must be about as near to the query as that match is.
_PASSING, _LEAST_TO_PASS, _SHARE_TO_PASS = 0.5, 0.4, 0.9
# The very request that was taught puts its tool first, however confident the match.
_SAME, _SAME_BONUS = 0.97, 0.1


def lifted(scores: Vectors, nearness: Vectors) -> Vectors:
    """Return the raised scores. A row of `nearness` has one tool's examples, the nearest first."""
    top, first, others = float(scores.max()), nearness[:, 0], nearness[:, 1:]
    is_same = first > _SAME
    support = np.maximum(others - max(_LEAST_TO_SUPPORT, _SHARE_TO_SUPPORT * top), 0).sum(axis=1)
    evidence = first + _SUPPORT * support - max(_LEAST_TO_CLOSE, _SHARE_TO_CLOSE * top)
    closed = np.where(is_same, _MOST_CLOSED, np.clip(_CLOSING * evidence, 0, _MOST_CLOSED))
    past = _PASSING * np.maximum(first - max(_LEAST_TO_PASS, _SHARE_TO_PASS * top), 0)
    return np.asarray(scores + closed * (top - scores) + past + _SAME_BONUS * is_same, np.float32)


def hint_texts(document: Document) -> dict[str, str]:
    """Return the texts that are embedded for a tool's hints, by record id."""
    texts = [without_stop_words(hint) for hint in document.hints if hint.strip()]
    return {HINT_PREFIX + digest(text, 27): text for text in texts}


class Examples:
    """The hints' vectors, and the tools that lessons refer to. No search runs during an update."""

    def __init__(self) -> None:
        self.hint_vectors: dict[str, Vectors] = {}
        """The vector of each hint, by record id."""
        self._records: dict[Document, list[str]] = {}
        self._owners: list[Document] = []
        self._matrix: Vectors = np.zeros((0, 0), np.float32)
        self._by_key: dict[str, list[Document]] = {}

    def update(
        self, added: list[Document], removed: list[Document], vectors: Mapping[str, Vectors]
    ) -> None:
        regroup(self._by_key, lambda each: [key_of(each.origin)], CatalogChange(added, removed))
        for document in removed:
            self._records.pop(document, None)
        self._records |= {each: list(hint_texts(each)) for each in added if each.hints}
        if any(document.hints for document in added + removed):
            known = {**self.hint_vectors, **vectors}
            rows = [(each, record) for each, own in self._records.items() for record in own]
            self._owners = [each for each, _ in rows]
            self._matrix = np.array([known[record] for _, record in rows], np.float32)
            self.hint_vectors = {r: row for (_, r), row in zip(rows, self._matrix, strict=True)}

    def near(
        self, query: Vectors, lessons: Nearest, scope: Scope | list[Document]
    ) -> dict[Document, list[float]]:
        """Return the cosines of the nearest examples, padded with -1, by tool in scope."""
        found = [(each, cosine) for key, cosine in lessons for each in self._by_key.get(key, ())]
        if self._owners:
            row = np.vecdot(self._matrix, query)
            if isinstance(scope, Scope) and scope.visible is not None:
                row[~scope.visible[[each.slot for each in self._owners]]] = -1
            best = np.argpartition(-row, min(NEAREST, len(row) - 1))[:NEAREST]
            found += [(self._owners[at], float(row[at])) for at in best]
        near: dict[Document, list[float]] = {}
        for document, cosine in sorted(found, key=itemgetter(1), reverse=True):
            near.setdefault(document, []).append(cosine)
        return {each: (own + NONE)[:COUNTED] for each, own in near.items() if each in scope}
