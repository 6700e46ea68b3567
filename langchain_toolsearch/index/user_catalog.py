"""Tools that servers list per user. Users with the same definition share one document."""

import weakref
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from langchain_core.tools import BaseTool

from ..tools.origins import Origin, with_origin
from .catalog import TOPIC_SAMPLES, Catalog, CatalogChange, Lookup, Mask, Topics, spellings
from .documents import Document
from .language import Language, language_of
from .server_names import Registration, ServerTools

MAX_SPARE = 2_000
"""How many definitions that no user has now are kept, for users who come back."""


class Definition(NamedTuple):
    key: Hashable
    make: Callable[[], BaseTool]


Definitions = Mapping[Registration, Mapping[str, Definition]]
"""One user's tools, by server and original name. Equal keys mean equal definitions."""


@dataclass(eq=False)
class UserDocuments:
    """One server's tools as one user has them. The index keeps them while this is referenced."""

    source: Registration
    by_name: dict[str, Document]

    @cached_property
    def language(self) -> Language:
        return language_of([each.description for each in self.by_name.values()])


class Need(NamedTuple):
    """The servers that a graph step uses. It does not contact any other for the run's user."""

    wanted: Collection[str] = ()
    """The servers that the step goes on without, if they are slow to answer."""
    required: Collection[str] = ()
    """The servers that the step waits for."""
    is_search: bool = False
    """True if the step may show the model tools that it has not seen."""
    is_last_hope: bool = False
    """True if the step also waits for the wanted servers, since no other has the tool."""


class UserServers(NamedTuple):
    """The state of one user's servers. The fields mean what those of `View` do."""

    documents: Sequence[UserDocuments] = ()
    down: Sequence[str] = ()
    signed_out: Sequence[str] = ()
    user: str = ""
    unlisted: Sequence[str] = ()
    names: Collection[str] = ()
    """All of the servers, in their configured order."""


class UserSource(Protocol):
    """Lists the tools of some servers separately for each user."""

    @property
    def servers(self) -> Collection[str]: ...

    def servers_of(self, runtime: Any, need: Need) -> UserServers: ...


class View(NamedTuple):
    """The tools and servers that one run has."""

    catalog: Lookup
    down: list[str]
    """Names of the servers that have not listed their tools yet, or are unreachable."""
    signed_out: list[str]
    """Names of the servers that the user must sign in to."""
    user: str
    """A digest of the user's id, which graph state may store."""
    unlisted: list[str]
    """Names of the servers that may have tools for this user, but have not listed them."""


class PersonalTools:
    """Plans changes to users' tools, under the index's lock. A plan may never be applied."""

    def __init__(self, servers: ServerTools) -> None:
        self._servers = servers
        self._versions: dict[tuple[Registration, Hashable], Document] = {}
        self._indexed: weakref.WeakSet[UserDocuments] = weakref.WeakSet()
        # A name never changes its meaning, so these only grow. Other threads read them.
        self.origins: dict[str, Origin] = {}
        self.by_spelling: dict[str, tuple[str, ...]] = {}
        self.latest: dict[str, UserDocuments] = {}
        """Each server's latest listing for any user. It shows the language of its tools."""

    def plan(
        self,
        listings: Definitions,
        document: Callable[[BaseTool], Document],
        made: dict[Registration, UserDocuments],
    ) -> CatalogChange:
        """Add new definitions and drop unused ones. Applying the change fills `made`."""
        new: dict[tuple[Registration, Hashable], Document] = {}
        indexed = {source: UserDocuments(source, {}) for source in listings}
        listings = {source: tools for source, tools in listings.items() if not source.is_closed}
        for source, names in self._servers.name_personal(listings).items():
            for original, (name, marked, rivals) in names.items():
                definition = listings[source][original]
                key = source, (name, marked, rivals, definition.key)
                if key not in self._versions:
                    origin = Origin(source.server, original)
                    tool = with_origin(definition.make(), name, origin, marked=marked)
                    new[key] = replace(document(tool), rivals=rivals, is_personal=True)
                indexed[source].by_name[name] = new.get(key) or self._versions[key]
        leaving = self._leaving(indexed.values()) if new or not listings else []

        def done() -> None:
            for key in leaving:
                del self._versions[key]
            self._versions |= new
            for each in new.values():
                for text in spellings(each) if each.name not in self.origins else ():
                    self.by_spelling[text] = (*self.by_spelling.get(text, ()), each.name)
                self.origins[each.name] = each.origin
            self._indexed.update(indexed.values())
            made.update(indexed)
            latest = [*self.latest.values(), *indexed.values()]
            self.latest = {each.source.server: each for each in latest if not each.source.is_closed}

        return CatalogChange(list(new.values()), [self._versions[key] for key in leaving], done)

    def _leaving(self, coming: Iterable[UserDocuments]) -> list[tuple[Registration, Hashable]]:
        held = {each for own in (*self._indexed, *coming) for each in own.by_name.values()}
        closed = [key for key in self._versions if key[0].is_closed]
        spare = [k for k, each in self._versions.items() if not (each in held or k[0].is_closed)]
        return closed + spare[: max(len(spare) - MAX_SPARE, 0)]


class UserCatalog(Lookup):
    """The shared tools and one user's own. Each graph step makes one, so it copies nothing."""

    def __init__(self, shared: Catalog, personal: PersonalTools, own: list[UserServers]) -> None:
        self._shared, self._personal, self._own = shared, personal, own
        self._given = [listing for each in own for listing in each.documents]

    @property
    def by_name(self) -> Mapping[str, Document]:
        shared: Any = self._shared.by_name
        return ChainMap(shared, *(own.by_name for own in self._indexed))

    @property
    def by_server(self) -> Mapping[str, Iterable[Document]]:
        servers: dict[str, Iterable[Document]] = dict(self._shared.by_server)
        for each in self._indexed:
            own, others = each.by_name.values(), servers.get(each.source.server)
            servers[each.source.server] = [*others, *own] if others else own
        return servers

    @property
    def by_slot(self) -> Sequence[Document | None]:
        return self._shared.by_slot

    @property
    def topics(self) -> Topics:
        own = {s.source.server: [*islice(s.by_name.values(), TOPIC_SAMPLES)] for s in self._indexed}
        # The order is the configured one, so that a server's first listing does not change it.
        names = (name for each in self._own for name in each.names)
        unlisted = self._unlisted
        return [
            *((n, own.get(n, [])) for n in names if n in own or n in unlisted),
            *self._shared.topics,
        ]

    @property
    def language(self) -> Language:
        parts: list[Catalog | UserDocuments] = [self._shared, *self._indexed]
        parts += filter(None, map(self._personal.latest.get, self._unlisted))
        return max(parts, key=lambda part: len(part.by_name)).language

    @property
    def visible(self) -> Mask | None:
        if (shared := self._shared.visible) is None:
            return None
        taken, mask = self._shared.by_name, np.array(shared)
        for own in self._indexed:
            mask[[each.slot for name, each in own.by_name.items() if name not in taken]] = True
        return mask

    def with_spelling(self, spelling: str) -> Iterable[Document]:
        own = map(self.by_name.get, self._personal.by_spelling.get(spelling, ()))
        return [*self._shared.with_spelling(spelling), *(d for d in own if d and d.is_personal)]

    @property
    def _unlisted(self) -> list[str]:
        return [name for each in self._own for name in each.unlisted]

    @property
    def _indexed(self) -> list[UserDocuments]:
        return [own for own in self._given if own.by_name and not own.source.is_closed]
