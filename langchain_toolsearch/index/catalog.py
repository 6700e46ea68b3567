"""The documents of an index, by name, slot, server and topic."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from langchain_core.tools import BaseTool

from ..text import spaced
from .documents import Document
from .language import Language, language_of
from .lookup import TOPIC_SAMPLES, Lookup, Mask, Topics, spellings
from .words import ACTIONS, STOP_WORDS

Allow = Callable[[BaseTool], bool]
_Groups = dict[str, dict[Document, None]]

# A user is shown a topic if one of its sample tools is allowed. This number times TOPIC_SAMPLES
# bounds the calls of `allow` in a graph step, however large the catalog.
_TOPIC_CANDIDATES = 40


class CatalogChange(NamedTuple):
    """A planned change. A replaced tool is in both lists, and `done` runs once it is applied."""

    added: list[Document]
    removed: list[Document]
    done: Callable[[], None] = lambda: None


class Catalog(Lookup):
    """The tools that all users share. A user's own tools only take up slots here.

    A change replaces `by_name`, `by_server` and `by_slot`, so a reader may keep the old ones.
    """

    by_name: dict[str, Document] = {}  # noqa: RUF012
    by_server: _Groups = {}  # noqa: RUF012
    by_slot: Sequence[Document | None] = ()
    topics: Topics = ()

    def __init__(self) -> None:
        self._visible: Mask | None = None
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

    def visible(self) -> Mask | None:
        return self._visible

    def with_spelling(self, spelling: str) -> Iterable[Document]:
        return self._by_spelling.get(spelling, ())

    def namesakes(self, original: str) -> Sequence[Document]:
        return self._by_original.get(original, ())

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
        by_slot = list(self.by_slot)
        for document in removed:
            by_slot[document.slot] = None
            self._free_slots.append(document.slot)
        for document in added:
            if self._free_slots:
                self._free_slots.pop()
            else:
                by_slot.append(None)
            by_slot[document.slot] = document
        self.by_slot = by_slot
        if self._visible is not None or any(each.is_personal for each in added):
            shared = np.array([bool(each and not each.is_personal) for each in by_slot])
            has_personal = shared.sum() + len(self._free_slots) < len(shared)
            self._visible = shared if has_personal else None
        added, removed = ([d for d in each if not d.is_personal] for each in (added, removed))
        if added or removed:
            self._regroup(added, removed)

    def _regroup(self, added: list[Document], removed: list[Document]) -> None:
        by_name, by_original = self.by_name.copy(), self._by_original.copy()
        changed = {document.origin.server for document in added + removed}
        by_server = {s: own.copy() if s in changed else own for s, own in self.by_server.items()}
        for document in removed:
            del by_name[document.name]
            original = document.origin.name
            if others := tuple(each for each in by_original.pop(original) if each is not document):
                by_original[original] = others
            if document.origin.server:
                self._former[id(document.tool)] = document.tool
            for groups, key in self._groups_of(document, by_server):
                del groups[key][document]
                if not groups[key]:
                    del groups[key]
        for document in added:
            by_name[document.name] = document
            original = document.origin.name
            by_original[original] = (*by_original.get(original, ()), document)
            for groups, key in self._groups_of(document, by_server):
                groups.setdefault(key, {})[document] = None
        self.by_name, self.by_server, self._by_original = by_name, by_server, by_original
        self._language = None
        self.topics = [
            (topic, list(islice(documents, TOPIC_SAMPLES)))
            for groups in (by_server, self._by_topic)
            for topic, documents in heapq.nsmallest(
                _TOPIC_CANDIDATES, groups.items(), key=lambda item: (-len(item[1]), item[0])
            )
        ]

    def _groups_of(self, document: Document, by_server: _Groups) -> Iterator[tuple[_Groups, str]]:
        for spelling in spellings(document):
            yield self._by_spelling, spelling
        if document.origin.server:
            yield by_server, document.origin.server
            return
        # Most names are a verb and then the topic.
        words = spaced(document.name).split()
        for word in words[1:] + words[:1]:
            is_topic = word not in ACTIONS and word not in STOP_WORDS and not word.isdigit()
            if is_topic and (len(word) > 3 or word == words[0]):
                yield self._by_topic, word
                return


class Scope:
    """The documents that one search may return. Iterate over it, or ask `document in scope`."""

    def __init__(
        self, catalog: Lookup, server: str | None, allow: Callable[[Document], bool] | None
    ) -> None:
        self.server, self.by_slot, self.visible = server, catalog.by_slot, catalog.visible()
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
