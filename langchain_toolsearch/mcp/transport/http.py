"""HTTP for a session, arranged so that a failed request does not affect any other."""

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any

from ..auth.signing import Signer
from ..config import Connection
from ..faults import Fault, SessionExpired, http_fault
from ..sdk import httpx
from . import framing
from .framing import LineBuffer, decode_safely, too_large
from .pace import ReconnectPace
from .wire import Id, Wire

_ANSWERS = ("application/json", "text/event-stream")
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.ProxyError)
_SETTLING = 0.1
_MAX_RESENDS = 5


class HttpGuard:
    """Stands between an SDK's transport and its HTTP client.

    An SDK may end the whole session over one bad response, or wait for ever after one. So such a
    response fails its request on the wire, and the transport is shown an empty one.

    Args:
        connection: Its URL, headers, auth, timeouts and client factory.
        wire: The session's messages.
        retire: Called when further requests need a new session.
        on_gap: Called when notices may have been missed.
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
        self._not_before = 0.0
        self._pace = ReconnectPace()
        self._has_listened = False
        self._resumable: dict[str, Id] = {}

    def client(self, **_: Any) -> Any:
        """Build the HTTP client for the SDK's transport, with its `send` method guarded."""
        connection = self._connection
        # No read timeout, unless one is given: calls have their own, and a stream may be quiet.
        timeout = httpx.Timeout(
            _seconds(connection.get("timeout", 30)),
            read=_seconds(connection.get("sse_read_timeout")),
        )
        make = connection.get("httpx_client_factory") or _plain_client
        client = make(
            headers=connection.get("headers"), timeout=timeout, auth=connection.get("auth")
        )
        send = client.send

        async def guarded(request: Any, **options: Any) -> Any:
            async def attempt() -> Any:
                return await self._signer.send(request, partial(send, **options | {"stream": True}))

            if request.method == "POST":
                response = await self._post(request, attempt)
            elif request.method == "GET":
                response = await self._get(request, attempt)
            else:
                # The end of a session, whose failure is nothing that anyone could act on.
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
        error = None
        try:
            response = await self._within_rate_limit(id_, attempt)
            if response.status_code < 400:
                return self._watched(request, response, id_)
            error = await _error_in(response)
            is_sse = self._connection["transport"] == "sse"
            raise _fault_of(request, response, error, is_sse, self._signer.advice)
        except Fault as fault:
            # A server that missed the end of the handshake would refuse all that follows.
            if fault.ends_session or message.get("method") == "notifications/initialized":
                self._retire(fault)
            self._wire.fail(id_, fault, error)
        return httpx.Response(202, request=request)

    async def _within_rate_limit(self, id_: Id | None, attempt: Callable[[], Any]) -> Any:
        """Send, and obey `Retry-After`. A request that got 429 never ran, so it is sent again."""
        clock = asyncio.get_running_loop().time
        for tries_left in reversed(range(_MAX_RESENDS)):
            while (wait := self._not_before - clock()) > 0:
                exchange = self._wire.waiting.get(id_) if id_ is not None else None
                if exchange and self._not_before > exchange.deadline:
                    raise http_fault(429, "", f"It asks to wait {wait:.0f} s")
                await asyncio.sleep(wait)
            if id_ is not None and id_ not in self._wire.waiting:
                raise Fault("the request was cancelled")
            response = await _sent(attempt)
            delay = _retry_after(response) if response.status_code in (429, 503) else None
            if delay is not None:
                self._not_before = max(self._not_before, clock() + delay)
            if delay is None or response.status_code != 429 or not tries_left:
                break
            await response.aclose()
        return response

    async def _get(self, request: Any, attempt: Callable[[], Any]) -> Any:
        id_ = self._resumable.pop(request.headers.get("last-event-id", ""), None)
        is_notices = id_ is None and self._connection["transport"] != "sse"
        while True:
            was_gap = is_notices and await self._pace.wait()
            try:
                response = await self._within_rate_limit(None, attempt)
                if response.status_code < 400:
                    break
                await response.aclose()
                raise _fault_of(request, response, None, False, self._signer.advice)
            except Fault as fault:
                if not is_notices:
                    self._wire.last_fault = fault
                    self._wire.fail(id_, Fault(str(fault), maybe_run=True))
                    raise
                # A server need not have such a stream, and may say so with any error.
                is_passing = fault.status is None or fault.status >= 500 or fault.status == 429
                if fault.ends_session and self._has_listened:
                    self._retire(fault)
                if fault.ends_session or not (is_passing or self._has_listened):
                    await asyncio.Event().wait()
        if is_notices and response.is_redirect:
            self._pace = ReconnectPace()
        self._has_listened |= is_notices and response.is_success
        if was_gap:
            self._on_gap()
        return self._watched(request, response, id_)

    def _watched(self, request: Any, response: Any, id_: Id | None) -> Any:
        """Return the response with valid text. If it ends with no answer, fail its request."""
        is_empty = response.status_code in (202, 204)
        kind = "" if is_empty else response.headers.get("content-type", "").lower()
        is_sse_post = request.method == "POST" and self._connection["transport"] == "sse"
        if response.is_redirect or is_sse_post or (id_ is None and request.method == "POST"):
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
                    last_event = line[3:].strip() if line.startswith(b"id:") else last_event
                    if id_ is not None and line.startswith(b"data:") and b"elicitation" in line:
                        self._wire.note_event_of(id_, decode_safely(line[5:]))
                if ended:
                    yield decode_safely(b"".join(line + b"\n" for line, _ in ended)).encode()
            yield decode_safely(lines.feed(b"\n")[0][0]).encode()
        if id_ is not None and last_event and id_ in self._wire.waiting:
            # The transport will ask for the rest.
            self._resumable[last_event.decode(errors="replace")] = id_
        elif id_ is not None:
            # In two steps, so that a long parse cannot use up the time that the answer has.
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


async def _error_in(response: Any) -> dict[str, Any] | None:
    """The JSON-RPC error in a failed response's body, if it has one."""
    body = b""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(5):
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > 2**16:
                    break
    await response.aclose()
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        error: dict[str, Any] = json.loads(decode_safely(body))["error"]
        if type(error["code"]) is int and isinstance(error["message"], str):
            return error
    return None


def _fault_of(
    request: Any, response: Any, error: dict[str, Any] | None, is_sse: bool, sign_in: str | None
) -> Fault:
    status, said = response.status_code, error["message"] if error else ""
    # The protocol says 404. Many servers say 400, and name the session.
    is_unknown = status == 404 or (status == 400 and "session" in said.lower())
    if is_unknown and (is_sse or "mcp-session-id" in request.headers):
        return SessionExpired()
    return http_fault(status, response.reason_phrase, said, sign_in)


def _retry_after(response: Any) -> float | None:
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None


def _plain_client(**options: Any) -> Any:
    trust = (os.environ.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    return httpx.AsyncClient(verify=_tls(*trust), **options)


@cache
def _tls(*trust: str | None) -> Any:
    """Shared, since reading the certificates costs more than all else that a connection does."""
    return httpx.create_ssl_context()


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value
