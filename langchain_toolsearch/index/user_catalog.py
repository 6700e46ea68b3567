"""Tools that servers list for each user. Users with an equal definition share its document."""

import weakref
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from langchain_core.tools import BaseTool

from ..tools.origins import Origin, with_origin
from .catalog import Catalog, Change
from .documents import Document
from .language import Language, language_of
from .lookup import TOPIC_SAMPLES, Lookup, Mask, Topics, spellings
from .server_names import Seat, ServerTools

MAX_SPARE = 2_000
"""Definitions that no user has now are kept up to this number, for users who come back."""


class Definition(NamedTuple):
    key: Hashable
    """Equal only for equal definitions."""
    make: Callable[[], BaseTool]


Listings = Mapping[Seat, Mapping[str, Definition]]
"""For each seat, one user's tools by their original names."""


@dataclass(eq=False)
class Shelf:
    """One server's tools as a user has them. The index keeps them while anyone holds this."""

    seat: Seat
    by_name: dict[str, Document]

    @cached_property
    def language(self) -> Language:
        return language_of([each.description for each in self.by_name.values()])


class PersonalTools:
    """Plans changes. The index calls `plan` under its lock, perhaps more than once."""

    def __init__(self, servers: ServerTools) -> None:
        self._servers = servers
        self._versions: dict[tuple[Seat, Hashable], Document] = {}
        self._shelves: weakref.WeakSet[Shelf] = weakref.WeakSet()
        # A name never changes its meaning, so these only grow. Other threads read them.
        self.origins: dict[str, Origin] = {}
        self.names_by_original: dict[str, tuple[str, ...]] = {}
        self.names_by_spelling: dict[str, tuple[str, ...]] = {}

    def plan(
        self, listings: Listings, document: Callable[[BaseTool], Document], made: dict[Seat, Shelf]
    ) -> Change:
        """Add the versions that are new, and drop those of closed seats. It fills `made`."""
        new: dict[tuple[Seat, Hashable], Document] = {}
        shelves = {seat: Shelf(seat, {}) for seat in listings}
        listings = {seat: tools for seat, tools in listings.items() if not seat.is_closed}
        for seat, names in self._servers.name_personal(listings).items():
            for original, (name, marked, rivals) in names.items():
                definition = listings[seat][original]
                key = seat, (name, marked, rivals, definition.key)
                if key not in self._versions:
                    source = Origin(seat.server, original)
                    tool = with_origin(definition.make(), name, source, marked=marked)
                    new[key] = replace(document(tool), rivals=rivals, is_personal=True)
                shelves[seat].by_name[name] = new.get(key) or self._versions[key]
        leaving = self._leaving(shelves.values()) if new or not listings else []

        def done() -> None:
            for key in leaving:
                del self._versions[key]
            self._versions |= new
            for each in new.values():
                self._note_name(each)
            self._shelves.update(shelves.values())
            made.update(shelves)

        return Change(list(new.values()), [self._versions[key] for key in leaving], done)

    def _leaving(self, coming: Iterable[Shelf]) -> list[tuple[Seat, Hashable]]:
        held = {each for shelf in (*self._shelves, *coming) for each in shelf.by_name.values()}
        closed = [key for key in self._versions if key[0].is_closed]
        spare = [k for k, each in self._versions.items() if not (each in held or k[0].is_closed)]
        return closed + spare[: max(len(spare) - MAX_SPARE, 0)]

    def _note_name(self, document: Document) -> None:
        if document.name not in self.origins:
            self.origins[document.name] = document.origin
            groups = [(self.names_by_spelling, each) for each in spellings(document)]
            for names, key in [*groups, (self.names_by_original, document.origin.name)]:
                names[key] = (*names.get(key, ()), document.name)


class UserCatalog(Lookup):
    """Everyone's tools and one user's own. It is made for each step, and so copies nothing."""

    def __init__(self, shared: Catalog, personal: PersonalTools, shelves: Sequence[Shelf]) -> None:
        self._shared, self._personal, self._given = shared, personal, shelves

    @property
    def by_name(self) -> Mapping[str, Document]:
        shared: Any = self._shared.by_name
        return ChainMap(shared, *(shelf.by_name for shelf in self._shelves))

    @property
    def by_server(self) -> Mapping[str, Iterable[Document]]:
        servers: dict[str, Iterable[Document]] = dict(self._shared.by_server)
        for shelf in self._shelves:
            own, others = shelf.by_name.values(), servers.get(shelf.seat.server)
            servers[shelf.seat.server] = [*others, *own] if others else own
        return servers

    @property
    def by_slot(self) -> Sequence[Document | None]:
        return self._shared.by_slot

    @property
    def topics(self) -> Topics:
        own = {
            s.seat.server: list(islice(s.by_name.values(), TOPIC_SAMPLES)) for s in self._shelves
        }
        return [*own.items(), *self._shared.topics]

    @property
    def language(self) -> Language:
        parts: list[Catalog | Shelf] = [self._shared, *self._shelves]
        return max(parts, key=lambda part: len(part.by_name)).language

    def visible(self) -> Mask | None:
        if (shared := self._shared.visible()) is None:
            return None
        taken, mask = self._shared.by_name, np.array(shared)
        for shelf in self._shelves:
            mask[[each.slot for name, each in shelf.by_name.items() if name not in taken]] = True
        return mask

    def namesakes(self, original: str) -> Sequence[Document]:
        own = self._own(self._personal.names_by_original.get(original, ()))
        return [*self._shared.namesakes(original), *own]

    def with_spelling(self, spelling: str) -> Iterable[Document]:
        own = self._own(self._personal.names_by_spelling.get(spelling, ()))
        return [*self._shared.with_spelling(spelling), *own]

    @property
    def _shelves(self) -> list[Shelf]:
        return [shelf for shelf in self._given if shelf.by_name and not shelf.seat.is_closed]

    def _own(self, names: Iterable[str]) -> list[Document]:
        by_name = self.by_name
        return [each for each in map(by_name.get, names) if each and each.is_personal]
