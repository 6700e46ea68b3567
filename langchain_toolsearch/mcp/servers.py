"""`MCPServers`: many servers side by side, as one list of uniquely named tools."""

import asyncio
import logging
import os
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, ClassVar, Self

from langchain_core.tools import BaseTool, StructuredTool

from ..errors import ConfigError
from ..index.tool_index import ToolIndex, core_of
from ..tools.resolver import NameResolver
from .auth.credentials import CredentialsFunction, Headers, UserCredentials, asked_for
from .auth.oauth.stored_credentials import with_stored_tokens
from .auth.signing import with_credentials
from .callbacks import Callbacks, Interceptor
from .config import HTTP_TRANSPORTS, Connection, check_connection, read_config
from .elicitation.pausing import Pausing
from .index_sync import IndexSync
from .invoke import Send, call_tool
from .listing import ListedTool
from .loop import SessionLoop, UserLoop
from .supervisor import Server, Timeouts
from .tool import make_tool
from .users.pool import REFUSALS, ConnectionPool, PoolLimits, Publish
from .users.tools import OpenPool, UserFunction, UserTools

logger = logging.getLogger(__name__)


class BaseMCPServers:
    """Holds a session with each server, and keeps an index in step with their tools.

    Open it with `async with` or `with`. Either way its tools work from sync and async code.

    Args:
        connections: By server name, as `MultiServerMCPClient` takes them. Each may also have
            `include_tools`, `exclude_tools`, `start_timeout` and `call_timeout`.
        index: Gets the tools while the servers are open.
        resolver: Names the tools. The default is the index's resolver.
        callbacks: The adapters' `Callbacks`, or any object with the same attributes.
        tool_interceptors: As the adapters take them. They see each tool's original name.
        start_timeout: Seconds for a server to start.
        list_timeout: Seconds for it to list all its tools.
        call_timeout: Seconds for a call.
        refresh_interval: Seconds between listings, for servers that announce no changes.
        user: `user(runtime)` gives the id of a run's user, as whom HTTP servers are then listed
            and called. None means the shared connections.
        credentials: `credentials(user, server)` gives that user's headers, and may be async.
            None means the shared connection, and `{}` that the user has yet to sign in.
        max_connections: The size of the connection pool for users.
        idle_timeout: Seconds until an unused connection is closed, and its listing forgotten.
    """

    # `MCPServers` supplies these, since they need private parts of LangGraph and LangChain.
    _pausing: ClassVar[Pausing]
    _tool_class: ClassVar[type[StructuredTool]]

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
        user: UserFunction | None = None,
        credentials: CredentialsFunction | None = None,
        max_connections: int = 200,
        idle_timeout: float = 300,
    ) -> None:
        interval = 1 if refresh_interval is None else refresh_interval
        if min(start_timeout, list_timeout, call_timeout, idle_timeout, interval) <= 0:
            raise ValueError("Timeouts and refresh_interval are seconds, and must be above 0.")
        if max_connections < 1:
            raise ValueError("max_connections must be at least 1.")
        if (user or credentials) and not (
            callable(user) and callable(credentials) and index is not None
        ):
            raise ValueError(
                "For users' own servers, pass two functions, user= and credentials=, and index=."
            )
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
        core = core_of(ToolIndex(strategy="regex") if index is None else index)
        self._sync = IndexSync(core, resolver, self._shared_tool)
        self._users = UserTools(user, core, resolver, self._make_tool) if user else None
        self._credentials = credentials
        listing_age = min(idle_timeout, refresh_interval or idle_timeout)
        self._limits = PoolLimits(max_connections, idle_timeout, listing_age, start_timeout)
        self._names = dict.fromkeys(given)
        self._register_all()
        # A change replaces this dict, since other threads read it.
        self._servers: dict[str, Server] = {}
        self._leaving: set[asyncio.Task[None]] = set()
        self._loop: SessionLoop | None = None
        self._user_loop = UserLoop(None)
        self._closing: Future[None] | None = None
        self._started = False

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Read an editor's MCP file, and use the tokens that the `login` command has stored.

        A server whose entry cannot be used shows in `errors`.
        """
        return cls(with_stored_tokens(read_config(path)), **options)

    @property
    def tools(self) -> list[BaseTool]:
        """The tools that all users share. A failed server's tools stay, and return an error."""
        return self._sync.tools

    @property
    def errors(self) -> dict[str, Exception]:
        """The error of each failed server, by name. It is removed when a retry succeeds."""
        of_users = list(pool.connected.values()) if (pool := self._pool) else []
        errors = {s.name: s.error for s in of_users if s.error and s.error.status not in REFUSALS}
        errors |= {name: server.error for name, server in self._servers.items() if server.error}
        return {**self._refused, **errors}

    async def refresh(self) -> None:
        """List every server's tools now, and retry those that failed."""

        async def refresh_all() -> None:
            of_users = [pool.refresh()] if (pool := self._pool) else []
            await asyncio.gather(*(each.refresh() for each in self._servers.values()), *of_users)

        await self._open_loop().run(refresh_all())

    async def add(self, name: str, connection: Connection) -> None:
        """Start another server. If it fails, it shows in `errors` and is retried."""
        check_connection(name, connection)

        async def add() -> None:
            if name in self._connections:
                raise ValueError(f"There is a server named {name!r} already. Remove it first.")
            self._connections[name] = connection
            self._names.setdefault(name)
            was_refused = self._refused.pop(name, None)
            if users := self._users_of(name):
                if was_refused:
                    self._sync.registrations.close([name])
                users.registrations.add(name)
            else:
                await self._launch(name).settled()

        await self._open_loop().run(add())

    async def remove(self, name: str) -> None:
        """Stop a server and take its tools out. Their names are never given to other tools."""

        async def remove() -> None:
            self._names.pop(name, None)
            if self._refused.pop(name, None):
                self._sync.registrations.close([name])
                # Later servers' descriptions no longer have to allow for a clash with its names.
                await asyncio.to_thread(self._sync.withdraw)
                return
            if name not in self._connections:
                raise ValueError(f"There is no server {name!r}. There are: {[*self._connections]}.")
            users = self._users_of(name)
            del self._connections[name]
            await (users.retire([name]) if users else self._retire([name]))

        await self._open_loop().run(remove())

    async def disconnect(self, user: Hashable) -> None:
        """Close a user's connections and forget their listings, as when they sign out."""
        if pool := self._pool:
            await self._open_loop().run(pool.drop(lambda account: account.user == user))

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
        self._loop, self._user_loop, self._closing = SessionLoop(), UserLoop(user_loop), None
        return self._loop.submit(self._start())

    def _register_all(self) -> None:
        """Register even a server whose entry is refused, so that no later one takes its names."""
        for name in self._names:
            (self._users_of(name) or self._sync).registrations.add(name)

    async def _start(self) -> None:
        if self._users:
            pool = ConnectionPool(self._limits, self._credentials_of, self._launch_for_user)
            self._users.open = OpenPool(pool, self._open_loop(), self._user_loop)
        self._register_all()
        servers = [self._launch(name) for name in self._connections if not self._users_of(name)]
        await asyncio.gather(*(server.settled() for server in servers))
        # We publish after all have listed, so that names follow the configured order, not speed.
        published = None
        while published != (listings := [server.tools for server in servers]):
            await asyncio.to_thread(self._sync.publish, servers)
            published = listings
        self._started = True

    def _close(self) -> Future[None]:
        async def stop() -> None:
            self._started = False
            if (users := self._users) and (pool := self._pool):
                users.open = None
                await pool.close()
                await users.retire(users.servers)
            self._sync.registrations.close(self._refused)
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

    @property
    def _pool(self) -> ConnectionPool | None:
        return open_.pool if self._users and (open_ := self._users.open) else None

    def _users_of(self, name: str) -> UserTools | None:
        """Return `UserTools` if this server is reached as each user. Only HTTP servers can be."""
        connection = self._connections.get(name, {})
        return self._users if connection.get("transport") in HTTP_TRANSPORTS else None

    async def _credentials_of(self, user: Hashable, name: str) -> Headers | None:
        assert self._credentials
        return await asked_for(self._credentials, user, name, self._user_loop, self._timeouts.start)

    def _launch(self, name: str) -> Server:
        server = self._server(name, self._connections[name], self._publish)
        self._sync.attach(server, self._open_loop())
        self._servers = {**self._servers, name: server}
        return server

    def _launch_for_user(self, name: str, own: UserCredentials | None, publish: Publish) -> Server:
        shared = self._connections[name]
        return self._server(
            name, with_credentials(shared, own.headers, own) if own else shared, publish
        )

    def _server(self, name: str, connection: Connection, publish: Publish) -> Server:
        timeouts = replace(
            self._timeouts,
            start=connection.get("start_timeout") or self._timeouts.start,
            call=connection.get("call_timeout") or self._timeouts.call,
        )
        callbacks = Callbacks(self._callbacks, name, self._user_loop)
        return Server(name, connection, timeouts, callbacks, publish)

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

    def _shared_tool(self, listed: ListedTool, server: Server) -> BaseTool:
        loop = self._open_loop()
        return self._make_tool(
            listed, server.name, server.instructions, lambda call: loop.run(call_tool(server, call))
        )

    def _make_tool(
        self, listed: ListedTool, server: str, instructions: str | None, send: Send
    ) -> BaseTool:
        return make_tool(
            listed,
            server,
            instructions,
            send,
            self._user_loop,
            self._interceptors,
            self._pausing,
            self._tool_class,
        )

    def _open_loop(self) -> SessionLoop:
        if self._loop is None:
            raise RuntimeError("Open the servers first, with `async with` or `with`.")
        return self._loop
