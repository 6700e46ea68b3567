"""Keeping an index in step with what the servers list."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from langchain_core.tools import BaseTool

from ..index.server_names import Seat
from ..index.tool_index import ToolIndex
from ..tools.resolver import NameResolver
from .listing import ListedTool
from .loop import LoopThread
from .supervisor import Server


class _BuiltTool(NamedTuple):
    listed: ListedTool
    instructions: str | None
    tool: BaseTool


class IndexSync:
    """Puts the tools of shared servers in the index.

    `publish` and `withdraw` block, so they run in a thread. The other methods run on the sessions'
    event loop.
    """

    def __init__(
        self,
        index: ToolIndex,
        resolver: NameResolver | None,
        make: Callable[[ListedTool, Server], BaseTool],
    ) -> None:
        self._index = index
        self._resolver = resolver
        self._make = make
        # Replaced, never changed in place, since other threads read it.
        self._seats: dict[str, Seat] = {}
        self._made: dict[Server, tuple[Seat, dict[str, _BuiltTool]]] = {}

    @property
    def tools(self) -> list[BaseTool]:
        self._index.renew_expired()
        return [tool for seat in self._seats.values() for tool in seat.tools]

    def expect(self, name: str) -> None:
        """Reserve a server's place in the order in which tool names are handed out."""
        if name not in self._seats:
            ahead = [seat for seat in self._seats.values() if seat.is_awaited]
            self._seats = {**self._seats, name: self._index.new_seat(name, self._resolver, ahead)}

    def attach(self, server: Server, loop: LoopThread) -> None:
        """Let the index see whether this server is down, and accept its listings."""

        def renew() -> Future[None] | None:
            # Servers that are closing, or that belong to a parent process, keep the list they have.
            with suppress(ConnectionError, RuntimeError):
                return loop.submit(server.renew_listing()) if server.is_stale else None
            return None

        self.expect(server.name)
        seat = self._seats[server.name]
        seat.has_failed = lambda: server.is_down
        seat.is_signed_out = lambda: bool(server.error and server.error.needs_sign_in)
        seat.renew = renew
        self._made[server] = seat, {}

    def detach(self, server: Server) -> None:
        """Ignore this server's listings from now on, even one that is being embedded."""
        del self._made[server]
        self.give_up(server.name)

    def give_up(self, name: str) -> None:
        """Give up a server's place, so that searches no longer call it down."""
        self._seats[name].is_closed = True
        self._seats = {other: seat for other, seat in self._seats.items() if other != name}

    def publish(self, servers: Iterable[Server]) -> None:
        """Put these servers' lists in the index in one step, naming their tools in this order."""
        listings: dict[Seat, list[BaseTool]] = {}
        for server in servers:
            if (listing := server.tools) is None or not (attached := self._made.get(server)):
                continue
            seat, made = attached
            for name in made.keys() - listing.keys():
                del made[name]
            for name, listed in listing.items():
                if name not in made or made[name][:2] != (listed, server.instructions):
                    made[name] = _BuiltTool(listed, server.instructions, self._make(listed, server))
            listings[seat] = [made[name].tool for name in listing]
        self._index.set_seats(listings)

    def withdraw(self) -> None:
        """Take out the tools of detached servers."""
        self._index.set_seats({})
