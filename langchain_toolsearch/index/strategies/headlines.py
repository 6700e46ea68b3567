"""How nearly a query restates one of a tool's headlines: its name, title or opening sentence.

BM25F and vectors both prefer a short text, so a tool with a long description loses to terse
siblings even when the query is its opening sentence. A headline's score ignores the rest.
"""

import re
from collections.abc import Collection, Iterable
from itertools import accumulate, chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..documents import Document
from ..words import pairs, stems

# A tag in brackets may come first, such as the server's name.
_OPENING = re.compile(r"(?:\s*\[[^\]]*\] )?\W*(.*?)(?:[.?!]\s|[\n。？！]|$)")
_LONGEST_OPENING = 300
# The most terms that are kept of a name, a title and an opening sentence.
_WIDTHS = (12, 16, 44)
_STARTS = [0, *accumulate(_WIDTHS[:-1])]
# A name's words get other checksums, so that they never match a pair of the query.
_OF_NAME = 1
# A tool can pass the best by this share of their two scores. Its own orders equal headlines.
_LEAD = 0.125


def headlines_of(document: Document) -> bytes:
    """Return the checksums of each headline's distinct terms, as a row of fixed width.

    A search compares many rows at once, several times faster than it could compare sets of words.
    Pairs make the order of words count. A name has none, since its verb may be first or last.
    """
    found = _OPENING.match(document.description[:_LONGEST_OPENING])
    title, opening = stems(document.title), stems(found[1] if found else "")
    name = _checksums(stems(document.origin.name), _OF_NAME)
    parts = name, _checksums(title + pairs(title)), _checksums(opening + pairs(opening))
    padded = ((part + [0] * width)[:width] for part, width in zip(parts, _WIDTHS, strict=True))
    return np.fromiter(chain(*padded), np.uint32).tobytes()


def closeness_to(
    headlines: Iterable[bytes], words: Collection[str], terms: Collection[str]
) -> NDArray[np.float64]:
    """Return from 0 to 1 how fully a query and each tool's nearest headline cover each other.

    `terms` holds the query's words and their pairs.
    """
    rows = np.frombuffer(b"".join(headlines), np.uint32).reshape(-1, sum(_WIDTHS))
    if not words:
        return np.zeros(len(rows))
    asked = np.sort(np.array(_checksums(words, _OF_NAME) + _checksums(terms), np.uint32))
    is_shared = asked.take(asked.searchsorted(rows), mode="clip") == rows
    shared, sizes = np.add.reduceat([is_shared, rows > 0], _STARTS, axis=2, dtype=np.int32)
    overlap = shared * shared / (np.maximum(sizes, 1) * (len(words), len(terms), len(terms)))
    # BM25F has counted the shared words already, so only a near match should add much.
    return np.asarray(overlap.max(axis=1) ** 3)


def promoted(scores: NDArray[np.floating], closeness: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move each score, by its closeness, towards a place just above the best of its row.

    A restated headline then wins however the rest of its text scored. The best score grows little,
    so a tool that does the same job in other words still passes the cut.
    """
    top = scores.max(axis=-1, keepdims=True, initial=0)
    above = top + _LEAD * (top + scores)
    return np.asarray(scores + closeness * (above - scores))


def _checksums(terms: Iterable[str], seed: int = 0) -> list[int]:
    return [crc32(term.encode(), seed) for term in dict.fromkeys(terms)]
