"""Which server's tool has which name in an index, whatever the source of the tools."""

import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from langchain_core.tools import BaseTool

from ..forks import new_lock
from ..tools.origins import Origin, with_origin
from ..tools.resolver import NameResolver
from ..waiting import is_on_a_loop
from .catalog import Catalog, Change
from .documents import Document


class _Entry(NamedTuple):
    source: BaseTool
    tool: BaseTool
    marked: bool
    rivals: tuple[str, ...]


class Naming(NamedTuple):
    name: str
    marked: bool
    """Whether its description is to start with its server."""
    rivals: tuple[str, ...]


@dataclass(eq=False)
class Seat:
    """The place of one server in an index. Two sources that use one server name have one each."""

    server: str
    resolver: NameResolver
    ahead: Sequence["Seat"] = ()
    """The servers that have the first choice of names."""
    adopts: bool = False
    """Whether it also replaces tools of this server that were added one by one."""
    is_closed: bool = False
    has_failed: Callable[[], bool] = lambda: False
    is_signed_out: Callable[[], bool] = lambda: False
    renew: Callable[[], Future[None] | None] = lambda: None
    """Starts to fetch the server's tools again if their list has expired."""
    number: int | None = None
    """Tells it from others of the same server name. None until it has listed its tools."""
    entries: dict[str, _Entry] = field(default_factory=dict)

    @property
    def tools(self) -> list[BaseTool]:
        return [entry.tool for entry in self.entries.values()]

    @property
    def is_awaited(self) -> bool:
        return self.number is None and not self.is_closed


Listings = Mapping[Seat, Mapping[str, BaseTool]]
"""For each seat, its tools by their original names."""


