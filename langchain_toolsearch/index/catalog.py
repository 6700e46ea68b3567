"""The documents of an index, and how to find them by name, slot, server and topic."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, zip_longest
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import numpy as np
from langchain_core.tools import BaseTool
from numpy.typing import NDArray

from ..text import spaced
from ..tools.valid_names import RESERVED, is_valid, with_digest
from .documents import Document
from .language import Language, language_of
from .words import ACTIONS, STOP_WORDS

Allow = Callable[[BaseTool], bool]
_Groups = dict[str, list[Document]]
Mask = NDArray[np.bool_]
Topics = Sequence[tuple[str, list[Document]]]

_NAME_SEPARATOR = re.compile(r"[\s,;|`'\"()\[\]]+")
# Models that were trained with Claude Code ask for tools as `select:a,b`.
_SELECT = re.compile(r"\s*select:", re.IGNORECASE)
# Other clients write `mcp__server__tool`, `server.tool` or `server:tool`.
_JOINED = re.compile(r"(?:mcp__)?(.+?)(?:__|[.:])(.+)", re.DOTALL)
_IDENTIFIER = re.compile(r"\w[_./-]\w|[a-z][A-Z]")
# A user is shown a topic if one of its sample tools is allowed. The product of these two numbers
# bounds the calls of `allow` in a graph step, however large the catalog.
_TOPIC_CANDIDATES, TOPIC_SAMPLES = 40, 8


class CatalogChange(NamedTuple):
    """A planned change. A replaced tool is in both lists, and `done` runs once it is applied."""

    added: list[Document]
    removed: list[Document]
    done: Callable[[], None] = lambda: None


class Lookup(Protocol):
    """A catalog for reading. Its parts agree with each other only under the read lock."""

    @property
    def by_name(self) -> Mapping[str, Document]: ...

    @property
    def by_server(self) -> Mapping[str, Iterable[Document]]: ...

    @property
    def by_slot(self) -> Sequence[Document | None]:
        """Every document of the index, other users' included."""

    @property
    def topics(self) -> Topics:
        """The largest servers and then the largest topics, each with sample tools.

        A server that has not yet listed its tools for this user has no samples.
        """

    @property
    def language(self) -> Language: ...

    @property
    def visible(self) -> Mask | None:
        """For each slot, whether this catalog has its document. It is None if it has them all."""

    def with_spelling(self, spelling: str) -> Iterable[Document]: ...

    def tools_of(self, server: str | None, allow: Allow | None = None) -> Iterator[BaseTool]:
        """Yield a server's allowed tools, or the local ones for None. This needs no lock."""
        by_name = self.by_name
        for each in by_name.values() if server is None else self.by_server.get(server, ()):
            is_shadowed = each.is_personal and by_name.get(each.name) is not each
            if each.origin.server == server and not is_shadowed and (not allow or allow(each.tool)):
                yield each.tool

    def has_server(self, server: str, allow: Allow | None = None) -> bool:
        return next(self.tools_of(server, allow), None) is not None

    def servers(self, allow: Allow | None = None) -> list[str]:
        """Return the names of the servers that have an allowed tool."""
        return [name for name in self.by_server if self.has_server(name, allow)]

    def namesakes(self, original: str) -> Sequence[Document]:
        """Return the tools that have this original name."""
        return [d for d in self.with_spelling(original.casefold()) if d.origin.name == original]

    def find(self, name: str) -> Sequence[Document]:
        """Return the tool of this name, or else the tools with this `server/original_name`."""
        if document := self.by_name.get(name):
            return [document]
        paths = self.with_spelling(name.casefold()) if "/" in name else ()
        return [document for document in paths if document.origin.path == name]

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


