"""One call of a server's tool. Any failure comes back as a result that the model can read."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from ..waiting import at_most
from . import error_results, sdk
from .auth.signing import with_headers
from .config import HTTP_TRANSPORTS
from .elicitation.attribution import ServerCall
from .elicitation.interrupts import InputRequired
from .faults import Fault, Refusal, SessionExpired
from .supervisor import Server
from .transport.session import Session

# Streamable HTTP sends notifications on another stream, so a result can overtake one.
_NOTICE_GRACE = 0.02
# A call to a server that is down tries it at once, unless it was tried this recently.
_RETRY_GAP = 5.0

# These statuses may be about the call or about its session. A listing shows which.
_MAY_BE_THE_SESSION = (400, 401, 403, 404)

Send = Callable[[ServerCall], Awaitable[Any]]
_T = TypeVar("_T")
IsReset = Callable[[Session], bool]


async def call_tool(server: Server, call: ServerCall, is_reset: IsReset = lambda _: False) -> Any:
    """Return the server's result, its `InputRequired`, or an error result of our own.

    `is_reset` is asked about the session that would get the call. True stops the call.
    """
    await server.renew_listing()
    transport = server.connection["transport"]
    wanted = server.listings_wanted
    if call.headers and transport in HTTP_TRANSPORTS and not server.is_closed:
        result = await _call_with_own_headers(server, call)
    else:
        result = await _call(server, call, is_reset)
    if transport in HTTP_TRANSPORTS and transport != "sse" and server.listings_wanted == wanted:
        await asyncio.sleep(_NOTICE_GRACE)
    if server.listings_wanted > wanted:
        # The call changed the list, and the model's next search should see that.
        await at_most(server.timeouts.list, server.settled())
    return result


async def on_session(server: Server, work: Callable[[Session, float], Awaitable[_T]]) -> _T:
    """Run `work(session, timeout)`, which only reads, on an open session, or raise."""

    async def attempt() -> _T:
        if not (server.session and server.session.is_open):
            await server.refresh()
        if not (server.session and server.session.is_open):
            raise unavailable(server.name, server.error)
        return await work(server.session, server.timeouts.call)

    try:
        return await attempt()
    except SessionExpired:
        return await attempt()


def unavailable(name: str, cause: object) -> ConnectionError:
    return ConnectionError(f"MCP server {name!r} is not available: {cause or 'it is closed'}.")


async def _call(server: Server, call: ServerCall, is_reset: IsReset) -> Any:
    if _is_worth_connecting(server, call):
        await server.refresh()
    for is_last in (False, True):
        if server.session and server.session.is_open and is_reset(server.session):
            return error_results.session_was_reset(call, server.name)
        try:
            return await _call_on(server, server.session, call)
        except SessionExpired:
            # The protocol guarantees that this request did not run, but an earlier round did.
            if call.caller.has_begun:
                break
            if not is_last and not (server.session and server.session.is_open):
                await server.refresh()
    return error_results.not_sent(call, server.name, "its session expired")


def _is_worth_connecting(server: Server, call: ServerCall) -> bool:
    """True if there is no open session, and the call should wait for an attempt to open one."""
    session, error = server.session, server.error
    if session and session.is_open:
        return False
    if session and (session.has_expired or not session.retired.done()):
        return True
    # The person may just have signed in, or have answered an elicitation that would be lost.
    is_urgent = error and (error.needs_sign_in or call.answers)
    return bool(is_urgent or (error and time.monotonic() - server.last_attempt > _RETRY_GAP))


async def _call_with_own_headers(server: Server, call: ServerCall) -> Any:
    """Call on an extra session, since a session's headers are fixed when it opens."""
    session = server.connector.side_session(with_headers(server.connection, call.headers or {}))
    try:
        with suppress(Fault):
            if not await session.started(server.timeouts.start):
                session.end(f"start timed out after {server.timeouts.start:g} s")
        return await _call_on(server, session, call)
    except SessionExpired as fault:
        return error_results.not_sent(call, server.name, str(fault))
    finally:
        server.connector.release(session)


async def _call_on(server: Server, session: Session | None, call: ServerCall) -> Any:
    name, timeout = server.name, server.timeouts.call
    if session is None or not session.is_open:
        if server.error and server.error.needs_sign_in:
            return error_results.sign_in_needed(call, name, str(server.error))
        if session and session.retired.done():
            return error_results.not_sent(
                call, name, session.secrets.describe(session.retired.result())
            )
        return error_results.not_sent(call, name, str(server.error or "it is closed"))
    listed = (server.tools or {}).get(call.tool)
    progress, is_shared = server.callbacks.progress(call.caller), session is server.session
    try:
        result = await session.call(call, listed.input_schema if listed else {}, progress, timeout)
    except SessionExpired:
        raise
    except TimeoutError:
        if server.connection["transport"] != "stdio":
            server.check()
        return error_results.unsure(call, name, f"timed out after {timeout:g} s")
    except Fault as fault:
        if is_shared and fault.status in _MAY_BE_THE_SESSION:
            await server.refresh()
        elif fault.maybe_run:
            server.check()
        return _failed(server, session, call, fault)
    except Refusal as refusal:
        return error_results.refused(call, name, session.secrets.describe(refusal))
    except (ValueError, RuntimeError):
        return error_results.unsure(call, name, "did not give a valid tool result")
    if not isinstance(result, InputRequired) and sdk.is_error(result):
        wire = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        return type(result).model_validate(session.secrets.hide_in(wire))
    return result


def _failed(server: Server, session: Session, call: ServerCall, fault: Fault) -> Any:
    cause = session.secrets.describe(fault)
    if fault.maybe_run:
        what = "failed" if fault.status else "was lost"
        return error_results.unsure(call, server.name, f"{what} during the call ({cause})")
    if not fault.status:
        return error_results.not_sent(call, server.name, cause)
    if session.has_expired and fault.status in _MAY_BE_THE_SESSION:
        # Nothing has run if the credentials or the session were refused. A 400 does not say that.
        if fault.status == session.retired.result().status != 400:
            raise SessionExpired
        cause += ". The server had lost our session, so the next call gets a new one"
    return error_results.refused(call, server.name, cause)