class ServerTools:
    """Plans changes. The index calls it under its lock, and may plan a change more than once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._seated: list[Seat] = []
        self._personal: list[Seat] = []
        self._expected: weakref.WeakSet[Seat] = weakref.WeakSet()
        # Kept for good, so that a name means one tool even if two resolvers serve the index.
        self._owners: dict[str, tuple[Origin, int]] = {}
        self._offers: dict[str, set[tuple[str, int]]] = {}
        self._expecting = new_lock()

    def expect(self, seat: Seat) -> None:
        with self._expecting:
            self._expected.add(seat)

    def awaited(self) -> list[str]:
        """The servers that have yet to list their tools."""
        with self._expecting:
            return [seat.server for seat in self._expected if seat.is_awaited]

    def down(self) -> list[str]:
        """Those, and the servers that have failed since."""
        with self._expecting:
            seats = [seat for seat in self._expected if not seat.is_closed]
        return list({seat.server for seat in seats if seat.is_awaited or seat.has_failed()})

    def signed_out(self) -> list[str]:
        with self._expecting:
            return [s.server for s in self._expected if not s.is_closed and s.is_signed_out()]

    def renew_expired(self) -> None:
        """Have each expired tool list fetched again. It waits, unless it is on an event loop."""
        with self._expecting:
            seats = [seat for seat in self._expected if not seat.is_closed]
        renewals = [renewal for seat in seats if (renewal := seat.renew())]
        if renewals and not is_on_a_loop():
            wait(renewals)

    def has_named(self, origin: Origin) -> bool:
        return (origin.server, 0) in self._offers.get(origin.name, ())

    def plan(self, listings: Listings, document: Callable[[BaseTool], Document]) -> Change:
        """Take out closed seats, replace the tools of these, and mark others that now clash."""
        listings = {seat: tools for seat, tools in listings.items() if not seat.is_closed}
        held = {seat: self._held_by(seat) for seat in dict.fromkeys([*self._seated, *listings])}
        numbers = self._numbers([seat for seat in held if not seat.is_closed])
        sources = {seat: {n: e.source for n, e in seat.entries.items()} for seat in numbers}
        for seat, tools in listings.items():
            ahead = _awaited(seat, listings)
            names = self._names(seat, numbers[seat], tools, held[seat], ahead)
            sources[seat] = {names[original]: tool for original, tool in tools.items()}
        entries = {}
        for seat, named in sources.items():
            ahead = _awaited(seat, listings)
            entries[seat] = {n: self._entry(seat, n, source, ahead) for n, source in named.items()}

        by_name = self._catalog.by_name
        added = [
            replace(document(entry.tool), rivals=entry.rivals)
            for seat, named in entries.items()
            for name, entry in named.items()
            if (name in held[seat] and entry is not seat.entries.get(name))
            or (name not in held[seat] and seat in listings)
        ]
        leaving = [
            n for seat, names in held.items() for n in names if n not in entries.get(seat, ())
        ]
        removed = dict.fromkeys(leaving + [each.name for each in added if each.name in by_name])

        def done() -> None:
            for seat in held:
                seat.entries, seat.number = entries.get(seat, {}), numbers.get(seat)
            self._seated = list(entries)

        return Change(added, [by_name[name] for name in removed], done)

    def name_personal(
        self, listings: Mapping[Seat, Collection[str]]
    ) -> dict[Seat, dict[str, Naming]]:
        """For one user's tools, by their original names. Every user gets the same."""
        self._personal = [s for s in dict.fromkeys([*self._personal, *listings]) if not s.is_closed]
        numbers = self._numbers([*self._seated, *listings])
        names = {
            seat: self._names(seat, numbers[seat], tools, set(), _awaited(seat, listings))
            for seat, tools in listings.items()
        }
        for seat in listings:
            seat.number = numbers[seat]
        return {
            seat: {own: self._naming(seat, name, _awaited(seat, ())) for own, name in named.items()}
            for seat, named in names.items()
        }

    def _held_by(self, seat: Seat) -> set[str]:
        """The names in the index that are this seat's to replace."""
        if seat.adopts:
            theirs = {n for other in self._seated if other is not seat for n in other.entries}
            return {each.name for each in self._catalog.by_server.get(seat.server, ())} - theirs
        current = ((name, self._catalog.by_name.get(name)) for name in seat.entries)
        return {name for name, each in current if each and each.tool is seat.entries[name].tool}

    def _numbers(self, seats: list[Seat]) -> dict[Seat, int]:
        used = {
            (seat.server, seat.number) for seat in (*seats, *self._personal) if not seat.is_closed
        }
        numbers = {}
        for seat in seats:
            free = (number for number in count() if (seat.server, number) not in used)
            numbers[seat] = next(free) if seat.number is None else seat.number
            used.add((seat.server, numbers[seat]))
        return numbers

    def _names(
        self, seat: Seat, number: int, originals: Iterable[str], held: set[str], ahead: list[str]
    ) -> dict[str, str]:
        def taken(name: str, original: str) -> bool:
            owner = (Origin(seat.server, original), number)
            document = self._catalog.by_name.get(name)
            is_foreign = document and (name not in held or document.origin != owner[0])
            return bool(is_foreign) or self._owners.get(name, owner) != owner

        names = seat.resolver.resolve_all(seat.server, originals, taken, ahead)
        for original, name in names.items():
            self._owners[name] = (Origin(seat.server, original), number)
            self._offers.setdefault(original, set()).add((seat.server, number))
        return names

    def _naming(self, seat: Seat, name: str, awaited: list[str]) -> Naming:
        origin = self._owners[name][0]
        rivals = seat.resolver.rivals(name, awaited)
        is_alias = name != seat.resolver.preferred(seat.server, origin.name)
        return Naming(name, is_alias or len(self._offers[origin.name]) > 1 or bool(rivals), rivals)

    def _entry(self, seat: Seat, name: str, source: BaseTool, awaited: list[str]) -> _Entry:
        origin, (_, marked, rivals) = self._owners[name][0], self._naming(seat, name, awaited)
        old = seat.entries.get(name)
        if old and old.source is source and (old.marked, old.rivals) == (marked, rivals):
            return old
        return _Entry(source, with_origin(source, name, origin, marked=marked), marked, rivals)


def _awaited(seat: Seat, listings: Collection[Seat]) -> list[str]:
    return [other.server for other in seat.ahead if other.is_awaited and other not in listings]
