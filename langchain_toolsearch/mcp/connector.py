"""Opening sessions with one server, with fallbacks to an older handshake or transport."""

import asyncio
import time
from collections.abc import Callable

from . import sdk
from .auth.redaction import Secrets
from .callbacks import Callbacks
from .config import SSE_FALLBACK, Connection
from .faults import Fault
from .transport.session import Session

LONGEST_START = 900.0
"""The seconds that a slow start, or a person who is signing in, gets after `start_timeout`."""


class Connector:
    """Holds a server's sessions. It runs on the sessions' event loop.

    Args:
        name: The server's name.
        connection: How to reach it.
        callbacks: The application's callbacks for it.
        on_list_changed: Called when a session learns that the tool list may have changed.
    """

    def __init__(
        self,
        name: str,
        connection: Connection,
        callbacks: Callbacks,
        on_list_changed: Callable[[], None],
    ) -> None:
        self.connection, self.secrets = connection, Secrets(connection)
        self.session: Session | None = None
        """The session for listings and ordinary calls. It may still be starting, or have ended."""
        self._name, self._callbacks, self._on_list_changed = name, callbacks, on_list_changed
        self._probe = sdk.MCPClient.probes
        self._is_first_start = True
        self._others: dict[Session, asyncio.Task[None] | None] = {}

    async def connect(self, timeout: float) -> Session:
        """Return an open session, or raise `Fault`. A slow start goes on in the background."""
        try:
            return await self._started(timeout)
        except Fault as fault:
            if self._may_have_died_of_the_probe():
                return await self._started_without_probe(timeout)
            if self._may_want_other_transport(fault):
                return await self._started_on_other_transport(fault, timeout)
            raise
        finally:
            if self.session and (self.session.ready.done() or self.session.retired.done()):
                self._is_first_start = False

    def side_session(self, connection: Connection) -> Session:
        """Open an extra session with this server. The caller must pass it to `release`."""
        session = self._open(connection, Secrets(connection))
        self._others[session] = None
        return session

    def release(self, session: Session) -> None:
        """Close a session once its requests have finished."""
        closing = self._others[session] = asyncio.create_task(session.close(when_idle=True))
        closing.add_done_callback(lambda _: self._others.pop(session, None))

    async def close(self) -> None:
        sessions = [*self._others, *filter(None, [self.session])]
        await asyncio.gather(*(session.close() for session in sessions))

    async def _started(self, timeout: float) -> Session:
        if (old := self.session) and old.retired.done():
            if self.connection["transport"] == "stdio":
                # Two processes of one server may not be able to run side by side.
                await old.close()
            else:
                self.release(old)
            self.session = None
        is_new = self.session is None
        session = self.session = self.session or self._open(self.connection, self.secrets)
        if not await session.started(timeout if is_new else 0):
            if time.monotonic() - session.born > LONGEST_START:
                session.end("it did not start")
            raise Fault(f"start timed out after {timeout:g} s, and is still awaited")
        return session

    def _open(self, connection: Connection, secrets: Secrets) -> Session:
        options = self._callbacks.session_options(connection.get("session_kwargs") or {})
        connection = {**connection, "session_kwargs": options}
        return Session(self._name, connection, secrets, self._on_list_changed, probe=self._probe)

    @property
    def _ended_without_answer(self) -> bool:
        session = self.session
        return bool(session and session.retired.done() and not session.wire.has_answered)

    def _may_have_died_of_the_probe(self) -> bool:
        """True if a subprocess may have exited on SDK 2's first request, as some old servers do."""
        is_subprocess = self.connection["transport"] == "stdio"
        return is_subprocess and self._probe and self._is_first_start and self._ended_without_answer

    async def _started_without_probe(self, timeout: float) -> Session:
        self._probe = False
        try:
            return await self._started(timeout)
        except Fault:
            self._probe = True
            raise

    def _may_want_other_transport(self, fault: Fault) -> bool:
        """True if the entry names no transport, and the server refused this kind of request."""
        status = fault.status or 0
        is_refused = (400 <= status < 500 or status == 501) and status != 429
        is_open_choice = self.connection.get(SSE_FALLBACK) and self._ended_without_answer
        return bool(is_open_choice and is_refused and not fault.challenge)

    async def _started_on_other_transport(self, first: Fault, timeout: float) -> Session:
        before = self.connection
        other = "streamable_http" if before["transport"] == "sse" else "sse"
        self.connection = {**before, "transport": other}
        try:
            return await self._started(timeout)
        except Fault as second:
            self.connection = before
            assert self.session
            self.session.end(first)
            # A demand to sign in shows that this was the right transport.
            raise second if second.challenge else first from None
