"""`Lookup`: finding tools by name, in the shared catalog or in one user's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from ..tools.valid_names import RESERVED, is_valid, with_digest
from .documents import Document
from .language import Language

Mask = NDArray[np.bool_]
Topics = Sequence[tuple[str, list[Document]]]

TOPIC_SAMPLES = 8

_NAME_SEPARATOR = re.compile(r"[\s,;|`'\"()\[\]]+")
# Models that were trained with Claude Code ask for tools as `select:a,b`.
_SELECT = re.compile(r"\s*select:", re.IGNORECASE)
# Other clients write `mcp__server__tool`, `server.tool` or `server:tool`.
_JOINED = re.compile(r"(?:mcp__)?(.+?)(?:__|[.:])(.+)", re.DOTALL)
_IDENTIFIER = re.compile(r"\w[_./-]\w|[a-z][A-Z]")


class Lookup(ABC):
    """A catalog for reading. Its parts agree with each other only under the read lock."""

    @property
    @abstractmethod
    def by_name(self) -> Mapping[str, Document]: ...

    @property
    @abstractmethod
    def by_server(self) -> Mapping[str, Iterable[Document]]: ...

    @property
    @abstractmethod
    def by_slot(self) -> Sequence[Document | None]:
        """Every document of the index, other users' included."""

    @property
    @abstractmethod
    def topics(self) -> Topics:
        """The largest servers and then the largest topics, each with sample tools."""

    @property
    @abstractmethod
    def language(self) -> Language: ...

    @abstractmethod
    def visible(self) -> Mask | None:
        """Return for each slot whether this catalog has its document, or None if it has all."""

    @abstractmethod
    def namesakes(self, original: str) -> Sequence[Document]:
        """Return the tools that have this original name."""

    @abstractmethod
    def with_spelling(self, spelling: str) -> Iterable[Document]: ...

    def find(self, name: str) -> Sequence[Document]:
        """Return the tool of this name, or else the tools with this `server/original_name`."""
        if document := self.by_name.get(name):
            return [document]
        originals = (name[at + 1 :] for at, letter in enumerate(name) if letter == "/")
        namesakes = (each for original in originals for each in self.namesakes(original))
        return [each for each in namesakes if each.origin.path == name]

    def named_in(self, query: str) -> list[Document]:
        """Return the tools that a query names, in the query's order.

        A plain word such as `search` counts only in a query that holds nothing but names.
        """
        words = self.names_asked(query) or filter(_IDENTIFIER.search, _words(query))
        choices = [self.spelled(word) for word in dict.fromkeys([query.strip(), *words])]
        # The best match for each word comes before any word's second match.
        return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*choices)))))

    def names_asked(self, query: str) -> list[str]:
        """Return the words of a query that is a list of tool names, known or not."""
        words = _words(query)
        is_list = is_selection(query) or all(
            self.spelled(word) or "_" in word.strip("_") for word in words
        )
        return list(dict.fromkeys(words)) if is_list else []

    def spelled(self, word: str) -> list[Document]:
        """Return the tools that a word may name, the likeliest first."""
        documents = self.with_spelling(word.casefold())
        if not documents and (joined := _JOINED.fullmatch(word)):
            documents = self.with_spelling("/".join(joined.groups()).casefold())
        return sorted(
            documents,
            key=lambda each: (each.name != word, each.origin.name != word, *tie_break(each)),
        )


def spellings(document: Document) -> set[str]:
    names = [document.name, document.origin.name, document.origin.path]
    if not is_valid(document.name) or document.name in RESERVED:
        names.append(with_digest(document.name))
    return {name.casefold() for name in names}


def is_selection(query: str) -> bool:
    return bool(_SELECT.match(query))


def tie_break(document: Document) -> tuple[int, str]:
    """Order equal scores the same way on every run, with a name before its aliases."""
    return len(document.name), document.name


def _words(query: str) -> list[str]:
    start = selected.end() if (selected := _SELECT.match(query)) else 0
    words = [word.rstrip(".:?!") for word in _NAME_SEPARATOR.split(query[start:])]
    return [word for word in words if word and word not in ("and", "or")]
