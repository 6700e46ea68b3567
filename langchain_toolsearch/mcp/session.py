"""One life of one connection. A request on it ends in an answer or an error, and never hangs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import httpx
from mcp import ClientSession, McpError, types
from pydantic import BaseModel

from ..text import printable
from .config import Connection
from .redaction import Secrets
from .transport import connect

stderr_logger = logging.getLogger("langchain_toolsearch.mcp.stderr")

# The SDK tells nobody when a connection dies, so it is pinged: often where that is free or a
# call is waiting, and otherwise seldom.
_QUICK_PING = 0.5
_IDLE_PING = 5.0
_PING_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 8.0
_STDERR_GRACE = 0.05
_CLOSED = ("Connection closed", "Session terminated")

_T = TypeVar("_T", bound=BaseModel)


class ServerError(ConnectionError):
    """Why a server is not working. The message is free of secrets."""


class Session:
    """Opens and closes in a task of its own, as the SDK's cancel scopes require."""

    def __init__(
        self,
        name: str,
        connection: Connection,
        secrets: Secrets,
        on_list_changed: Callable[[], None],
    ) -> None:
        self._name = name
        self._secrets = secrets
        self._on_list_changed = on_list_changed
        options = connection.get("session_kwargs") or {}
        self._user_handler = options.get("message_handler")
        options = {**options, "message_handler": self._on_message}
        self._connection = {**connection, "session_kwargs": options}
        self._last_stderr = ""
        self._in_flight = 0
        loop = asyncio.get_running_loop()
        self._client: asyncio.Future[ClientSession] = loop.create_future()
        self.ended: asyncio.Future[str] = loop.create_future()
        """Gets the cause when the connection is lost or closed."""
        self._task = asyncio.create_task(self._live())

    @property
    def is_open(self) -> bool:
        return self._client.done() and not self.ended.done()

    async def started(self, timeout: float) -> None:
        either: list[asyncio.Future[Any]] = [self._client, self.ended]
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            self.end(f"start timed out after {timeout:g} s")
            raise await self.failure()

    async def request(
        self, request: Any, result: type[_T], timeout: float | None, **options: Any
    ) -> _T:
        """Send a request once. Raises `ServerError`, `McpError` or `TimeoutError`."""
        if self.ended.done():
            raise await self.failure()
        client = self._client.result()
        self._in_flight += 1
        try:
            return await self._unless_ended(
                client.send_request(types.ClientRequest(request), result, **options), timeout
            )
        finally:
            self._in_flight -= 1

    async def failure(self) -> ServerError:
        # A dying child's last words come through another pipe, a moment later.
        await asyncio.sleep(_STDERR_GRACE)
        said = f" (its last output: {self._last_stderr[:300]})" if self._last_stderr else ""
        return ServerError(f"{self.ended.result()}{said}")

    def end(self, cause: str) -> None:
        if not self.ended.done():
            self.ended.set_result(self._secrets.hide(cause))

    async def close(self) -> None:
        self.end("the connection was closed")
        _, running = await asyncio.wait([self._task], timeout=_CLOSE_TIMEOUT)
        for task in running:
            task.cancel()

    async def _live(self) -> None:
        try:
            async with connect(self._connection, self._on_stderr) as client:
                try:
                    await self._unless_ended(client.initialize(), None)
                    self._client.set_result(client)
                    await self._watch(client)
                except Exception as error:
                    self.end(describe(error))
        except Exception as error:
            self.end(describe(error))
        finally:
            self.end("the connection was closed")

    async def _watch(self, client: ClientSession) -> None:
        answers_pings, idle = False, 0.0
        while not (await asyncio.wait([self.ended], timeout=_QUICK_PING))[0]:
            idle += _QUICK_PING
            if idle < _IDLE_PING and not self._in_flight and "url" in self._connection:
                continue
            idle = 0.0
            try:
                await self._unless_ended(client.send_ping(), _PING_TIMEOUT)
            except McpError:
                answers_pings = True
            except TimeoutError:
                # A server with one thread is silent while it works on a call.
                if answers_pings and not self._in_flight:
                    self.end(f"it has not answered a ping for {_PING_TIMEOUT:g} s")
            else:
                answers_pings = True

    async def _unless_ended(self, work: Awaitable[_T], timeout: float | None) -> _T:
        task = asyncio.ensure_future(work)
        either: list[asyncio.Future[Any]] = [task, self.ended]
        try:
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        except McpError as error:
            if error.error.message not in _CLOSED:
                raise
            self.end(describe(error))
        except (anyio.ClosedResourceError, anyio.BrokenResourceError) as error:
            self.end(describe(error))
        finally:
            task.cancel()
        if self.ended.done():
            raise await self.failure()
        raise TimeoutError

    async def _on_message(self, message: object) -> None:
        if isinstance(getattr(message, "root", None), types.ToolListChangedNotification):
            self._on_list_changed()
        elif isinstance(message, Exception) and "recursion limit" in str(message):
            # The SDK drops such an answer, and its request would wait for the timeout.
            self.end("it sent a message that is nested too deeply to read")
        if self._user_handler:
            await self._user_handler(message)

    def _on_stderr(self, line: str) -> None:
        self._last_stderr = printable(self._secrets.hide(line))
        stderr_logger.info("%s: %s", self._name, self._last_stderr)


def describe(error: BaseException) -> str:
    """One line on an error, some of which have no message of their own."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
        return "Connection closed"
    if isinstance(error, httpx.HTTPStatusError):
        return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, McpError | ServerError):
        return printable(str(error))
    return printable(f"{type(error).__name__}: {error}".removesuffix(": "))
