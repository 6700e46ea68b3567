"""Keeping an index in step with what the servers list."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from langchain_core.tools import BaseTool

from ..index.core import IndexCore
from ..index.server_names import Registration
from ..tools.resolver import NameResolver
from .listing import ListedTool
from .loop import SessionLoop
from .registrations import Registrations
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
        index: IndexCore,
        resolver: NameResolver | None,
        make: Callable[[ListedTool, Server], BaseTool],
    ) -> None:
        self._index = index
        self._make = make
        self.registrations = Registrations(index, resolver, is_personal=False)
        self._made: dict[Server, tuple[Registration, dict[str, _BuiltTool]]] = {}

    @property
    def tools(self) -> list[BaseTool]:
        self._index.renew_expired()
        sources = self.registrations.by_name.values()
        return [copy.tool for source in sources for copy in source.copies.values()]

    def attach(self, server: Server, loop: SessionLoop) -> None:
        """Let the index see whether this server is down, and accept its listings."""

        def renew() -> Future[None] | None:
            # Servers that are closing, or that belong to a parent process, keep the list they have.
            with suppress(ConnectionError, RuntimeError):
                return loop.submit(server.renew_listing()) if server.is_stale else None
            return None

        source = self.registrations.add(server.name)
        source.has_failed = lambda: server.is_down
        source.is_signed_out = lambda: bool(server.error and server.error.needs_sign_in)
        source.renew = renew
        self._made[server] = source, {}

    def detach(self, server: Server) -> None:
        """Ignore this server's listings from now on, even one that is being embedded."""
        del self._made[server]
        self.registrations.close([server.name])

    def publish(self, servers: Iterable[Server]) -> None:
        """Put these servers' lists in the index in one step, naming their tools in this order."""
        listings: dict[Registration, list[BaseTool]] = {}
        for server in servers:
            if (listing := server.tools) is None or not (attached := self._made.get(server)):
                continue
            source, made = attached
            for name in made.keys() - listing.keys():
                del made[name]
            for name, listed in listing.items():
                if name not in made or made[name][:2] != (listed, server.instructions):
                    made[name] = _BuiltTool(listed, server.instructions, self._make(listed, server))
            listings[source] = [made[name].tool for name in listing]
        self._index.set_listings(listings)

    def withdraw(self) -> None:
        """Remove the tools of detached servers from the index."""
        self._index.set_listings({})
