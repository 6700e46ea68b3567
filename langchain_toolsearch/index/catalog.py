"""The documents of an index, by name, slot, server and topic."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice, zip_longest
from typing import NamedTuple
from weakref import WeakValueDictionary

from langchain_core.tools import BaseTool

from ..text import spaced
from ..tools.valid_names import RESERVED, is_valid, with_digest
from .documents import Document
from .language import Language, language_of
from .words import ACTIONS, STOP_WORDS

Allow = Callable[[BaseTool], bool]
_Groups = dict[str, dict[Document, None]]

# Topics are offered to a user if one of their samples is allowed. These bound the calls of
# `allow` in a graph step, however large the catalog.
_TOPIC_CANDIDATES = 40
_TOPIC_SAMPLES = 8

_NAME_SEPARATOR = re.compile(r"[\s,;|`'\"()\[\]]+")
# How Claude Code's models ask for tools by name.
_SELECT = re.compile(r"\s*select:", re.IGNORECASE)
# How other clients join a server's name and a tool's.
_JOINED = re.compile(r"(?:mcp__)?(.+?)(?:__|[.:])(.+)", re.DOTALL)
_IDENTIFIER = re.compile(r"\w[_./-]\w|[a-z][A-Z]")


class Change(NamedTuple):
    """A replaced tool is in both lists."""

    added: list[Document]
    removed: list[Document]
    done: Callable[[], None] = lambda: None


class Catalog:
    """Changed only while no search runs.

    `by_name`, `topics`, `language`, `find`, `namesakes`, `names_asked` and `once_held` are safe
    to use at any time.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, Document] = {}
        self.by_slot: list[Document | None] = []
        self.by_server: _Groups = {}
        self.topics: list[tuple[str, list[Document]]] = []
        self._by_original: dict[str, tuple[Document, ...]] = {}
        self._by_spelling: _Groups = {}
        self._by_topic: _Groups = {}
        self._free_slots: list[int] = []
        self._former: WeakValueDictionary[int, BaseTool] = WeakValueDictionary()
        self._language: tuple[object, Language] | None = None

    @property
    def language(self) -> Language:
        by_name = self.by_name
        if self._language is None or self._language[0] is not by_name:
            self._language = by_name, language_of([each.description for each in by_name.values()])
        return self._language[1]

    def find(self, name: str) -> Sequence[Document]:
        """The tool of this name, or else those that are this `server/original_name`."""
        if document := self.by_name.get(name):
            return [document]
        originals = (name[at + 1 :] for at, letter in enumerate(name) if letter == "/")
        namesakes = (each for original in originals for each in self.namesakes(original))
        return [each for each in namesakes if each.origin.path == name]

    def namesakes(self, original: str) -> Sequence[Document]:
        """The tools that have this name at their source."""
        return self._by_original.get(original, ())

    def once_held(self, tool: BaseTool) -> bool:
        """Whether this very object is a server's tool that was since replaced or withdrawn."""
        return self._former.get(id(tool)) is tool

    def give_slots(self, added: list[Document], removed: list[Document]) -> None:
        """The first half of a change, which alters nothing here."""
        freed = (document.slot for document in reversed(removed))
        slots = chain(freed, reversed(self._free_slots), count(len(self.by_slot)))
        for document, slot in zip(added, slots, strict=False):
            document.slot = slot

    def change(self, added: list[Document], removed: list[Document]) -> None:
        by_name, by_original = self.by_name.copy(), self._by_original.copy()
        for document in removed:
            del by_name[document.name]
            original = document.origin.name
            if others := tuple(each for each in by_original.pop(original) if each is not document):
                by_original[original] = others
            if document.origin.server:
                self._former[id(document.tool)] = document.tool
            self.by_slot[document.slot] = None
            self._free_slots.append(document.slot)
            for groups, key in self._groups_of(document):
                del groups[key][document]
                if not groups[key]:
                    del groups[key]
        for document in added:
            if self._free_slots:
                self._free_slots.pop()
            else:
                self.by_slot.append(None)
            by_name[document.name] = self.by_slot[document.slot] = document
            original = document.origin.name
            by_original[original] = (*by_original.get(original, ()), document)
            for groups, key in self._groups_of(document):
                groups.setdefault(key, {})[document] = None
        self.by_name, self._by_original, self._language = by_name, by_original, None
        self.topics = [
            (topic, list(islice(documents, _TOPIC_SAMPLES)))
            for groups in (self.by_server, self._by_topic)
            for topic, documents in heapq.nsmallest(
                _TOPIC_CANDIDATES, groups.items(), key=lambda item: (-len(item[1]), item[0])
            )
        ]

    def named_in(self, query: str) -> list[Document]:
        """The tools that a query names, in its order.

        A plain word such as `search` counts only in a query that holds nothing but names.
        """
        words = self.names_asked(query) or filter(_IDENTIFIER.search, _words(query))
        choices = [self.spelled(word) for word in dict.fromkeys([query.strip(), *words])]
        # Each name's own tool comes before any name's namesakes.
        return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*choices)))))

    def names_asked(self, query: str) -> list[str]:
        """The names, if the query is a list of them. Not all need be known."""
        words = _words(query)
        is_list = is_selection(query) or all(
            self.spelled(word) or "_" in word.strip("_") for word in words
        )
        return list(dict.fromkeys(words)) if is_list else []

    def spelled(self, word: str) -> list[Document]:
        """The tools that a word names, the likeliest first."""
        documents = self._by_spelling.get(word.casefold())
        if not documents and (joined := _JOINED.fullmatch(word)):
            documents = self._by_spelling.get("/".join(joined.groups()).casefold())
        return sorted(
            documents or (),
            key=lambda each: (each.name != word, each.origin.name != word, *tie_break(each)),
        )

    def _groups_of(self, document: Document) -> Iterator[tuple[_Groups, str]]:
        names = (document.name, document.origin.name, document.origin.path)
        spellings = {name.casefold() for name in names}
        if not is_valid(document.name) or document.name in RESERVED:
            spellings.add(with_digest(document.name).casefold())
        for spelling in spellings:
            yield self._by_spelling, spelling
        if document.origin.server:
            yield self.by_server, document.origin.server
            return
        # Most names are a verb and then the topic.
        words = spaced(document.name).split()
        for word in words[1:] + words[:1]:
            is_topic = word not in ACTIONS and word not in STOP_WORDS and not word.isdigit()
            if is_topic and (len(word) > 3 or word == words[0]):
                yield self._by_topic, word
                return


