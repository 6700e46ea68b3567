"""HTTP for a session, arranged so that a failed request does not affect any other."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from ..auth.signing import Signer
from ..config import Connection
from ..faults import Fault, SessionExpired
from ..http_client import following_redirects, new_client
from ..sdk import httpx
from . import framing
from .framing import LineBuffer, decode_safely, too_large
from .http_errors import read_error, retry_after
from .reconnect import ReconnectPace
from .wire import Id, Wire

_ANSWERS = ("application/json", "text/event-stream")
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.ProxyError)
# The first event of the older SSE transport, which some servers open for a POST too.
_SSE_ENDPOINT = re.compile(rb"event: ?endpoint\s*")
_USE_SSE = 'Set its transport to "sse"'
_LOOK_UPS = ("tools/call", "resources/", "prompts/")
_SETTLING = 0.1
_MAX_RESENDS = 5


class HttpGuard:
    """Stands between an SDK's transport and its HTTP client.

    An SDK may end the whole session over one bad response, or wait for ever after one. So such a
    response fails only its own request, through `Wire`, and the SDK is given an empty response.

    Args:
        connection: The server's URL, headers, auth, timeouts and client factory.
        wire: The session's messages.
        retire: Called when further requests need a new session.
        on_gap: Called when notifications may have been missed.
    """

    def __init__(
        self,
        connection: Connection,
        wire: Wire,
        retire: Callable[[Fault], None],
        on_gap: Callable[[], None],
    ) -> None:
        self._connection, self._wire = connection, wire
        self._retire, self._on_gap = retire, on_gap
        self._signer = Signer(connection, wire.secrets, on_gap)
        self._is_sse = connection["transport"] == "sse"
        self._not_before = 0.0
        self._pace = ReconnectPace()
        self._has_listened = False
        self._resumable: dict[str, Id] = {}
        self.has_session_id = False
        """True once the server has issued an `Mcp-Session-Id`."""

    def client(self, **_: Any) -> Any:
        """Build the HTTP client for the SDK's transport, with its `send` method guarded."""
        connection = self._connection
        # By default reads have no timeout, since calls have their own and a stream may be quiet.
        timeout = httpx.Timeout(
            _seconds(connection.get("timeout", 30)),
            read=_seconds(connection.get("sse_read_timeout")),
        )
        make = connection.get("httpx_client_factory") or partial(new_client, connection["url"])
        client = make(
            headers=connection.get("headers"), timeout=timeout, auth=connection.get("auth")
        )
        send = client.send

        async def guarded(request: Any, **options: Any) -> Any:
            async def attempt() -> Any:
                streaming = partial(send, **options | {"stream": True})
                return await self._signer.send(request, partial(following_redirects, streaming))

            if request.method == "POST":
                response = await self._post(request, attempt)
            elif request.method == "GET":
                response = await self._get(request, attempt)
            else:
                # This DELETE ends the session. Nobody could act on its failure, so we ignore it.
                await (await attempt()).aclose()
                response = httpx.Response(204, request=request)
            if not options.get("stream"):
                await response.aread()
            return response

        client.send = guarded
        return client

    async def _post(self, request: Any, attempt: Callable[[], Any]) -> Any:
        message = json.loads(request.content)
        id_ = message.get("id") if "method" in message else None
        if exchange := self._wire.waiting.get(id_) if id_ is not None else None:
            request.headers.update(
                {k: v for k, v in exchange.headers.items() if k not in request.headers}
            )
        error = None
        try:
            response = await self._within_rate_limit(id_, attempt)
            if response.status_code < 400:
                self.has_session_id |= "mcp-session-id" in response.headers
                return self._watched(request, response, id_)
            refusal, error, answered_id = await read_error(response)
            # A 404 that answers the request itself may be about something that it looked for.
            is_look_up = message.get("method", "").startswith(_LOOK_UPS)
            is_about_call = is_look_up and str(answered_id) == str(id_)
            has_session = "mcp-session-id" in request.headers or self._is_sse
            is_listing = has_session and message.get("method") == "tools/list"
            if is_listing and refusal.status in (401, 403) and self._signer.has_untried_credentials:
                # The server may tie the session to its first token. A new session shows that.
                raise SessionExpired(status=refusal.status)
            raise await self._judged(refusal, has_session and not is_about_call)
        except Fault as fault:
            # A server that missed the end of the handshake would refuse all that follows.
            if fault.ends_session or message.get("method") == "notifications/initialized":
                self._retire(fault)
            self._wire.fail(id_, fault, error)
        return httpx.Response(202, request=request)

    async def _judged(self, refusal: Fault, may_be_session: bool) -> Fault:
        """Return what a refusal means. The protocol gives 404 for a session that has ended."""
        if refusal.status == 404 and may_be_session:
            return SessionExpired(status=404)
        return await self._signer.advised(refusal)

    async def _within_rate_limit(self, id_: Id | None, attempt: Callable[[], Any]) -> Any:
        """Send, and obey `Retry-After`. A request that got 429 never ran, so it is sent again."""
        clock = asyncio.get_running_loop().time
        for tries_left in reversed(range(_MAX_RESENDS)):
            while (wait := self._not_before - clock()) > 0:
                exchange = self._wire.waiting.get(id_) if id_ is not None else None
                if exchange and wait > exchange.deadline.seconds_left:
                    cause = f"HTTP 429. It asks to wait {wait:.0f} s"
                    raise Fault(cause, advice="Try again later", status=429)
                await asyncio.sleep(wait)
            if id_ is not None and id_ not in self._wire.waiting:
                raise Fault("the request was cancelled")
            response = await _sent(attempt)
            delay = retry_after(response) if response.status_code in (429, 503) else None
            if delay is not None:
                self._not_before = max(self._not_before, clock() + delay)
            if delay is None or response.status_code != 429 or not tries_left:
                break
            await response.aclose()
        return response

    async def _get(self, request: Any, attempt: Callable[[], Any]) -> Any:
        id_ = self._resumable.pop(request.headers.get("last-event-id", ""), None)
        is_notices = id_ is None and not self._is_sse
        while True:
            was_gap = is_notices and await self._pace.wait()
            try:
                response = await self._within_rate_limit(None, attempt)
                if response.status_code < 400:
                    break
                refusal = (await read_error(response)).fault
                raise await self._judged(refusal, "mcp-session-id" in request.headers)
            except Fault as fault:
                if not is_notices:
                    self._wire.last_fault = fault
                    self._wire.fail(id_, Fault(fault.cause, said=fault.said, maybe_run=True))
                    raise
                # A server need not have such a stream, and may say so with any error.
                is_passing = fault.status is None or fault.status >= 500 or fault.status == 429
                if fault.ends_session and self._has_listened:
                    self._retire(fault)
                if fault.ends_session or not (is_passing or self._has_listened):
                    await asyncio.Event().wait()
        self._has_listened |= is_notices and response.is_success
        if was_gap:
            self._on_gap()
        return self._watched(request, response, id_)

    def _watched(self, request: Any, response: Any, id_: Id | None) -> Any:
        """Return the response with valid text. If it ends with no answer, fail its request."""
        is_empty = response.status_code in (202, 204)
        kind = "" if is_empty else response.headers.get("content-type", "").lower()
        if request.method == "POST" and (self._is_sse or id_ is None):
            return response
        headers = [
            pair
            for pair in response.headers.multi_items()
            if pair[0] not in ("content-length", "content-encoding")
        ]
        is_answer = kind.startswith(_ANSWERS)
        if not is_answer and id_ is not None:
            what = kind.partition(";")[0] or "nothing"
            fault = Fault(
                f"it answered with {what}, and not with MCP. Check the URL", maybe_run=True
            )
            self._wire.fail(id_, fault)
        body = _Body(self._chunks(response, id_) if is_answer else None, response)
        status = response.status_code if is_answer or id_ is None else 202
        return httpx.Response(status, headers=headers, stream=body, request=request)

    async def _chunks(self, response: Any, id_: Id | None) -> AsyncIterator[bytes]:
        lines, size, last_event = LineBuffer(), 0, None
        fault = Fault("its answer was cut off or unreadable", maybe_run=True)
        with suppress(httpx.TransportError, httpx.DecodingError):
            async for chunk in response.aiter_bytes():
                size += len(chunk)
                ended = lines.feed(chunk)
                is_too_large = lines.is_over_limit or not all(whole for _, whole in ended)
                if is_too_large or (id_ is not None and size > framing.MAX_MESSAGE):
                    self._wire.fail(id_, too_large())
                    return
                for line, _ in ended:
                    if id_ is not None and _SSE_ENDPOINT.fullmatch(line):
                        self._wire.fail(
                            id_, Fault("it is an SSE server", advice=_USE_SSE, status=405)
                        )
                        return
                    last_event = line[3:].strip() if line.startswith(b"id:") else last_event
                    if id_ is not None and line.startswith(b"data:") and b"elicitation" in line:
                        self._wire.note_event_of(id_, decode_safely(line[5:]))
                if ended:
                    yield decode_safely(b"".join(line + b"\n" for line, _ in ended)).encode()
            yield decode_safely(lines.feed(b"\n")[0][0]).encode()
        if id_ is not None and last_event and id_ in self._wire.waiting:
            # The SDK will resume the stream from this event.
            self._resumable[last_event.decode(errors="replace")] = id_
        elif id_ is not None:
            # We wait in two steps, so that a long parse cannot use up the answer's time to arrive.
            later = asyncio.get_running_loop().call_later
            later(_SETTLING, lambda: later(_SETTLING, self._wire.fail, id_, fault))


class _Body(httpx.AsyncByteStream):  # type: ignore[misc]
    def __init__(self, chunks: Any, response: Any) -> None:
        self._chunks, self._response = chunks, response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._chunks:
            async for chunk in self._chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


async def _sent(attempt: Callable[[], Any]) -> Any:
    try:
        return await attempt()
    except Fault:
        raise
    except _NOT_SENT as error:
        cause = f"nothing answers at its URL ({type(error).__name__}: {error})"
        raise Fault(
            f"{cause}. Check the URL, and that the server runs", ends_session=True
        ) from None
    except Exception as error:
        maybe_run = isinstance(error, httpx.TransportError) and type(error) is not httpx.PoolTimeout
        raise Fault(f"{type(error).__name__}: {error}", maybe_run=maybe_run) from None


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value
