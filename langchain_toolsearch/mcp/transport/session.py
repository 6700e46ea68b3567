"""One session with a server. Each request ends in an answer or an error, and never hangs."""

import asyncio
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from ...text import printable
from ...waiting import at_most
from .. import sdk
from ..auth.redaction import Secrets
from ..config import Connection
from ..config.restrictions import allows_reader, reader_name
from ..elicitation.attribution import Caller, ServerCall
from ..elicitation.interrupts import InputRequired
from ..faults import Fault, Refusal, SessionExpired, innermost
from . import resource_reader, stdio
from .elicitation_handler import ElicitationHandler
from .http import HttpGuard
from .reconnect import ReconnectPace
from .resource_lists import UnknownMethod
from .timeouts import TIMEOUTS_BEFORE_RESTART, Deadline
from .tracing import peer_of
from .wire import EXCHANGE, Exchange, Wire

logger = logging.getLogger(__name__)
stderr_logger = logging.getLogger("langchain_toolsearch.mcp.stderr")

_CLOSE_TIMEOUT = 8.0
# An answer that came just before the session ended gets this long to pass through the SDK's client.
_HANDOVER = 2.0
_SHORTEST_WAIT = 0.05
_STDERR_GRACE = 0.05
_SUBSCRIBE_TIMEOUT = 5.0
_METHOD_NOT_FOUND = -32601

_T = TypeVar("_T")


