"""Weighing a tool's score with its hints against the scores of tools that have none."""

import numpy as np
from numpy.typing import NDArray

from ..documents import Document
from ..words import without_stop_words

_Scores = NDArray[np.floating]

# What a hinted score is worth against a plain one.
_WORTH = 0.85
_JUST_UNDER = 0.95
_NUDGE = 1e-6
_MANY = 4


def fullness(document: Document) -> float:
    """Return from 0 to 1 how far a tool's hints describe it. One keyword covers just one use."""
    return len(document.hints[:_MANY]) / _MANY


def wording(text: str) -> str:
    """Return the form in which a query is compared with a whole hint."""
    return without_stop_words(text).casefold().strip(" .?!")


def with_hints(documents: list[Document], rows: _Scores, margin: float) -> _Scores:
    """Return the final scores, from a row without hints and, if there are any, a row with them.

    More words raise a score even for the wrong query, so the two kinds of score do not compare.
    The tools that have hints therefore share out their own plain scores, the highest to the best
    hinted score, which moves no other tool. A high hinted score lifts a tool further, to just under
    the best plain score. To pass that score, it must lead by the share `margin` of it.
    """
    plain: _Scores = rows[0]
    if len(rows) == 1:
        return plain
    shares = np.array([fullness(document) for document in documents])
    having = np.flatnonzero(shares)
    gains = rows[1] - plain
    # A few hints that miss the query say little against the tool.
    own = (plain + np.maximum(gains, shares * gains))[having]
    places = np.searchsorted(np.sort(own), own, side="right") - 1
    scores = plain.astype(np.float64)
    top = plain.max(initial=0)
    earned = np.maximum(np.minimum(_WORTH * own, _JUST_UNDER * top), own - margin * top)
    scores[having] = np.maximum(np.sort(plain[having])[places], earned)
    # Where these scores are equal, the hinted ones must still decide the order.
    scores[having] *= 1 + _NUDGE * own
    return scores
