"""The little English grammar that it takes to say which thing a name or a sentence is about."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from ...text import spaced
from ..words import stems

Noun = tuple[str, ...]
"""The stems of a noun, which may be compound. The last one says what kind of thing it is."""

ID_WORDS = frozenset(
    each + ending
    for each in ("id", "identifier", "uuid", "guid", "gid", "uid", "sid")
    for ending in ("", "s")
)
SEARCHING = frozenset({"search", "find", "query", "lookup", "look", "resolve"})
READING = SEARCHING | frozenset(
    "get list fetch read retrieve browse discover describe show view return whoami".split()  # noqa: SIM905
)
OWN = "my"
"""The one stem for all the ways to say that a thing is the caller's."""

_OWN_WORDS = frozenset({"me", "my", "mine", "myself", "our", "self", "whoami", "authenticated"})
_IRREGULAR_PLURALS = {"people": "person", "children": "child"}
_LINKS = frozenset(
    """
    of for by in on at to from with within about that which whose where when using via matching
    based given owned belonging associated including
    """.split()  # noqa: SIM905
)
# These words stand for the thing itself, as in `get_user_details` or "a list of all users".
_FILLERS = ID_WORDS | frozenset(
    "all list info information detail details detailed metadata profile up".split()  # noqa: SIM905
)
_MARKUP = re.compile(r"\]\([^)]*\)|<[^<>]*>|['’]s\b")
_SENTENCE_END = re.compile(r"[.!?:;](?:\s|$)|\n|\s\(|\s-\s")
_MAX_TEXT = 400


def words_of(text: str) -> list[str]:
    return spaced(text[:_MAX_TEXT]).split()


def sentences_of(text: str) -> list[list[str]]:
    """Return the words of the first two sentences, without the targets of Markdown links."""
    parts = _SENTENCE_END.split(_MARKUP.sub("", text[:_MAX_TEXT]))
    return [words_of(part.replace(",", " and ")) for part in parts if part.strip()][:2]


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """Return a word's stem, which is empty for a function word."""
    return OWN if word in _OWN_WORDS else "".join(stems(_IRREGULAR_PLURALS.get(word, word)))


def noun_of(words: Iterable[str]) -> Noun:
    return tuple(filter(None, map(stem, words)))


def is_plural(word: str) -> bool:
    return word in _IRREGULAR_PLURALS or (word[-1] == "s" and not word.endswith(("ss", "us", "is")))


def is_verb(word: str, verbs: frozenset[str]) -> bool:
    """Return True for one of these verbs, as in "Search" or "Searches"."""
    return not verbs.isdisjoint([word, word.removesuffix("s"), word.removesuffix("es")])


def phrases_of(words: Sequence[str]) -> list[list[str]]:
    """Split words at prepositions and the like."""
    return [[*group] for is_link, group in groupby(words, _LINKS.__contains__) if not is_link]


def meaningful(words: Iterable[str]) -> list[str]:
    return [word for word in words if word not in _FILLERS and stem(word)]


def subjects_of(words: Sequence[str]) -> list[list[str]]:
    """Return the things that the words are about: "open issues and tags of a project" has two."""
    first = next(filter(meaningful, phrases_of(words)), [])
    parts = (meaningful(group) for _, group in groupby(first, {"and", "or"}.__contains__))
    return [part for part in parts if part]
