"""One server, kept connected and listed for as long as it is wanted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_mcp_adapters.callbacks import CallbackContext, Callbacks
from mcp import McpError, types
from tenacity import AsyncRetrying, wait_exponential, wait_random

from .config import Connection
from .listing import list_tools
from .loop import on_loop
from .redaction import Secrets
from .session import ServerError, Session, describe
from .transport import with_headers

logger = logging.getLogger(__name__)

_BACKOFF = wait_exponential(multiplier=0.25, max=30) + wait_random(0, 0.25)
# Between listings while notices keep coming. It doubles, so a storm costs a few listings.
_MIN_GAP = 0.05
_MAX_GAP = 2.0
_STREAMABLE = ("http", "streamable_http", "streamable-http")
_HTTP = ("sse", *_STREAMABLE)
# Streamable HTTP sends notices on another stream, so a result can overtake one.
_NOTICE_GRACE = 0.02


@dataclass(frozen=True)
class Options:
    callbacks: Callbacks
    start_timeout: float
    list_timeout: float
    call_timeout: float
    refresh_interval: float | None


class Server:
    """Its coroutines all run on the sessions' loop."""

    def __init__(
        self,
        name: str,
        connection: Connection,
        options: Options,
        publish: Callable[["Server"], Awaitable[None]],
        user_loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self.name = name
        self.connection = connection
        self.tools: dict[str, types.Tool] | None = None
        """The last listing. It stays while the server is down."""
        self.error: ServerError | None = None
        self._options = options
        self._publish = publish
        self._user_loop = user_loop
        self._secrets = Secrets(connection)
        self._session: Session | None = None
        self._own_sessions: set[Session] = set()
        self._left_out: dict[str, str] = {}
        self._closed = False
        # Listings asked for, and how many of those the last finished attempt covered.
        self._wanted = 1
        self._settled = 0
        self._progress = asyncio.Condition()
        self._notified = asyncio.Event()
        self._awaited = asyncio.Event()
        self._task = asyncio.create_task(self._supervise())

    async def refresh(self) -> None:
        """List now, connecting if need be, and wait for the outcome."""
        was_working = self.error is None
        self._want_listing()
        await self.settled()
        if was_working and self.error and self._session and self._session.ended.done():
            # That attempt only found that the connection had died.
            self._want_listing()
            await self.settled()

    async def settled(self) -> None:
        """Wait until an attempt has covered every listing asked for so far."""
        wanted = self._wanted
        async with self._progress:
            while self._settled < wanted and not self._closed:
                self._awaited.set()
                await self._progress.wait()

    async def call(
        self, tool: str, arguments: dict[str, Any], headers: dict[str, Any] | None
    ) -> types.CallToolResult:
        """Call a tool once. Any failure comes back as an error result that the model can read."""
        wanted = self._wanted
        if headers and self.connection["transport"] in _HTTP and not self._closed:
            result = await self._call_as(with_headers(self.connection, headers), tool, arguments)
        else:
            result = await self._call_on(self._session, self._secrets, tool, arguments)
        if self.connection["transport"] in _STREAMABLE and self._wanted == wanted:
            await asyncio.sleep(_NOTICE_GRACE)
        if self._wanted > wanted:
            # The call changed the list, and the model's next search should see that.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.settled(), self._options.list_timeout)
        return result

    async def close(self) -> None:
        self._closed = True
        self._task.cancel()
        await asyncio.wait([self._task])
        async with self._progress:
            self._progress.notify_all()
        sessions = [*self._own_sessions, *filter(None, [self._session])]
        await asyncio.gather(*(session.close() for session in sessions))

    async def _call_as(
        self, connection: Connection, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Headers are fixed when a session opens, so a caller's own need their own session."""
        secrets = Secrets(connection)
        session = self._open(connection, secrets)
        self._own_sessions.add(session)
        try:
            with suppress(ServerError):
                await session.started(self._options.start_timeout)
            return await self._call_on(session, secrets, tool, arguments)
        finally:
            self._own_sessions.discard(session)
            await session.close()

    async def _call_on(
        self, session: Session | None, secrets: Secrets, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        server = f"MCP server {self.name!r}"
        if session is None or not session.is_open:
            cause = session.ended.result() if session and session.ended.done() else self.error
            return error_result(f"{server} is not available ({cause}), so the call was not sent.")
        context = CallbackContext(server_name=self.name, tool_name=tool)
        progress = self._options.callbacks.to_mcp_format(context=context).progress_callback
        timeout = self._options.call_timeout
        unsure = "The call may or may not have taken effect, and was not sent again."
        try:
            result = await session.request(
                types.CallToolRequest(
                    params=types.CallToolRequestParams(name=tool, arguments=arguments)
                ),
                types.CallToolResult,
                timeout,
                progress_callback=progress and on_loop(self._user_loop, progress),
            )
        except TimeoutError:
            return error_result(f"{server} timed out after {timeout:g} s. {unsure}")
        except ServerError as error:
            return error_result(f"{server} was lost during the call ({error}). {unsure}")
        except McpError as error:
            return error_result(f"{server} refused the call: {secrets.hide(describe(error))}")
        except ValueError:
            return error_result(f"{server} did not give a valid tool result. {unsure}")
        if result.isError:
            for block in result.content:
                if isinstance(block, types.TextContent):
                    block.text = secrets.hide_in(block.text)
        return result

    def _open(self, connection: Connection, secrets: Secrets) -> Session:
        callbacks = self._options.callbacks.to_mcp_format(context=CallbackContext(self.name))
        options = dict(connection.get("session_kwargs") or {})
        for key in ("logging_callback", "elicitation_callback"):
            if callback := getattr(callbacks, key):
                options[key] = callback
        for key, value in options.items():
            if value and key.endswith(("_callback", "_handler")):
                options[key] = on_loop(self._user_loop, value)
        connection = {**connection, "session_kwargs": options}
        return Session(self.name, connection, secrets, self._want_listing)

    def _want_listing(self) -> None:
        self._wanted += 1
        self._notified.set()

    async def _supervise(self) -> None:
        retrying = AsyncRetrying(wait=_BACKOFF, sleep=self._pause)
        gap = _MIN_GAP
        while True:
            await retrying(self._attempt)
            await self._pause(gap)
            gap = min(gap * 2, _MAX_GAP) if self._notified.is_set() else _MIN_GAP
            await self._next_reason_to_list()

    async def _attempt(self) -> None:
        covered = self._wanted
        try:
            session = await self._connected()
            self._notified.clear()
            covered = self._wanted
            await self._list(session)
        except Exception as error:
            self._record(ServerError(self._secrets.hide(describe(error))))
            raise
        else:
            self._record(None)
        finally:
            async with self._progress:
                self._settled = covered
                self._awaited.clear()
                self._progress.notify_all()

    async def _connected(self) -> Session:
        if self._session and self._session.ended.done():
            if self.error is None:
                raise await self._session.failure()
            await self._session.close()
            self._session = None
        if self._session is None:
            self._session = self._open(self.connection, self._secrets)
            await self._session.started(self._options.start_timeout)
        return self._session

    async def _list(self, session: Session) -> None:
        listing = await list_tools(session, self._secrets, self._options.list_timeout)
        listing.warn(self.name, self._left_out)
        self._left_out = listing.left_out
        self.tools = listing.tools
        await self._publish(self)

    def _record(self, error: ServerError | None) -> None:
        if error and not self.error:
            logger.warning("MCP server %r failed, and will be retried: %s", self.name, error)
        elif self.error and not error:
            logger.info("MCP server %r is back.", self.name)
        self.error = error

    async def _pause(self, seconds: float) -> None:
        """Sleep, unless someone is waiting for the next listing."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._awaited.wait()

    async def _next_reason_to_list(self) -> None:
        notified = asyncio.ensure_future(self._notified.wait())
        reasons: list[asyncio.Future[Any]] = [notified]
        if self._session:
            reasons.append(self._session.ended)
        try:
            interval = self._options.refresh_interval
            await asyncio.wait(reasons, timeout=interval, return_when=asyncio.FIRST_COMPLETED)
        finally:
            notified.cancel()


def error_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], isError=True)
