"""The servers that all users share: starting them, stopping them, and publishing their tools."""

import asyncio
from collections.abc import Callable, Collection, Iterable

from ..waiting import at_most
from .index_sync import IndexSync
from .loop import SessionLoop
from .supervisor import Publish, Server

# Servers that are added together choose names in their order, unless one is this many seconds late.
_WAIT_FOR_EARLIER = 2.0


class SharedServers:
    """Holds one connection with each of these servers. It runs on the sessions' event loop."""

    def __init__(self, sync: IndexSync, launch: Callable[[str, Publish], Server]) -> None:
        self._sync, self._launch = sync, launch
        self.by_name: dict[str, Server] = {}
        self._starting_together: set[Server] = set()
        self._earlier: dict[Server, list[Server]] = {}
        self._leaving: set[asyncio.Task[None]] = set()

    async def start(self, names: Iterable[str], loop: SessionLoop) -> None:
        """Start the first servers, and index all of their tools in one change."""
        servers = self._launched(names, loop)
        self._starting_together = set(servers)
        await _all_settled(servers)
        # We publish after all have listed, so that names follow their order and not their speed.
        published = None
        while published != (listings := [server.tools for server in servers]):
            await asyncio.to_thread(self._sync.publish, servers)
            published = listings
        self._starting_together = set()

    async def add(self, names: Iterable[str], loop: SessionLoop) -> None:
        """Start more servers, and wait until each has its tools in the index or has failed."""
        servers = self._launched(names, loop)
        self._earlier |= {server: servers[:at] for at, server in enumerate(servers)}
        await _all_settled(servers)

    async def retire(self, names: Collection[str]) -> None:
        """Take these servers' tools out of the index, and close them."""
        closing = []
        for server in [self.by_name.pop(name) for name in names]:
            self._sync.detach(server)
            self._earlier.pop(server, None)
            closing.append(asyncio.create_task(server.close()))
            self._leaving.add(closing[-1])
            closing[-1].add_done_callback(self._leaving.discard)
        try:
            await asyncio.to_thread(self._sync.withdraw)
        finally:
            await asyncio.shield(asyncio.gather(*closing))

    async def close(self) -> None:
        await self.retire(list(self.by_name))
        await asyncio.gather(*self._leaving)

    def _launched(self, names: Iterable[str], loop: SessionLoop) -> list[Server]:
        servers = [self._launch(name, self._publish) for name in names]
        for server in servers:
            self._sync.attach(server, loop)
            self.by_name[server.name] = server
        return servers

    async def _publish(self, server: Server) -> None:
        await at_most(_WAIT_FOR_EARLIER, _all_settled(self._earlier.pop(server, ())))
        if server not in self._starting_together:
            await asyncio.to_thread(self._sync.publish, [server])


async def _all_settled(servers: Iterable[Server]) -> None:
    await asyncio.gather(*(server.settled() for server in servers))
