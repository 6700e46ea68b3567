"""How long a run waits for something that may hang: a server, or `credentials` for it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum, auto

_TICKS = 40
# One user's trouble may be their own. It takes this many to show that a thing hangs for all.
_WITNESSES = 2
# While a thing hangs, runs that do not need it make this many attempts at a time, to see it return.
_PROBES = 3
_FADING = 0.9


class Urgency(Enum):
    """How much a run depends on a server."""

    WANTED = auto()
    """The run goes on without the server, once that is late."""
    HOPED_FOR = auto()
    """The run waits until the timeout, and not at all if an attempt has already timed out."""
    NEEDED = auto()
    """The run waits until the timeout, or only until it is late if an attempt has timed out."""
    CALL = auto()
    """The run waits until the timeout."""


async def be_patient(seconds: float) -> None:
    """Sleep for this long, or longer on a busy event loop, whose delays are no server's fault."""
    for _ in range(_TICKS):
        await asyncio.sleep(seconds / _TICKS)


@dataclass(eq=False)
class Attempt:
    user: Hashable
    task: asyncio.Task[None] | None = None
    is_late: bool = False
    has_failed: bool = False


class Attempts:
    """All users' attempts at one thing. What one of them learns spares the others a wait.

    An attempt is *late* once it has taken twice as long as the slowest recent answer, and at least
    `patience` seconds. It then goes on in the background.
    """

    def __init__(self, patience: float) -> None:
        self._patience, self._slowest = patience, 0.0
        self._under_way: dict[Hashable, Attempt] = {}
        # These two describe the time since the last answer.
        self._late_users: set[Hashable] = set()
        self._has_timed_out = False
        self._changed = asyncio.Event()

    def hangs_for(self, user: Hashable) -> bool:
        return user in self._late_users or len(self._late_users) >= _WITNESSES

    async def make(
        self, user: Hashable, work: Callable[[Attempt], Awaitable[None]], urgency: Urgency
    ) -> Attempt | None:
        """Start an attempt, or join this user's. Returns None if the run is not to wait for it."""
        if (attempt := self._under_way.get(user)) is None:
            if self._is_given_up(user, urgency) and len(self._under_way) >= _PROBES:
                return None
            attempt = self._start(user, work)
        assert attempt.task
        while not attempt.task.done():
            if not self._is_worth_waiting(attempt, urgency):
                return None
            await self._changed.wait()
        if attempt.task.cancelled():
            return None
        attempt.task.result()
        return attempt

    @asynccontextmanager
    async def timing(self, attempt: Attempt) -> AsyncIterator[None]:
        """Time the part of an attempt that waits for the answer. It sets `has_failed` itself."""

        async def notice_lateness() -> None:
            await be_patient(max(self._patience, 2 * self._slowest))
            self.mark_late(attempt)

        started, watcher = time.monotonic(), asyncio.create_task(notice_lateness())
        try:
            yield
        finally:
            watcher.cancel()
        if attempt.is_late and attempt.has_failed:
            self._has_timed_out = True
        else:
            self._late_users, self._has_timed_out = set(), False
            self._slowest = max(time.monotonic() - started, self._slowest * _FADING)

    def mark_late(self, attempt: Attempt) -> None:
        if not attempt.is_late:
            attempt.is_late = True
            if not self.hangs_for(attempt.user):
                self._late_users.add(attempt.user)
            self._announce()

    def cancel(self, user: Hashable) -> None:
        if (attempt := self._under_way.pop(user, None)) and attempt.task:
            attempt.task.cancel()

    def _is_given_up(self, user: Hashable, urgency: Urgency) -> bool:
        """True if a run does not wait at all, because of what earlier attempts have shown."""
        if urgency is Urgency.HOPED_FOR:
            return self._is_dead_for(user)
        return urgency is Urgency.WANTED and self.hangs_for(user)

    def _is_dead_for(self, user: Hashable) -> bool:
        return self._has_timed_out and self.hangs_for(user)

    def _is_worth_waiting(self, attempt: Attempt, urgency: Urgency) -> bool:
        if not attempt.is_late:
            return not self._is_given_up(attempt.user, urgency)
        is_patient = urgency is not Urgency.WANTED and not self._is_dead_for(attempt.user)
        return is_patient or urgency is Urgency.CALL

    def _start(self, user: Hashable, work: Callable[[Attempt], Awaitable[None]]) -> Attempt:
        attempt = self._under_way[user] = Attempt(user)

        async def run() -> None:
            await work(attempt)

        def finish(_: object) -> None:
            if self._under_way.get(user) is attempt:
                del self._under_way[user]
            self._announce()

        attempt.task = asyncio.create_task(run())
        attempt.task.add_done_callback(finish)
        return attempt

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
