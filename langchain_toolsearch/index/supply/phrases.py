"""The little English grammar that it takes to say which thing a name or a sentence is about."""

import re
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from ...text import spaced
from ..words import stems

Noun = tuple[str, ...]
"""The stems of a noun, which may be compound. The last one says what kind of thing it is."""

ID_WORDS = frozenset(
    each + ending
    for each in ("id", "identifier", "uuid", "guid", "gid", "uid", "sid")
    for ending in ("", "s")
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
    """
    all list info information detail details detailed metadata profile summary up
    result results response output object dto
    """.split()  # noqa: SIM905
)
_MARKUP = re.compile(r"\]\([^)]*\)|<[^<>]*>|['’]s\b")
_SENTENCE_END = re.compile(r"[.!?:;](?:\s|$)|\n|\s\(|\s-\s")
_POSSESSIVE = re.compile(r"\b([A-Z]\w+)['’]s((?: [\w-]+){1,3})")
_MINE = re.compile(r"\b(?:my|our)((?: [\w-]+){1,3})", re.IGNORECASE)
_BY_NAME = re.compile(r" by (?=[A-Z])")
_MAX_TEXT = 400


class QueryWords(NamedTuple):
    """The stems of a query."""

    words: set[str]
    own: set[str]
    """Those of the caller's things, as in "my last order"."""
    owned: set[str]
    """Those of things with a named owner, as in "Ada's last order" or "orders placed by Ada"."""


def query_words(query: str) -> QueryWords:
    def stems_of(texts: list[str]) -> set[str]:
        return set(noun_of(words_of(" ".join(texts))))

    query = query[:_MAX_TEXT]
    owned = [things for owner, things in _POSSESSIVE.findall(query) if stem(owner.lower())]
    owned += [" ".join(query[: by.start()].split()[-3:]) for by in _BY_NAME.finditer(query)]
    return QueryWords(stems_of([query]), stems_of(_MINE.findall(query)), stems_of(owned))


def words_of(text: str) -> list[str]:
    return spaced(text[:_MAX_TEXT]).replace("current user", "my user").split()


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


def is_link(word: str) -> bool:
    """Return True for a preposition, or another word that starts a new phrase."""
    return word in _LINKS


def is_verb(word: str, verbs: Set[str]) -> bool:
    """Return True for one of these verbs, as in "Search" or "Searches"."""
    return not verbs.isdisjoint([word, word.removesuffix("s"), word.removesuffix("es")])


def phrases_of(words: Sequence[str]) -> list[list[str]]:
    return [[*group] for links, group in groupby(words, is_link) if not links]


def meaningful(words: Iterable[str]) -> list[str]:
    return [word for word in words if word not in _FILLERS and stem(word)]


def subjects_of(words: Sequence[str]) -> list[list[str]]:
    """Return the things that the words are about: "open issues and tags of a project" has two."""
    first = next(filter(meaningful, phrases_of(words)), [])
    parts = (meaningful(group) for _, group in groupby(first, {"and", "or"}.__contains__))
    return [_without_participle(part) for part in parts if part]


def _without_participle(words: list[str]) -> list[str]:
    """Turn "pages shared" into "pages"."""
    return words[:-1] if words[1:] and is_plural(words[-2]) and words[-1].endswith("ed") else words
