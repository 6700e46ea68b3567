"""Raising a tool's score by its examples: requests near the query that it is known to serve."""

import heapq
import math
from collections.abc import Iterable
from operator import itemgetter

import numpy as np

from ..catalog import tie_break
from ..documents import Document
from ..vectors.embedder import Vectors

COUNTED = 3
"""How many of a tool's examples count for one query."""
_NONE = [-1.0] * COUNTED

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


def grouped(examples: Iterable[tuple[Document, float]]) -> dict[Document, list[float]]:
    """Return the nearness of each tool's examples that are near enough to count, nearest first."""
    near: dict[Document, list[float]] = {}
    for document, nearness in sorted(examples, key=itemgetter(1), reverse=True):
        if nearness > _LEAST_TO_SUPPORT:
            near.setdefault(document, []).append(nearness)
    return near


def taught(
    scores: dict[Document, float], near: dict[Document, list[float]]
) -> dict[Document, float]:
    """Return the scores as these examples raise them."""
    nearness = np.array([(near.get(each, []) + _NONE)[:COUNTED] for each in scores], np.float32)
    raised = lifted(np.array(list(scores.values()), np.float32), nearness)
    return dict(zip(scores, raised.tolist(), strict=True))


def best_of(scores: dict[Document, float]) -> Document:
    return min(scores, key=lambda each: (-scores[each], tie_break(each)))


def keeping(match: Document, scores: dict[Document, float], cut: float) -> dict[Document, float]:
    """Raise this tool as far as it takes to be second at worst, and to score `cut` of the best."""
    others = heapq.nlargest(2, (score for each, score in scores.items() if each is not match))
    least = max([cut * top for top in others[:1]] + others[1:], default=-math.inf)
    return scores | {match: max(scores[match], math.nextafter(least, math.inf))}
