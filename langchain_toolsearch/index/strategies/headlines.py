"""How nearly a query restates one of a tool's headlines: its name, title or opening sentence.

BM25F and vectors both prefer a short text, so a tool with a long description loses to terse
siblings even when the query is its opening sentence. A headline's score ignores the rest.
"""

import re
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..documents import Document
from ..words import pairs, stems

# A tag in brackets may come first, such as the server's name.
_OPENING = re.compile(r"(?:\s*\[[^\]]*\] )?\W*(.*?)(?:[.?!]\s|[\n。？！]|$)")
_LONGEST_OPENING = 300
# A tool can pass the best by this share of their two scores. Its own orders equal headlines.
_LEAD = 0.125


class Headlines(NamedTuple):
    """The distinct terms of each headline. Word pairs make the order of words count."""

    name: tuple[str, ...]
    """This has no pairs, since a name may put its verb first or last."""
    title: tuple[str, ...]
    opening: tuple[str, ...]

    def closeness(self, words: set[str], terms: set[str]) -> float:
        """Return from 0 to 1 how fully a query and the nearest headline cover each other.

        `terms` holds the query's words and their pairs.
        """
        overlap = 0.0
        for query, headline in (words, self.name), (terms, self.title), (terms, self.opening):
            if headline and (shared := len(query.intersection(headline))):
                overlap = max(overlap, shared / len(query) * shared / len(headline))
        # BM25F has counted the shared words already, so only a near match should add much.
        return overlap**3


def headlines_of(document: Document) -> Headlines:
    found = _OPENING.match(document.description[:_LONGEST_OPENING])
    title, opening = stems(document.title), stems(found[1] if found else "")
    each = stems(document.origin.name), title + pairs(title), opening + pairs(opening)
    return Headlines(*(tuple(map(sys.intern, set(terms))) for terms in each))


def promoted(scores: NDArray[np.floating], closeness: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move each score, by its closeness, towards a place just above the best of its row.

    A restated headline then wins however the rest of its text scored. The best score grows little,
    so a tool that does the same job in other words still passes the cut.
    """
    top = scores.max(axis=-1, keepdims=True, initial=0)
    above = top + _LEAD * (top + scores)
    return np.asarray(scores + closeness * (above - scores))
