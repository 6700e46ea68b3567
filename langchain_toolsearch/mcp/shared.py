"""The servers that all users share: starting them, stopping them, and publishing their tools."""

import asyncio
from collections.abc import Callable, Collection, Iterable

from .index_sync import IndexSync
from .loop import SessionLoop
from .supervisor import Publish, Server


class SharedServers:
    """Holds one connection with each of these servers. It runs on the sessions' event loop."""

    def __init__(self, sync: IndexSync, launch: Callable[[str, Publish], Server]) -> None:
        self._sync, self._launch = sync, launch
        self.by_name: dict[str, Server] = {}
        self._published: set[Server] = set()
        self._leaving: set[asyncio.Task[None]] = set()

    async def start(self, names: Iterable[str], loop: SessionLoop) -> None:
        """Start servers, and wait until each has listed its tools or has failed."""
        servers = [self._launch(name, self._publish) for name in names]
        for server in servers:
            self._sync.attach(server, loop)
            self.by_name[server.name] = server
        try:
            await asyncio.gather(*(server.settled() for server in servers))
            # We publish after all have listed, so that names follow their order, not their speed.
            published = None
            while published != (listings := [server.tools for server in servers]):
                await asyncio.to_thread(self._sync.publish, servers)
                published = listings
        finally:
            self._published.update(server for server in servers if not server.is_closed)

    async def retire(self, names: Collection[str]) -> None:
        """Take these servers' tools out of the index, and close them."""
        closing = []
        for server in [self.by_name.pop(name) for name in names]:
            self._sync.detach(server)
            self._published.discard(server)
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

    async def _publish(self, server: Server) -> None:
        if server in self._published:
            await asyncio.to_thread(self._sync.publish, [server])
