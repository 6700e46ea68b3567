"""Correcting the mistyped words of a query to words that the tools have."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from string import ascii_lowercase

from .documents import Document
from .words import stemmed, stems

# A longer query has enough other words to match, and its unknown words are seldom typos.
_MOST_WORDS = 6
# Only a plain word is corrected. A capital inside the query marks a name, and so a value.
_PLAIN_WORD = re.compile(r"(?:^[A-Za-z]|(?<=\s)[a-z])[a-z]{3,19}(?=[.,;:?!]?(?:\s|$))")
# In a shorter word, a wrong or extra letter too often gives another real word.
_LONG_WORD = 6


def corrected(query: str, tools_with: Callable[[str], Iterable[Document]]) -> list[str]:
    """Return the query's stems. A word that no tool has is replaced by one that is a slip away.

    `tools_with` gives the tools that have a stem.
    """

    def correct(found: re.Match[str]) -> str:
        word = found[0].lower()
        if all(any(tools_with(stem)) for stem in stems(word)):
            return found[0]
        meant = (each for stem, each in _meant_by(word) if _is_written(each, tools_with(stem)))
        return next(meant, found[0])

    words = stems(query)
    if len(words) > _MOST_WORDS:
        return words
    mended = _PLAIN_WORD.sub(correct, query)
    return words if mended == query else stems(mended)


def _is_written(spelling: str, tools: Iterable[Document]) -> bool:
    """Return True if a tool has this very word, since many misspellings have a known stem too."""
    singular = spelling.removesuffix("s")
    return any(singular in " ".join([d.name, d.description, *d.hints]).lower() for d in tools)


@lru_cache(maxsize=32)
def _meant_by(word: str) -> list[tuple[str, str]]:
    """Return the stem and the spelling of each word that this may be a slip for.

    The stem of a mistyped word can be far from the right one, so we cannot compare it with the
    indexed stems. Trying each slip also takes the same time in a catalog of any size.
    """
    spellings = list(_slips(word))
    return list(zip(stemmed(spellings), spellings, strict=True))


def _slips(word: str) -> Iterator[str]:
    """Undo two swapped letters, a missing one, an extra one or a wrong one, but never the first."""
    splits = [(word[:at], word[at:]) for at in range(1, len(word) + 1)]
    yield from (start + end[1] + end[0] + end[2:] for start, end in splits[:-2])
    yield from (start + letter + end for start, end in splits for letter in ascii_lowercase)
    if len(word) >= _LONG_WORD:
        for letter in ["", *ascii_lowercase]:
            yield from (start + letter + end[1:] for start, end in splits[:-1])