class Session:
    """A session, which opens and closes in its own task as the SDKs' cancel scopes require.

    It sends no pings. A dead connection shows in its transport, its process or a real request.
    """

    def __init__(
        self,
        name: str,
        connection: Connection,
        secrets: Secrets,
        on_list_changed: Callable[[], None],
        *,
        probe: bool = True,
    ) -> None:
        self.name, self._connection, self.secrets = name, connection, secrets
        self._on_list_changed = on_list_changed
        self._is_one_stream = connection["transport"] in ("stdio", "sse", "websocket")
        self._options = connection.get("session_kwargs") or {}
        ask_person = self._options.get("elicitation_callback")
        peer = peer_of(name, connection, secrets)
        self.wire = Wire(secrets, on_list_changed, takes_requests=bool(ask_person), peer=peer)
        self._elicitations = ElicitationHandler(
            name, self.wire, ask_person, is_one_stream=self._is_one_stream
        )
        self._web: HttpGuard | None = None
        self._last_stderr = ""
        self._requests: dict[asyncio.Task[Any], Exchange] = {}
        self._background: set[asyncio.Task[Any]] = set()
        self.was_called = False
        """True once one of the server's own tools has been called. The reader does not count."""
        self.has_listed_tools = False
        self.has_given_links = False
        """True once a result has linked to a resource that only this server can give."""
        self.born = time.monotonic()
        loop = asyncio.get_running_loop()
        self.ready: asyncio.Future[sdk.MCPClient] = loop.create_future()
        self.retired: asyncio.Future[Fault] = loop.create_future()
        """Gets the cause when the session stops taking requests. Running ones may still finish."""
        self._ended: asyncio.Future[None] = loop.create_future()
        self._task = asyncio.create_task(self._run(probe))

    @property
    def is_open(self) -> bool:
        return self.ready.done() and not self.retired.done()

    @property
    def has_expired(self) -> bool:
        return self.retired.done() and isinstance(self.retired.result(), SessionExpired)

    @property
    def is_modern(self) -> bool:
        """True if the session speaks protocol 2026-07-28."""
        return self.ready.result().is_modern

    @property
    def is_stateful(self) -> bool:
        """True if the server can tie state to this session, by its id or by its one stream."""
        return self._is_one_stream or bool(self._web and self._web.has_session_id)

    @property
    def has_resources(self) -> bool:
        """True if the server declares that capability. It may still hold no resource."""
        return self.ready.result().has_resources

    @property
    def mirrors_arguments(self) -> bool:
        """True if the arguments that a schema marks with `x-mcp-header` go in HTTP headers too."""
        return self.is_modern and not self._is_one_stream

    async def started(self, timeout: float) -> bool:
        """Wait for the handshake. Returns False if it is not over, and raises if it failed."""
        either: list[asyncio.Future[Any]] = [self.ready, self.retired]
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if self.retired.done():
            raise await self.failure()
        return self.ready.done()

    async def list_page(self, cursor: str | None) -> Any:
        """Return one page of the tool list, in the server's own JSON."""
        exchange = Exchange()
        await self._request(lambda client: client.list_page(cursor), exchange)
        self.has_listed_tools = True
        return exchange.result

    async def ask(
        self,
        method: str,
        parameters: dict[str, Any],
        timeout: float = math.inf,
        caller: Caller | None = None,
    ) -> Any:
        """Send a request about resources or prompts, and return the server's own JSON.

        `caller` gets the request's elicitations. Raises `Fault`, `Refusal` or `TimeoutError`.
        """
        async with self._calling(caller, timeout) if caller else nullcontext():
            exchange = Exchange(Deadline(timeout), caller=caller)
            return await self._ask(exchange, (), method, parameters)

    async def call(
        self, call: ServerCall, schema: dict[str, Any], progress: Any, timeout: float
    ) -> Any:
        """Call a tool whose input schema is `schema`, and return its result or its `InputRequired`.

        The tool may be the reader that we add for the server's resources.
        Raises `Fault`, `Refusal`, `TimeoutError`, or `ValueError` for a malformed result.
        """
        is_reader = call.tool == reader_name(self.name)
        self.was_called |= not is_reader
        async with self._calling(call.caller, timeout):
            exchange, sent_at = Exchange(Deadline(timeout), caller=call.caller), time.monotonic()
            try:
                if is_reader:
                    ask = partial(self._ask, exchange, call.answers or ())
                    return await resource_reader.serve(ask, call.arguments)
                return await self._call_tool(exchange, call, schema, progress)
            except Refusal:
                if not exchange.is_paused:
                    raise
                return InputRequired.of(exchange.result)
            except TimeoutError:
                self._end_if_silent(sent_at)
                raise

    async def failure(self, *, maybe_run: bool = False) -> Fault:
        """Return the reason why the session ended, with a subprocess's last line of stderr."""
        # A subprocess's last stderr output comes through another pipe, a moment after its exit.
        await asyncio.sleep(_STDERR_GRACE)
        said = f" (its last output: {self._last_stderr[:300]})" if self._last_stderr else ""
        cause = self.retired.result()
        # It is a plain `Fault`, since `SessionExpired` would promise that nothing ran.
        return replace(Fault(**vars(cause)), cause=f"{cause.cause}{said}", maybe_run=maybe_run)

    def report_list_change(self) -> None:
        """Have the server's tools listed again."""
        self._on_list_changed()

    def retire(self, cause: Fault) -> None:
        """Take no more requests. Those under way may still finish."""
        if not self.retired.done():
            self.retired.set_result(cause)

    def end(self, cause: str | Fault) -> None:
        """Take no more requests, and fail those under way."""
        self.retire(Fault(cause) if isinstance(cause, str) else cause)
        if not self._ended.done():
            self._ended.set_result(None)

    async def idle(self) -> None:
        """Wait until no request is under way."""
        while self._requests:
            await asyncio.wait(self._requests)

    async def close(self, *, when_idle: bool = False) -> None:
        if when_idle:
            await self.idle()
        self.end("the connection was closed")
        _, running = await asyncio.wait([self._task], timeout=_CLOSE_TIMEOUT)
        for task in running:
            task.cancel()

    async def _call_tool(
        self, exchange: Exchange, call: ServerCall, schema: dict[str, Any], progress: Any
    ) -> Any:
        def send(client: sdk.MCPClient) -> Awaitable[Any]:
            return client.call(call.tool, call.arguments, progress, *call.answers or ())

        if self.mirrors_arguments:
            exchange.headers = sdk.argument_headers(schema, call.arguments)
        try:
            result = await self._request(send, exchange)
        except ValidationError:
            if exchange.result is None:
                raise
            result = sdk.lenient_result(exchange.result)
        has_links = self.has_resources and resource_reader.has_links(exchange.result)
        if not (has_links and allows_reader(self.name, self._connection)):
            return result
        if not self.has_given_links:
            self.has_given_links = True
            self.report_list_change()
        return resource_reader.with_way_to_follow(result, reader_name(self.name))

    async def _ask(
        self, exchange: Exchange, answers: Sequence[Any], method: str, parameters: dict[str, Any]
    ) -> Any:
        exchange.result = None
        try:
            await self._request(lambda client: client.ask(method, parameters, *answers), exchange)
        except ValidationError:
            # The SDK rejects a whole result for one flaw, so we read the JSON that `Wire` kept.
            if exchange.result is None:
                raise
        return exchange.result

    def _calling(self, caller: Caller, timeout: float) -> AbstractAsyncContextManager[None]:
        in_turn = self.wire.takes_requests and self._is_one_stream and not self.is_modern
        return self.wire.callers.calling(caller, timeout, in_turn=in_turn)

    def _end_if_silent(self, sent_at: float) -> None:
        """Count a timeout, and end a subprocess that has stopped answering, so it is restarted."""
        if self._connection["transport"] == "stdio" and not self._elicitations.pending:
            self.wire.silence.timed_out(sent_at)
            if self.wire.silence.is_too_long:
                self.end(
                    f"it stopped answering: {TIMEOUTS_BEFORE_RESTART} calls in a row timed out"
                )
                # The call then waits for that listing, by which time the failure is in `errors`.
                self._on_list_changed()

    async def _request(
        self, send: Callable[[sdk.MCPClient], Awaitable[_T]], exchange: Exchange
    ) -> _T:
        if self.retired.done():
            raise await self.failure()
        client = self.ready.result()

        async def ask() -> _T:
            EXCHANGE.set(exchange)
            return await send(client)

        task = asyncio.create_task(ask())
        self._requests[task] = exchange
        try:
            either: list[asyncio.Future[Any]] = [task, self._ended]
            while not (task.done() or self._ended.done()):
                if (left := exchange.deadline.seconds_left) <= 0:
                    break
                timeout = max(left, _SHORTEST_WAIT) if left < math.inf else None
                await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not task.done() and self._is_answered(exchange):
                await asyncio.wait([task], timeout=_HANDOVER)
        finally:
            del self._requests[task]
            is_unanswered = (
                self.wire.waiting.pop(exchange.id, None) if exchange.id is not None else None
            )
            if task.cancel() and is_unanswered and exchange.id is not None:
                self._in_background(client.cancelled(exchange.id))
        error = task.exception() if task.done() and not task.cancelled() else TimeoutError()
        if error is None:
            return task.result()
        if exchange.fault:
            raise exchange.fault
        if self._ended.done() and (is_unanswered or exchange.id is None or not task.done()):
            raise await self.failure(maybe_run=exchange.id is not None)
        if isinstance(error, sdk.ProtocolError):
            raise _refusal(error)
        raise error

    def _is_answered(self, exchange: Exchange) -> bool:
        return exchange.id is not None and exchange.id not in self.wire.waiting

    async def _run(self, probe: bool) -> None:
        try:
            async with self._transport():
                talking = asyncio.create_task(self._run_client(probe))
                try:
                    await asyncio.wait([self._ended])
                    if answered := [t for t, e in self._requests.items() if self._is_answered(e)]:
                        await asyncio.wait(answered, timeout=_HANDOVER)
                    # A server that is told of its cancelled calls can stop them cleanly.
                    if self._background:
                        await asyncio.wait(self._background, timeout=0.5)
                finally:
                    talking.cancel()
                    await asyncio.wait([talking])
        except Exception as error:
            self.end(self._fault_of(error))
        finally:
            self.end("the connection was closed")

    async def _run_client(self, probe: bool) -> None:
        options = {**self._options, "elicitation_callback": self._elicitations.on_elicitation}
        try:
            async with sdk.MCPClient.open(
                (self.wire.incoming, self.wire), options, probe=probe
            ) as it:
                if it.has_notices:
                    await self._follow_notices(it)
                self.ready.set_result(it)
                await asyncio.Event().wait()
        except Exception as error:
            self.end(self._fault_of(error))

    async def _follow_notices(self, client: sdk.MCPClient) -> None:
        """Subscribe to list changes. It returns once subscribed, so that none is missed."""
        subscribed = asyncio.Event()

        async def follow() -> None:
            pace = ReconnectPace()
            while True:
                await pace.wait()
                with suppress(Exception):
                    async with client.notices() as notices:
                        if subscribed.is_set():
                            self._on_list_changed()
                        subscribed.set()
                        # `Wire` has already reported each notification.
                        async for _ in notices:
                            pass
                subscribed.set()
                await asyncio.sleep(1)

        task = asyncio.create_task(follow())
        self._ended.add_done_callback(lambda _: task.cancel())
        await at_most(_SUBSCRIBE_TIMEOUT, subscribed.wait())

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[None]:
        if self._connection["transport"] == "stdio":
            async with stdio.running(self._connection, self.wire, self._on_stderr, self.end):
                yield
            return
        self._web = HttpGuard(self._connection, self.wire, self.retire, self._on_list_changed)
        async with sdk.remote(self._connection, self._web.client) as (incoming, outgoing):
            self.wire.transmit = outgoing.send

            async def receive() -> None:
                with suppress(Exception):
                    async for item in incoming:
                        self.wire.deliver(item)
                self.end("the connection was lost")

            receiving = asyncio.create_task(receive())
            try:
                yield
            finally:
                receiving.cancel()

    def _fault_of(self, error: BaseException) -> Fault:
        """Explain why the session could not start or go on."""
        error = innermost(error)
        if isinstance(cause := self.wire.last_fault or error, sdk.ProtocolError):
            refusal = _refusal(cause)
            cause = Fault("it refused the handshake", said=refusal.said, advice=refusal.advice)
        fault = cause if isinstance(cause, Fault) else Fault(self.secrets.describe(cause))
        if re.search(r"(?i)protocol version|2026-07-28", fault.cause + fault.said):
            fix = "Upgrade mcp" if sdk.MCPClient.probes else "Protocol 2026-07-28 needs mcp 2"
            advice = f"It has no protocol in common with mcp {sdk.VERSION}. {fix}"
            return fault if fault.challenge else replace(fault, advice=advice)
        return fault

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        async def quietly() -> None:
            with suppress(Exception):
                await chore

        task = asyncio.create_task(quietly())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _on_stderr(self, line: str) -> None:
        self._last_stderr = printable(self.secrets.hide(line))
        stderr_logger.info("%s: %s", self.name, self._last_stderr)


def _refusal(error: Any) -> Refusal:
    kind = UnknownMethod if error.error.code == _METHOD_NOT_FOUND else Refusal
    return kind(error.error.code, error.error.message, error.error.data)
