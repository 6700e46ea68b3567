"""Keeping one server connected, and its tool list current."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..waiting import at_most
from .callbacks import Callbacks
from .config import Connection
from .connector import LONGEST_START, Connector
from .faults import Fault, ServerError, SessionExpired
from .health import Health
from .listing import ListedTool, list_tools
from .resources.survey import ResourceSurvey
from .transport.reconnect import IDLE_GAP
from .transport.session import Session

_FIRST_BACKOFF = 0.25
# A session that lasts this many seconds resets the backoff.
_STEADY = 30.0
# The pause between listings doubles while notifications keep coming, so a storm costs only a few.
_MIN_GAP = 0.05
_MAX_GAP = 2.0
# A `ttlMs` of 0 is the SDKs' default, so it must not cost a listing for each step of a run.
_SHORTEST_LIFETIME = 1.0
# A search or a call waits at most this long for an expired tool list to be fetched again.
_LONGEST_RENEWAL = 3.0

Publish = Callable[["Server"], Awaitable[None]]
"""Takes each new listing of a server."""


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
        publish: Publish,
        health: Health,
    ) -> None:
        self.name, self._health = name, health
        self.connector = Connector(name, connection, callbacks, self._want_listing)
        self.timeouts, self.callbacks = timeouts, callbacks
        self.tools: dict[str, ListedTool] | None = None
        """The tools of the last listing, which are kept while the server is down."""
        self.instructions: str | None = None
        self.error: ServerError | None = None
        self.is_closed = False
        self.last_attempt = 0.0
        self.listings_wanted = 1
        self.expires_at = math.inf
        """When the last listing's `ttlMs` runs out."""
        self._listings_settled = 0
        self._listed_on: Session | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._publish = publish
        self._left_out: dict[str, str] = {}
        self._resources = ResourceSurvey()
        self._failures = 0
        self._progress = asyncio.Condition()
        self._notified = asyncio.Event()
        self._awaited = asyncio.Event()
        self._task = asyncio.create_task(self._supervise())

    @property
    def connection(self) -> Connection:
        return self.connector.connection

    @property
    def session(self) -> Session | None:
        return self.connector.session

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

    def check(self) -> None:
        """List in the background, to learn whether a failed request means that it is down."""
        self._notified.set()

    @property
    def is_stale(self) -> bool:
        """True if the tool list has expired, or is being fetched again for that reason."""
        return self._renewal is not None or time.monotonic() > self.expires_at

    async def renew_listing(self) -> None:
        """Fetch the tool list again if it has expired. A slow server is waited for only once."""

        async def renew() -> None:
            try:
                await at_most(_LONGEST_RENEWAL, self.refresh())
            finally:
                self._renewal = None

        if self.is_stale and not self._renewal:
            # If this listing fails, the supervisor retries it like any other.
            self._renewal, self.expires_at = asyncio.create_task(renew()), math.inf
        if self._renewal:
            await asyncio.shield(self._renewal)

    async def settled(self) -> None:
        """Wait until every listing that was asked for so far has succeeded or failed."""
        wanted = self.listings_wanted
        async with self._progress:
            while self._listings_settled < wanted and not self.is_closed:
                self._awaited.set()
                await self._progress.wait()

    async def finish_calls(self, seconds: float) -> None:
        """Wait at most this long for the requests that are under way."""
        if self.session:
            await at_most(seconds, self.session.idle())

    async def close(self) -> None:
        self.is_closed = True
        self._task.cancel()
        await asyncio.wait([self._task])
        async with self._progress:
            self._progress.notify_all()
        await self.connector.close()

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
                await self._until(self._awaited.wait(), LONGEST_START, self.session.ready)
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
            failure = ServerError(self.connector.secrets.describe(error))
            if isinstance(error, Fault):
                failure.status, failure.challenge = error.status, error.challenge
                failure.needs_sign_in = error.needs_sign_in
            self.error = failure
            self._health.record_failure(failure)
        else:
            self.error = None
            self._health.record_listing(len(self.tools or ()))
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
            was_needed = is_steady or old.was_called or self._awaited.is_set()
            if self.error is None and not (old.has_expired and was_needed):
                raise await old.failure()
        return await self.connector.connect(self.timeouts.start)

    async def _list(self, session: Session) -> None:
        has_worked = session is self._listed_on and bool(self.tools)
        listing = await list_tools(
            session, self.connection, self._resources, self.timeouts.list, has_worked=has_worked
        )
        listing.warn(self.name, self._left_out)
        self._left_out, self.tools, self._listed_on = listing.left_out, listing.tools, session
        client = session.ready.result()
        self.instructions = session.secrets.hide_in(client.instructions)
        if time.monotonic() - session.born > _STEADY:
            self._failures = 0
        await self._publish(self)
        # A server that we are subscribed to tells us when its list is out of date.
        default = math.inf if client.must_subscribe else _SHORTEST_LIFETIME
        self.expires_at = time.monotonic() + (listing.lifetime or default)

    async def _pause(self, seconds: float) -> None:
        """Sleep, unless someone is waiting for the next listing."""
        await at_most(seconds, self._awaited.wait())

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
