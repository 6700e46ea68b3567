"""`MCPServers`: many servers side by side, as one list of uniquely named tools."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Self

from langchain_core.tools import BaseTool

from ..errors import ConfigError
from ..index.tool_index import ToolIndex
from ..tools.resolver import NameResolver
from .config import Connection, check_connection, read_config
from .hooks import Callbacks, Interceptor
from .index_sync import IndexSync
from .listing import Listed
from .loop import LoopThread, UserLoop
from .supervisor import Server, Timeouts
from .tools import make_tool

logger = logging.getLogger(__name__)


class MCPServers:
    """Holds a session with each server, and keeps an index in step with their tools.

    Open it with `async with` or `with`. Either way its tools work from sync and async code.

    Args:
        connections: By server name, as `MultiServerMCPClient` takes them. Each may also have
            `include_tools`, `exclude_tools`, `start_timeout` and `call_timeout`.
        index: Gets the tools while the servers are open.
        resolver: Names the tools. The default is the index's.
        callbacks: The adapters' `Callbacks`, or any object with the same attributes.
        tool_interceptors: As the adapters take them. They see each tool's original name.
        start_timeout: Seconds for a server to start.
        list_timeout: Seconds for it to list all its tools.
        call_timeout: Seconds for a call.
        refresh_interval: Seconds between listings, for servers that announce no changes.
    """

    def __init__(
        self,
        connections: Mapping[str, Connection | ConfigError] | None = None,
        *,
        index: ToolIndex | None = None,
        resolver: NameResolver | None = None,
        callbacks: Any = None,
        tool_interceptors: Sequence[Interceptor] | None = None,
        start_timeout: float = 30,
        list_timeout: float = 30,
        call_timeout: float = 120,
        refresh_interval: float | None = None,
    ) -> None:
        interval = 1 if refresh_interval is None else refresh_interval
        if min(start_timeout, list_timeout, call_timeout, interval) <= 0:
            raise ValueError("Timeouts and refresh_interval are seconds, and must be above 0.")
        given = dict(connections or {})
        self._refused = {n: each for n, each in given.items() if isinstance(each, ConfigError)}
        self._connections = {
            n: each for n, each in given.items() if not isinstance(each, Exception)
        }
        for name, connection in self._connections.items():
            check_connection(name, connection)
        for name, error in self._refused.items():
            logger.warning("MCP server %r is not started: %s", name, error)
        self._timeouts = Timeouts(start_timeout, list_timeout, call_timeout, refresh_interval)
        self._callbacks = callbacks
        self._interceptors = list(tool_interceptors or ())
        self._sync = IndexSync(index, resolver, self._make_tool)
        # One whose entry is refused keeps its place, so that no later server passes for it.
        for name in given:
            self._sync.expect(name)
        # Replaced, never changed in place, since other threads read it.
        self._servers: dict[str, Server] = {}
        self._leaving: set[asyncio.Task[None]] = set()
        self._loop: LoopThread | None = None
        self._user_loop = UserLoop(None)
        self._closing: Future[None] | None = None
        self._started = False

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Read an editor's MCP file. A server whose entry cannot be used shows in `errors`."""
        return cls(read_config(path), **options)

    @property
    def tools(self) -> list[BaseTool]:
        """Every server's tools. Those of a server that is down stay, and report that if called."""
        return self._sync.tools

    @property
    def errors(self) -> dict[str, Exception]:
        """Why each failed server is not working, until a retry succeeds."""
        errors = {name: server.error for name, server in self._servers.items()}
        return {**self._refused, **{name: error for name, error in errors.items() if error}}

    async def refresh(self) -> None:
        """List every server's tools now, and retry those that failed."""

        async def refresh_all() -> None:
            await asyncio.gather(*(server.refresh() for server in self._servers.values()))

        await self._open_loop().run(refresh_all())

    async def add(self, name: str, connection: Connection) -> None:
        """Start another server. If it fails, it shows in `errors` and is retried."""
        check_connection(name, connection)

        async def add() -> None:
            if name in self._servers:
                raise ValueError(f"There is a server named {name!r} already. Remove it first.")
            self._connections[name] = connection
            self._refused.pop(name, None)
            await self._launch(name).settled()

        await self._open_loop().run(add())

    async def remove(self, name: str) -> None:
        """Stop a server and take its tools out. Their names are never given to other tools."""

        async def remove() -> None:
            if self._refused.pop(name, None):
                return
            if name not in self._servers:
                raise ValueError(f"There is no server {name!r}. There are: {list(self._servers)}.")
            del self._connections[name]
            await self._retire([name])

        await self._open_loop().run(remove())

    async def __aenter__(self) -> Self:
        starting = self._open(asyncio.get_running_loop())
        try:
            await asyncio.wrap_future(starting)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.shield(asyncio.wrap_future(self._close()))

    def __enter__(self) -> Self:
        starting = self._open(None)
        try:
            starting.result()
        except BaseException:
            starting.cancel()
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._close().result()

    def _open(self, user_loop: asyncio.AbstractEventLoop | None) -> Future[None]:
        if self._loop and not (self._closing and self._closing.done()):
            raise RuntimeError("These MCPServers are open already.")
        self._loop, self._user_loop, self._closing = LoopThread(), UserLoop(user_loop), None
        return self._loop.submit(self._start())

    async def _start(self) -> None:
        servers = [self._launch(name) for name in self._connections]
        await asyncio.gather(*(server.settled() for server in servers))
        # Only now, so that names go by the order of the connections and not by who was quickest.
        published = None
        while published != (listings := [server.tools for server in servers]):
            await asyncio.to_thread(self._sync.publish, servers)
            published = listings
        self._started = True

    def _close(self) -> Future[None]:
        async def stop() -> None:
            self._started = False
            await self._retire(list(self._servers))
            await asyncio.gather(*self._leaving)

        if self._closing is None and self._open_loop().is_inherited:
            # The servers are the parent process's to close.
            self._closing = Future()
            self._closing.set_result(None)
        if self._closing is None:
            loop = self._open_loop()
            self._closing = loop.submit(stop())
            loop.stop()
        return self._closing

    def _launch(self, name: str) -> Server:
        connection = self._connections[name]
        timeouts = replace(
            self._timeouts,
            start=connection.get("start_timeout") or self._timeouts.start,
            call=connection.get("call_timeout") or self._timeouts.call,
        )
        callbacks = Callbacks(self._callbacks, name, self._user_loop)
        server = Server(name, connection, timeouts, callbacks, self._publish)
        self._sync.attach(server)
        self._servers = {**self._servers, name: server}
        return server

    async def _retire(self, names: list[str]) -> None:
        closing = []
        for name in names:
            self._sync.detach(self._servers[name])
            closing.append(asyncio.create_task(self._servers[name].close()))
            self._leaving.add(closing[-1])
            closing[-1].add_done_callback(self._leaving.discard)
        self._servers = {name: each for name, each in self._servers.items() if name not in names}
        try:
            await asyncio.to_thread(self._sync.withdraw)
        finally:
            await asyncio.shield(asyncio.gather(*closing))

    async def _publish(self, server: Server) -> None:
        if self._started:
            await asyncio.to_thread(self._sync.publish, [server])

    def _make_tool(self, listed: Listed, server: Server) -> BaseTool:
        return make_tool(listed, server, self._open_loop(), self._user_loop, self._interceptors)

    def _open_loop(self) -> LoopThread:
        if self._loop is None:
            raise RuntimeError("Open the servers first, with `async with` or `with`.")
        return self._loop
