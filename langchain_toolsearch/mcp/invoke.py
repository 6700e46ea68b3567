"""One call of a server's tool. Any failure comes back as a result that the model can read."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from . import sdk
from .auth.signing import with_headers
from .config import HTTP_TRANSPORTS
from .elicitation.attribution import Call
from .elicitation.questions import Questions
from .faults import Fault, Refusal, SessionExpired, describe
from .supervisor import Server
from .transport.session import Session

# Streamable HTTP sends notices on another stream, so a result can overtake one.
_NOTICE_GRACE = 0.02
# A call to a server that is down tries it at once, unless it was tried this lately.
_RETRY_GAP = 5.0
_UNSURE = "The call may or may not have taken effect, and was not sent again."

Send = Callable[[Call], Awaitable[Any]]


async def call_tool(server: Server, call: Call) -> Any:
    transport = server.connection["transport"]
    wanted = server.listings_wanted
    if call.headers and transport in HTTP_TRANSPORTS and not server.is_closed:
        result = await _call_as(server, call)
    else:
        result = await _call(server, call)
    if transport in HTTP_TRANSPORTS and transport != "sse" and server.listings_wanted == wanted:
        await asyncio.sleep(_NOTICE_GRACE)
    if server.listings_wanted > wanted:
        # The call changed the list, and the model's next search should see that.
        with suppress(TimeoutError):
            await asyncio.wait_for(server.settled(), server.timeouts.list)
    return result


def error_result(text: str) -> Any:
    content = [{"type": "text", "text": text}]
    return sdk.types.CallToolResult.model_validate({"content": content, "isError": True})


async def _call(server: Server, call: Call) -> Any:
    session = server.session
    is_expired = session and session.retired.done() and _has_expired(session)
    is_opening = session and not session.ready.done() and not session.retired.done()
    is_due = server.error and time.monotonic() - server.last_attempt > _RETRY_GAP
    if is_expired or is_opening or (is_due and not (session and session.is_open)):
        await server.refresh()
    for is_last in (False, True):
        session = server.session
        try:
            return await _call_on(server, session, call)
        except SessionExpired:
            # It never ran, so it may be sent again.
            if not is_last and not (server.session and server.session.is_open):
                await server.refresh()
    return not_sent(server.name, "its sessions expire at once")


async def _call_as(server: Server, call: Call) -> Any:
    """Headers are fixed when a session opens, so a caller's own need their own session."""
    session = server.side_session(with_headers(server.connection, call.headers or {}))
    try:
        with suppress(Fault):
            if not await session.started(server.timeouts.start):
                session.end(f"start timed out after {server.timeouts.start:g} s")
        return await _call_on(server, session, call)
    except SessionExpired as fault:
        return not_sent(server.name, str(fault))
    finally:
        server.release(session)


async def _call_on(server: Server, session: Session | None, call: Call) -> Any:
    if session is None or not session.is_open:
        if server.error and server.error.needs_sign_in:
            return sign_in_needed(server.name, str(server.error))
        if session and session.retired.done():
            return not_sent(server.name, session.secrets.hide(describe(session.retired.result())))
        return not_sent(server.name, str(server.error))
    named, hide, timeout = f"MCP server {server.name!r}", session.secrets.hide, server.timeouts.call
    try:
        result = await session.call(call, server.callbacks.progress(call.caller), timeout)
    except SessionExpired:
        raise
    except TimeoutError:
        return error_result(f"{named} timed out after {timeout:g} s. {_UNSURE}")
    except Fault as fault:
        cause = hide(describe(fault))
        if fault.maybe_run:
            what = "failed" if fault.status else "was lost"
            return error_result(f"{named} {what} during the call ({cause}). {_UNSURE}")
        if not fault.status:
            return not_sent(server.name, cause)
        return error_result(f"{named} refused the call: {cause}.")
    except Refusal as refusal:
        return error_result(f"{named} refused the call: {hide(describe(refusal))}")
    except (ValueError, RuntimeError):
        return error_result(f"{named} did not give a valid tool result. {_UNSURE}")
    if not isinstance(result, Questions) and sdk.is_error(result):
        wire = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        return type(result).model_validate(session.secrets.hide_in(wire))
    return result


def _has_expired(session: Session) -> bool:
    return isinstance(session.retired.result(), SessionExpired)


def not_sent(server: str, cause: str) -> Any:
    return error_result(
        f"MCP server {server!r} is not available ({cause}), so the call was not sent."
    )


def sign_in_needed(server: str, advice: str) -> Any:
    return error_result(
        f"MCP server {server!r} needs a sign-in, so the call did not run. {advice}."
    )
