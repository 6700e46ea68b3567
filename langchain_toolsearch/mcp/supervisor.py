"""Keeping one server connected, and its tool list current."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import sdk
from .auth.credentials import KEY, UserCredentials
from .auth.redaction import Secrets
from .config import Connection
from .faults import Fault, ServerError, SessionExpired, describe
from .hooks import Callbacks
from .listing import ListedTool, list_tools
from .transport.pace import IDLE_GAP
from .transport.session import Session

logger = logging.getLogger(__name__)

_FIRST_BACKOFF = 0.25
# A session that lasted this long ends a run of failures.
_STEADY = 30.0
# A slow start or a person who is signing in gets this long, though `start_timeout` has passed.
_LONGEST_START = 900.0
# Between listings while notices keep coming. It doubles, so a storm costs a few listings.
_MIN_GAP = 0.05
_MAX_GAP = 2.0


@dataclass(frozen=True)
class Timeouts:
    start: float
    list: float
    call: float
    refresh_interval: float | None


class Server:
    """One server, which is reconnected and listed until it is closed.

    All of its coroutines run on the sessions' event loop.
    """

    def __init__(
        self,
        name: str,
        connection: Connection,
        timeouts: Timeouts,
        callbacks: Callbacks,
        publish: Callable[["Server"], Awaitable[None]],
    ) -> None:
        self.name, self.connection = name, connection
        self.timeouts, self.callbacks = timeouts, callbacks
        self.tools: dict[str, ListedTool] | None = None
        """The last listing. It stays while the server is down."""
        self.instructions: str | None = None
        self.error: ServerError | None = None
        self.session: Session | None = None
        self.is_closed = False
        self.last_attempt = 0.0
        self.listings_wanted = 1
        self._listings_settled = 0
        self._publish = publish
        self._secrets = Secrets(connection)
        self._probe = sdk.Client.probes
        self._others: dict[Session, asyncio.Task[None] | None] = {}
        self._left_out: dict[str, str] = {}
        self._failures = 0
        self._progress = asyncio.Condition()
        self._notified = asyncio.Event()
        self._awaited = asyncio.Event()
        self._task = asyncio.create_task(self._supervise())

    @property
    def is_down(self) -> bool:
        return self.error is not None and not (self.session and self.session.is_open)

    async def refresh(self) -> None:
        """List now, connecting if need be, and wait for the outcome."""
        was_working = self.error is None
        self._want_listing()
        await self.settled()
        if was_working and self.is_down:
            # That attempt only found that the connection had died.
            self._want_listing()
            await self.settled()

    async def settled(self) -> None:
        """Wait until every listing that was asked for so far has succeeded or failed."""
        wanted = self.listings_wanted
        async with self._progress:
            while self._listings_settled < wanted and not self.is_closed:
                self._awaited.set()
                await self._progress.wait()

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
        self.is_closed = True
        self._task.cancel()
        await asyncio.wait([self._task])
        async with self._progress:
            self._progress.notify_all()
        sessions = [*self._others, *filter(None, [self.session])]
        await asyncio.gather(*(session.close() for session in sessions))

    def _open(self, connection: Connection, secrets: Secrets) -> Session:
        options = self.callbacks.session_options(connection.get("session_kwargs") or {})
        connection = {**connection, "session_kwargs": options}
        return Session(self.name, connection, secrets, self._want_listing, probe=self._probe)

    def _want_listing(self) -> None:
        self.listings_wanted += 1
        self._notified.set()

    async def _supervise(self) -> None:
        gap = _MIN_GAP
        while True:
            if await self._attempt():
                await self._pause(gap)
                gap = min(gap * 2, _MAX_GAP) if self._notified.is_set() else _MIN_GAP
                await self._until(self._notified.wait(), self.timeouts.refresh_interval)
            elif self.session and not self.session.ready.done() and not self.session.retired.done():
                await self._until(self._awaited.wait(), _LONGEST_START, self.session.ready)
            else:
                backoff = _FIRST_BACKOFF * 2 ** min(self._failures, 10)
                self._failures += 1
                await self._pause(min(backoff, IDLE_GAP) + random.uniform(0, _FIRST_BACKOFF))

    async def _attempt(self) -> bool:
        """Connect if need be, and list the tools. Returns True if that worked."""
        covered = self.listings_wanted
        try:
            try:
                session = await self._connected()
                self._notified.clear()
                covered = self.listings_wanted
                await self._list(session)
            except SessionExpired:
                await self._list(await self._connected())
        except Exception as error:
            failure = ServerError(self._secrets.hide(describe(error)))
            credentials = self.connection.get(KEY)
            rejections = credentials.rejections if credentials else ()
            failure.status = getattr(error, "status", None)
            failure.needs_sign_in = failure.status in rejections
            self._record(failure)
        else:
            self._record(None)
        finally:
            self.last_attempt = time.monotonic()
            async with self._progress:
                self._listings_settled = covered
                self._awaited.clear()
                self._progress.notify_all()
        return self.error is None

    async def _connected(self) -> Session:
        """Return an open session, and replace the last one if it has ended."""
        if (old := self.session) and old.retired.done():
            is_steady = old.ready.done() and time.monotonic() - old.born > _STEADY
            self._failures = 0 if is_steady else self._failures
            is_routine = isinstance(old.retired.result(), SessionExpired)
            was_needed = is_steady or old.was_called or self._awaited.is_set()
            if self.error is None and not (is_routine and was_needed):
                raise await old.failure()
            if self.connection["transport"] == "stdio":
                await old.close()
            else:
                self.release(old)
            self.session = None
        is_new = self.session is None
        session = self.session = self.session or self._open(self.connection, self._secrets)
        try:
            has_started = await session.started(self.timeouts.start if is_new else 0)
        except Fault:
            if not self._may_have_died_of_the_probe(session):
                raise
            self._probe = False
            await session.close()
            self.session = None
            try:
                return await self._connected()
            except Fault:
                self._probe = True
                raise
        if not has_started:
            if time.monotonic() - session.born > _LONGEST_START:
                session.end("it did not start")
            raise Fault(f"start timed out after {self.timeouts.start:g} s, and is still awaited")
        return session

    def _may_have_died_of_the_probe(self, session: Session) -> bool:
        """Some old servers exit on a request that they do not know. That is tried only at first."""
        is_first = self.tools is None and self._failures == 0
        is_child = self.connection["transport"] == "stdio"
        return self._probe and is_first and is_child and not session.wire.has_answered

    async def _list(self, session: Session) -> None:
        listing = await list_tools(session, self.connection, self.timeouts.list)
        listing.warn(self.name, self._left_out)
        self._left_out, self.tools = listing.left_out, listing.tools
        self.instructions = self._secrets.hide_in(session.ready.result().instructions)
        if time.monotonic() - session.born > _STEADY:
            self._failures = 0
        await self._publish(self)

    def _record(self, error: ServerError | None) -> None:
        if error and error.needs_sign_in and isinstance(self.connection[KEY], UserCredentials):
            logger.info("MCP server %r wants a user to sign in.", self.name)
        elif error and not self.error:
            logger.warning("MCP server %r failed, and will be retried: %s", self.name, error)
        elif self.error and not error:
            logger.info("MCP server %r is back.", self.name)
        self.error = error

    async def _pause(self, seconds: float) -> None:
        """Sleep, unless someone is waiting for the next listing."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._awaited.wait()

    async def _until(
        self, event: Awaitable[Any], timeout: float | None, *more: asyncio.Future[Any]
    ) -> None:
        """Wait for the event, one of these futures, or the end of the session."""
        waiting = asyncio.ensure_future(event)
        reasons = [waiting, *more, *([self.session.retired] if self.session else [])]
        try:
            await asyncio.wait(reasons, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
