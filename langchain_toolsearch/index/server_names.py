"""Naming the tools of servers, so that a name in an index only ever means one tool."""

import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from langchain_core.tools import BaseTool

from ..forks import new_lock
from ..tools.origins import Origin, with_origin
from ..tools.resolver import NameResolver
from .catalog import Catalog, CatalogChange
from .documents import Document


class Naming(NamedTuple):
    name: str
    marked: bool
    """True if the description must start with the server's name."""
    rivals: tuple[str, ...]


class _ToolCopy(NamedTuple):
    given: BaseTool
    tool: BaseTool
    naming: Naming


@dataclass(eq=False)
class Registration:
    """One server as the index knows it. Two `MCPServers` with one server name have one each."""

    server: str
    resolver: NameResolver
    ahead: Sequence["Registration"] = ()
    """The servers that get to choose their tools' names before this one."""
    adopts: bool = False
    """True if its listings also replace tools of this server that came through `add`."""
    is_closed: bool = False
    has_failed: Callable[[], bool] = lambda: False
    is_signed_out: Callable[[], bool] = lambda: False
    renew: Callable[[], Future[None] | None] = lambda: None
    """Starts to fetch the server's tools again if their list has expired."""
    number: int | None = None
    """Tells apart registrations with one server name. It is None until the first listing."""
    copies: dict[str, _ToolCopy] = field(default_factory=dict)

    @property
    def is_awaited(self) -> bool:
        return self.number is None and not self.is_closed


class ServerTools:
    """Plans changes to servers' tools, under the index's lock. A plan may never be applied."""

    def __init__(self, catalog: Catalog, resolver: NameResolver | None) -> None:
        self._catalog = catalog
        self.resolver, self._is_default_resolver = resolver or NameResolver(), not resolver
        self._listed: list[Registration] = []
        self._personal: list[Registration] = []
        self._registered: weakref.WeakSet[Registration] = weakref.WeakSet()
        self._registering = new_lock()
        # These only grow, so that a name means one tool even if two resolvers serve the index.
        self._owners: dict[str, tuple[Origin, int]] = {}
        self._offers: dict[str, set[tuple[str, int]]] = {}

    def register(
        self,
        server: str,
        resolver: NameResolver | None,
        ahead: Sequence[Registration] = (),
        *,
        is_personal: bool = False,
    ) -> Registration:
        """Announce a server that will list. An index without a resolver adopts the first given."""
        with self._registering:
            if resolver and self._is_default_resolver:
                self.resolver, self._is_default_resolver = resolver, False
            source = Registration(server, resolver or self.resolver, ahead)
            if not is_personal:
                self._registered.add(source)
        return source

    def registered(self) -> list[Registration]:
        """Return the shared servers that have been registered and not closed."""
        with self._registering:
            return [source for source in self._registered if not source.is_closed]

    def has_named(self, origin: Origin) -> bool:
        return (origin.server, 0) in self._offers.get(origin.name, ())

    def plan(
        self,
        listings: Mapping[Registration, Mapping[str, BaseTool]],
        document: Callable[[BaseTool], Document],
    ) -> CatalogChange:
        """Replace these servers' tools, drop closed servers, and mark tools that now clash."""
        listings = {source: tools for source, tools in listings.items() if not source.is_closed}
        held = {each: self._held_by(each) for each in dict.fromkeys([*self._listed, *listings])}
        numbers = self._numbers([source for source in held if not source.is_closed])
        ahead = {source: _awaited(source, listings) for source in numbers}
        given = {source: {n: c.given for n, c in source.copies.items()} for source in numbers}
        for source, tools in listings.items():
            names = self._names(source, numbers[source], tools, held[source], ahead[source])
            given[source] = {names[original]: tool for original, tool in tools.items()}
        copies = {
            source: {n: self._copy(source, n, tool, ahead[source]) for n, tool in tools.items()}
            for source, tools in given.items()
        }
        by_name = self._catalog.by_name
        added = [
            replace(document(copy.tool), rivals=copy.naming.rivals)
            for source, named in copies.items()
            for name, copy in named.items()
            if (copy is not source.copies.get(name) if name in held[source] else source in listings)
        ]
        leaving = [
            n for each, names in held.items() for n in names if n not in copies.get(each, ())
        ]
        removed = dict.fromkeys(leaving + [each.name for each in added if each.name in by_name])

        def done() -> None:
            for source in held:
                source.copies, source.number = copies.get(source, {}), numbers.get(source)
            self._listed = list(copies)

        return CatalogChange(added, [by_name[name] for name in removed], done)

    def name_personal(
        self, listings: Mapping[Registration, Collection[str]]
    ) -> dict[Registration, dict[str, Naming]]:
        """Name one user's tools, by original name. Every user gets the same names."""
        self._personal = [s for s in dict.fromkeys([*self._personal, *listings]) if not s.is_closed]
        numbers = self._numbers([*self._listed, *listings])
        names = {
            source: self._names(source, numbers[source], tools, set(), _awaited(source, listings))
            for source, tools in listings.items()
        }
        for source in listings:
            source.number = numbers[source]
        return {
            each: {own: self._naming(each, name, _awaited(each, ())) for own, name in named.items()}
            for each, named in names.items()
        }

    def _held_by(self, source: Registration) -> set[str]:
        """Return the names in the index that this server's next listing replaces."""
        if source.adopts:
            theirs = {n for other in self._listed if other is not source for n in other.copies}
            return {each.name for each in self._catalog.by_server.get(source.server, ())} - theirs
        current = ((name, self._catalog.by_name.get(name)) for name in source.copies)
        return {name for name, each in current if each and each.tool is source.copies[name].tool}

    def _numbers(self, sources: list[Registration]) -> dict[Registration, int]:
        used = {(s.server, s.number) for s in (*sources, *self._personal) if not s.is_closed}
        numbers = {}
        for source in sources:
            free = (number for number in count() if (source.server, number) not in used)
            numbers[source] = next(free) if source.number is None else source.number
            used.add((source.server, numbers[source]))
        return numbers

    def _names(
        self,
        source: Registration,
        number: int,
        originals: Iterable[str],
        held: set[str],
        ahead: list[str],
    ) -> dict[str, str]:
        def taken(name: str, original: str) -> bool:
            owner = (Origin(source.server, original), number)
            document = self._catalog.by_name.get(name)
            is_foreign = document and (name not in held or document.origin != owner[0])
            return bool(is_foreign) or self._owners.get(name, owner) != owner

        names = source.resolver.resolve_all(source.server, originals, taken, ahead)
        for original, name in names.items():
            self._owners[name] = (Origin(source.server, original), number)
            self._offers.setdefault(original, set()).add((source.server, number))
        return names

    def _naming(self, source: Registration, name: str, awaited: list[str]) -> Naming:
        origin = self._owners[name][0]
        rivals = source.resolver.rivals(name, awaited)
        is_alias = name != source.resolver.preferred(source.server, origin.name)
        return Naming(name, is_alias or len(self._offers[origin.name]) > 1 or bool(rivals), rivals)

    def _copy(self, source: Registration, name: str, tool: BaseTool, ahead: list[str]) -> _ToolCopy:
        old, naming = source.copies.get(name), self._naming(source, name, ahead)
        if old and old.given is tool and old.naming == naming:
            return old
        copy = with_origin(tool, name, self._owners[name][0], marked=naming.marked)
        return _ToolCopy(tool, copy, naming)


def _awaited(source: Registration, listings: Collection[Registration]) -> list[str]:
    return [other.server for other in source.ahead if other.is_awaited and other not in listings]
