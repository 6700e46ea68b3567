"""Which servers there are, as entries are added, changed and removed."""

import asyncio
from collections.abc import Collection, Mapping

from ..errors import ConfigError
from .config import HTTP_TRANSPORTS, Connection
from .health import Health
from .loop import SessionLoop
from .registrations import Registrations
from .shared import SharedServers
from .users.tools import UserTools

# Before a reload stops a server, the calls that are under way get this many seconds to finish.
_RELOAD_GRACE = 10.0


class Roster:
    """Hands each entry to the shared servers or to the users' accounts.

    Its coroutines run on the sessions' event loop.
    """

    def __init__(
        self, shared: SharedServers, registrations: Registrations, users: UserTools | None
    ) -> None:
        self._shared, self._registrations, self._users = shared, registrations, users
        self._loop: SessionLoop | None = None
        self.connections: dict[str, Connection] = {}
        self.health: dict[str, Health] = {}
        """Has every server in its order, even one whose entry is refused."""

    def users_of(self, name: str) -> UserTools | None:
        """Return `UserTools` if this server is reached as each user. Only HTTP servers can be."""
        connection = self.connections.get(name, {})
        return self._users if connection.get("transport") in HTTP_TRANSPORTS else None

    def require(self, name: str) -> None:
        if name not in self.health:
            raise ValueError(f"There is no server {name!r}. There are: {[*self.health]}.")

    def enter(self, name: str, entry: Connection | ConfigError) -> None:
        """Record a server, in the place of a refused entry of that name if there is one."""
        if not isinstance(entry, ConfigError):
            self.connections[name] = entry
        if self.users_of(name):
            self._registrations.close([name])
        self._reset_health(name)
        if isinstance(entry, ConfigError):
            self.health[name].record_bad_entry(entry)
        self._register(name)

    async def start(self, loop: SessionLoop) -> None:
        self._loop = loop
        for name in self.health:
            self._register(name)
        await self._shared.start(self._not_per_user(self.connections), loop)

    async def add(self, connections: Mapping[str, Connection]) -> None:
        if (loop := self._loop) is None:
            raise ConnectionError("the MCP servers are closed")
        for name, connection in connections.items():
            self.enter(name, connection)
        await self._shared.add(self._not_per_user(connections), loop)

    async def remove(self, name: str) -> None:
        self.health.pop(name, None)
        await self._stop(name)

    async def change(self, changed: Mapping[str, Connection], removed: Collection[str]) -> None:
        """Apply a reload. Each server restarts at its own pace, so a slow one delays no other."""
        new = {name: each for name, each in changed.items() if name not in self.health}
        known = [name for name in (*removed, *changed) if name not in new]
        await asyncio.gather(self.add(new), *(self._replace(n, changed.get(n)) for n in known))

    async def close(self) -> None:
        self._loop = None
        if self._users:
            await self._users.close()
        self._registrations.close(self.health.keys() - self.connections.keys())
        await self._shared.close()
        for name in self.connections:
            self._reset_health(name)

    async def _replace(self, name: str, connection: Connection | None) -> None:
        """Stop a server once its calls have finished, and start it again if it has a connection."""
        users = self.users_of(name)
        running = users.connected(name) if users else filter(None, [self._shared.by_name.get(name)])
        await asyncio.gather(*(server.finish_calls(_RELOAD_GRACE) for server in running))
        if not connection:
            await self.remove(name)
            return
        if name in self.connections:
            self._reset_health(name)
            await self._stop(name)
        # The application may have added or removed a server of that name meanwhile.
        if name in self.health and name not in self.connections:
            await self.add({name: connection})

    async def _stop(self, name: str) -> None:
        users = self.users_of(name)
        self.connections.pop(name, None)
        if users:
            await users.retire([name])
        else:
            self._registrations.close([name])
            await self._shared.retire([name] if name in self._shared.by_name else [])

    def _register(self, name: str) -> None:
        """Register even a server whose entry is refused, so that no later one takes its names."""
        users = self.users_of(name)
        (users.registrations if users else self._registrations).add(name)

    def _reset_health(self, name: str) -> None:
        self.health[name] = Health(name, per_user=bool(self.users_of(name)))

    def _not_per_user(self, names: Collection[str]) -> list[str]:
        return [name for name in names if not self.users_of(name)]
