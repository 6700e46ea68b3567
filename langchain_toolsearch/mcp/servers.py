"""`MCPServers`: many servers side by side, as one list of uniquely named tools."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, ClassVar, Never, Self, TypeVar

from langchain_core.tools import BaseTool, StructuredTool

from ..errors import ConfigError
from ..index.tool_index import ToolIndex, core_of
from ..search.option_names import refuse_unknown
from ..tools.resolver import NameResolver
from .auth.credentials import CredentialsFunction, Headers, UserCredentials, asked_for
from .auth.oauth.stored_credentials import with_stored_tokens
from .auth.signing import with_credentials
from .callbacks import Callbacks, Interceptor
from .config import Connection, check_connection
from .config.reloading import ServerFile
from .elicitation.pausing import Pausing
from .health import ServerStatus
from .index_sync import IndexSync
from .invoke import Send, call_tool, on_session, unavailable
from .listing import ListedTool
from .loop import SessionLoop, UserLoop
from .resources.access import ResourcesAndPrompts
from .roster import Roster
from .shared import SharedServers
from .supervisor import Publish, Server, Timeouts
from .tool import make_tool
from .transport.session import Session
from .users.accounts import Accounts
from .users.pool import PoolLimits
from .users.runs import UserFunction
from .users.tools import OpenAccounts, UserTools

_T = TypeVar("_T")


class BaseMCPServers(ResourcesAndPrompts):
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
        idle_timeout: Seconds without a run until a user's connections are closed.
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
        **unknown: Never,
    ) -> None:
        refuse_unknown("MCPServers", unknown)
        if not isinstance(connections := connections or {}, Mapping):
            raise TypeError(
                "Pass a dict of connections by name, such as client.connections of the adapters' "
                "client. For a file, use MCPServers.from_file."
            )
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
        self._timeouts = Timeouts(start_timeout, list_timeout, call_timeout, refresh_interval)
        self._callbacks = callbacks
        self._interceptors = list(tool_interceptors or ())
        core = core_of(ToolIndex(strategy="regex") if index is None else index)
        self._sync = IndexSync(core, resolver, self._shared_tool)
        self._users = UserTools(user, core, resolver, self._make_tool) if user else None
        self._credentials = credentials
        listing_age = min(idle_timeout, refresh_interval or idle_timeout)
        self._limits = PoolLimits(max_connections, idle_timeout, listing_age, start_timeout)
        self._shared = SharedServers(self._sync, self._launch)
        self._roster = Roster(self._shared, self._sync.registrations, self._users)
        for name, entry in connections.items():
            if not isinstance(entry, ConfigError):
                check_connection(name, entry)
        for name, entry in connections.items():
            self._roster.enter(name, entry)
        self._file: ServerFile | None = None
        self._loop: SessionLoop | None = None
        self._user_loop = UserLoop(None)
        self._closing: Future[None] | None = None
        self._reloading = asyncio.Lock()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Read an editor's MCP file, and use the tokens that the `login` command has stored.

        A server whose entry cannot be used shows in `errors`.
        """
        file = ServerFile(path)
        servers = cls(with_stored_tokens(file.entries), **options)
        servers._file = file
        return servers

    @property
    def tools(self) -> list[BaseTool]:
        """The tools that all users share. A failed server's tools stay, and return an error."""
        return self._sync.tools

    @property
    def errors(self) -> dict[str, Exception]:
        """The error of each failed server, by name. It is removed when a retry succeeds."""
        return {name: each.error for name, each in self._roster.health.copy().items() if each.error}

    def status(self) -> dict[str, ServerStatus]:
        """Return each server's state, tool count and last error, by name. It sends nothing."""
        return {name: each.status for name, each in self._roster.health.copy().items()}

    async def refresh(self) -> None:
        """List every server's tools now, and retry those that failed."""

        async def refresh_all() -> None:
            of_users = [self._users.refresh()] if self._users else []
            shared = self._shared.by_name.values()
            await asyncio.gather(*(each.refresh() for each in shared), *of_users)

        await self._open_loop().run(refresh_all())

    async def add(self, name: str, connection: Connection) -> None:
        """Start another server. If it fails, it shows in `errors` and is retried."""
        check_connection(name, connection)

        async def add() -> None:
            if name in self._roster.connections:
                raise ValueError(f"There is a server named {name!r} already. Remove it first.")
            await self._roster.add({name: connection})

        await self._open_loop().run(add())

    async def remove(self, name: str) -> None:
        """Stop a server and take its tools out. Their names are never given to other tools."""

        async def remove() -> None:
            self._roster.require(name)
            await self._roster.remove(name)

        await self._open_loop().run(remove())

    async def reload(self) -> None:
        """Read the file of `from_file` again, and start, stop or restart what it has changed.

        If the file or a changed entry is broken, this raises `ConfigError` and changes nothing.
        """
        if (file := self._file) is None:
            raise RuntimeError("Only servers that come from MCPServers.from_file can be reloaded.")

        async def reload() -> None:
            async with self._reloading:
                change = await asyncio.to_thread(file.read_change)
                changed = with_stored_tokens(change.changed)
                for name, connection in changed.items():
                    check_connection(name, connection)
                file.entries = change.entries
                await self._roster.change(changed, change.removed)

        # A caller that gives up, such as a client that hangs up, must not leave half a change.
        await asyncio.shield(self._open_loop().run(reload()))

    async def disconnect(self, user: Hashable) -> None:
        """Close a user's connections and forget their listings, as when they sign out."""
        if self._users and self._users.open:
            await self._open_loop().run(self._users.disconnect(user))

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

    async def _start(self) -> None:
        self._reloading = asyncio.Lock()
        if self._users:
            accounts = Accounts(self._limits, self._credentials_of, self._launch_for_user)
            self._users.open = OpenAccounts(accounts, self._open_loop(), self._user_loop)
        await self._roster.start(self._open_loop())

    def _close(self) -> Future[None]:
        if self._closing is None and self._open_loop().is_inherited:
            # The servers are the parent process's to close.
            self._closing = Future()
            self._closing.set_result(None)
        if self._closing is None:
            loop = self._open_loop()
            self._closing = loop.submit(self._roster.close())
            loop.stop()
        return self._closing

    async def _credentials_of(self, user: Hashable, name: str) -> Headers | None:
        assert self._credentials
        return await asked_for(self._credentials, user, name, self._user_loop, self._timeouts.start)

    def _server_names(self) -> Collection[str]:
        return [*self._roster.connections]

    async def _on_session(self, name: str, work: Callable[[Session, float], Awaitable[_T]]) -> _T:
        self._roster.require(name)
        if users := self._roster.users_of(name):
            return await users.on_session(name, work)
        loop = self._open_loop()
        if (server := self._shared.by_name.get(name)) is None:
            raise unavailable(name, self._roster.health[name].error)
        return await loop.run(on_session(server, work))

    def _launch(self, name: str, publish: Publish) -> Server:
        return self._server(name, self._roster.connections[name], publish)

    def _launch_for_user(self, name: str, own: UserCredentials | None, publish: Publish) -> Server:
        shared = self._roster.connections[name]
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
        return Server(name, connection, timeouts, callbacks, publish, self._roster.health[name])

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