class Catalog(Lookup):
    """The tools that all users share. A user's own tools only take up slots here.

    A change replaces `by_name`, `by_server` and `by_slot`, so a reader may keep the old ones.
    """

    by_name: dict[str, Document] = {}  # noqa: RUF012
    by_server: _Groups = {}  # noqa: RUF012
    by_slot: Sequence[Document | None] = ()
    topics: Topics = ()
    visible: Mask | None = None

    def __init__(self) -> None:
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

    def with_spelling(self, spelling: str) -> Iterable[Document]:
        return self._by_spelling.get(spelling, ())

    def once_held(self, tool: BaseTool) -> bool:
        """Return True if this object is a server's tool that has been replaced or removed."""
        return self._former.get(id(tool)) is tool

    def give_slots(self, added: list[Document], removed: list[Document]) -> None:
        """Give the added documents their slots. The catalog stays as it is until `change`."""
        freed = (document.slot for document in reversed(removed))
        slots = chain(freed, reversed(self._free_slots), count(len(self.by_slot)))
        for document, slot in zip(added, slots, strict=False):
            document.slot = slot

    def change(self, added: list[Document], removed: list[Document]) -> None:
        free = self._free_slots + [document.slot for document in removed]
        by_slot = [*self.by_slot, *[None] * (len(added) - len(free))]
        for document in removed:
            by_slot[document.slot] = None
        for document in added:
            by_slot[document.slot] = document
        self.by_slot, self._free_slots = by_slot, free[: max(len(free) - len(added), 0)]
        if self.visible is not None or any(each.is_personal for each in added):
            shared = np.array([bool(each and not each.is_personal) for each in by_slot])
            has_personal = shared.sum() + len(self._free_slots) < len(shared)
            self.visible = shared if has_personal else None
        added, removed = ([d for d in each if not d.is_personal] for each in (added, removed))
        if added or removed:
            self._change_shared(CatalogChange(added, removed))

    def _change_shared(self, change: CatalogChange) -> None:
        by_name, by_server = self.by_name.copy(), self.by_server.copy()
        for document in change.removed:
            del by_name[document.name]
            if document.origin.server:
                self._former[id(document.tool)] = document.tool
        by_name.update((document.name, document) for document in change.added)
        regroup(by_server, lambda each: filter(None, [each.origin.server]), change)
        regroup(self._by_topic, _topic, change)
        regroup(self._by_spelling, spellings, change)
        self.by_name, self.by_server, self._language = by_name, by_server, None
        self.topics = [
            (topic, documents[:TOPIC_SAMPLES])
            for groups in (by_server, self._by_topic)
            for topic, documents in heapq.nsmallest(
                _TOPIC_CANDIDATES, groups.items(), key=lambda item: (-len(item[1]), item[0])
            )
        ]


class Scope:
    """The documents that one search may return. Iterate over it, or ask `document in scope`."""

    def __init__(
        self, catalog: Lookup, server: str | None, allow: Callable[[Document], bool] | None
    ) -> None:
        self.server, self.by_slot, self.visible = server, catalog.by_slot, catalog.visible
        self._allow = allow
        self._documents: Iterable[Document] = (
            catalog.by_name.values() if server is None else catalog.by_server.get(server, ())
        )

    def __iter__(self) -> Iterator[Document]:
        return (document for document in self._documents if document in self)

    def __contains__(self, document: Document) -> bool:
        if self.server is not None and document.origin.server != self.server:
            return False
        if self.visible is not None and not self.visible[document.slot]:
            return False
        return self._allow is None or self._allow(document)

    def at(self, slots: Iterable[int]) -> Iterator[Document]:
        """Yield those documents in these slots that are in scope."""
        documents = (self.by_slot[slot] for slot in slots)
        return (document for document in documents if document and document in self)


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


def _topic(document: Document) -> list[str]:
    """Return a local tool's topic, if it has one. Most names are a verb and then the topic."""
    words = [] if document.origin.server else spaced(document.name).split()
    nouns = (w for w in words[1:] + words[:1] if w not in ACTIONS and w not in STOP_WORDS)
    return [w for w in nouns if not w.isdigit() and (len(w) > 3 or w == words[0])][:1]


def regroup(
    groups: _Groups, keys_of: Callable[[Document], Iterable[str]], change: CatalogChange
) -> None:
    """Replace each affected group in one step, so that a reader never sees half of a change."""
    gone, changed = set(change.removed), _Groups()
    for document in change.removed + change.added:
        for key in keys_of(document):
            if key not in changed:
                changed[key] = [each for each in groups.get(key, ()) if each not in gone]
            if document not in gone:
                changed[key].append(document)
    groups |= changed
    for key in [key for key, documents in changed.items() if not documents]:
        del groups[key]
