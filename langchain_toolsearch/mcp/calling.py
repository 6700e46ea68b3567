"""One call of a server's tool. Any failure comes back as a result that the model can read."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from . import sdk
from .faults import Fault, Refusal, SessionExpired, describe
from .http import HTTP_TRANSPORTS, with_headers
from .session import Session
from .supervisor import Server

# Streamable HTTP sends notices on another stream, so a result can overtake one.
_NOTICE_GRACE = 0.02
# A call to a server that is down tries it at once, unless it was tried this lately.
_RETRY_GAP = 5.0
_UNSURE = "The call may or may not have taken effect, and was not sent again."


async def call_tool(
    server: Server, tool: str, arguments: dict[str, Any], headers: dict[str, Any] | None
) -> Any:
    transport = server.connection["transport"]
    wanted = server.listings_wanted
    if headers and transport in HTTP_TRANSPORTS and not server.is_closed:
        result = await _call_as(server, headers, tool, arguments)
    else:
        result = await _call(server, tool, arguments)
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


async def _call(server: Server, tool: str, arguments: dict[str, Any]) -> Any:
    session = server.session
    is_expired = session and session.retired.done() and _has_expired(session)
    is_opening = session and not session.ready.done() and not session.retired.done()
    is_due = server.error and time.monotonic() - server.last_attempt > _RETRY_GAP
    if is_expired or is_opening or (is_due and not (session and session.is_open)):
        await server.refresh()
    for is_last in (False, True):
        session = server.session
        try:
            return await _call_on(server, session, tool, arguments)
        except SessionExpired:
            # It never ran, so it may be sent again.
            if not is_last and not (server.session and server.session.is_open):
                await server.refresh()
    return _not_sent(server, "its sessions expire at once")


async def _call_as(
    server: Server, headers: dict[str, Any], tool: str, arguments: dict[str, Any]
) -> Any:
    """Headers are fixed when a session opens, so a caller's own need their own session."""
    session = server.side_session(with_headers(server.connection, headers))
    try:
        with suppress(Fault):
            if not await session.started(server.timeouts.start):
                session.end(f"start timed out after {server.timeouts.start:g} s")
        return await _call_on(server, session, tool, arguments)
    except SessionExpired as fault:
        return _not_sent(server, str(fault))
    finally:
        server.release(session)


async def _call_on(
    server: Server, session: Session | None, tool: str, arguments: dict[str, Any]
) -> Any:
    if session is None or not session.is_open:
        if session and session.retired.done():
            return _not_sent(server, session.secrets.hide(describe(session.retired.result())))
        return _not_sent(server, str(server.error))
    named, hide, timeout = f"MCP server {server.name!r}", session.secrets.hide, server.timeouts.call
    try:
        result = await session.call(tool, arguments, server.callbacks.progress(tool), timeout)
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
            return _not_sent(server, cause)
        return error_result(f"{named} refused the call: {cause}.")
    except Refusal as refusal:
        return error_result(f"{named} refused the call: {hide(describe(refusal))}")
    except (ValueError, RuntimeError):
        return error_result(f"{named} did not give a valid tool result. {_UNSURE}")
    if getattr(result, "isError", None) or getattr(result, "is_error", None):
        wire = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        return type(result).model_validate(session.secrets.hide_in(wire))
    return result


def _has_expired(session: Session) -> bool:
    return isinstance(session.retired.result(), SessionExpired)


def _not_sent(server: Server, cause: str) -> Any:
    named = f"MCP server {server.name!r}"
    return error_result(f"{named} is not available ({cause}), so the call was not sent.")