def is_selection(query: str) -> bool:
    return bool(_SELECT.match(query))


def _words(query: str) -> list[str]:
    start = selected.end() if (selected := _SELECT.match(query)) else 0
    words = [word.rstrip(".:?!") for word in _NAME_SEPARATOR.split(query[start:])]
    return [word for word in words if word and word not in ("and", "or")]


def tie_break(document: Document) -> tuple[int, str]:
    """Orders equal scores the same way on every run, with a name before its aliases."""
    return len(document.name), document.name


class Scope:
    """The documents that one search may return. Iterate over it, or ask `document in scope`."""

    def __init__(self, catalog: Catalog, server: str | None, allow: Allow | None) -> None:
        self.server = server
        self.by_slot = catalog.by_slot
        self._catalog = catalog
        self._allow = allow
        self._allowed: dict[Document, bool] = {}

    def __iter__(self) -> Iterator[Document]:
        documents: Iterable[Document] = (
            self._catalog.by_name.values()
            if self.server is None
            else self._catalog.by_server.get(self.server, ())
        )
        return (document for document in documents if document in self)

    def __contains__(self, document: Document) -> bool:
        if self.server is not None and document.origin.server != self.server:
            return False
        if self._allow is None:
            return True
        if document not in self._allowed:
            self._allowed[document] = self._allow(document.tool)
        return self._allowed[document]

    def at(self, slots: Iterable[int]) -> Iterator[Document]:
        """The documents in these slots that are in scope."""
        documents = (self.by_slot[slot] for slot in slots)
        return (document for document in documents if document and document in self)
