"""The connection pool for users: which connections stay open under the cap."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass
from typing import NamedTuple

from .account import Account
from .attempts import be_patient

# Idle sessions that have served a call are safe while they hold at most this share of the places.
_PROTECTED_SHARE = 0.75


class PoolLimits(NamedTuple):
    """The most connections that may be open, and the pool's times in seconds."""

    connections: int
    idle: float
    listing_age: float
    start: float


@dataclass(eq=False)
class _Place:
    """One connection's place under the cap."""

    server: str
    is_stuck: bool = False
    """True while its server keeps it waiting. It then counts only against that server."""
    watcher: asyncio.Task[None] | None = None


class _Waiter(NamedTuple):
    place: _Place
    granted: asyncio.Future[asyncio.Task[None] | None]
    """Gets the closing of the connection whose place this one takes, if there is one."""
    on_stuck: Callable[[], None]


class ConnectionPool:
    """Gives out the places under the cap. It runs on the sessions' event loop.

    Args:
        limits: The cap, and the times in seconds.
        patience: The seconds for which a busy connection may keep other servers' users waiting.
    """

    def __init__(self, limits: PoolLimits, patience: float) -> None:
        self._limits, self._size, self._patience = limits, limits.connections, patience
        # The account that was used longest ago comes first.
        self._held: dict[Account, _Place] = {}
        self._being_freed: set[_Place] = set()
        self._uses: Counter[Account] = Counter()
        self._calls: Counter[Account] = Counter()
        self._waiting: dict[Account, _Waiter] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def is_in_use(self, account: Account) -> bool:
        return account in self._uses

    @contextmanager
    def using(self, account: Account, *, to_call: bool = False) -> Iterator[None]:
        """Keep the account's connection open until the block ends."""
        if not self.is_in_use(account) and (place := self._held.get(account)):
            self._watch(place)
        counters = [self._uses, self._calls] if to_call else [self._uses]
        for counter in counters:
            counter[account] += 1
        try:
            yield
        finally:
            for counter in counters:
                counter[account] -= 1
                if not counter[account]:
                    del counter[account]
            if place := self._held.pop(account, None):
                self._held[account], place.is_stuck = place, False
                self._watch(place, is_busy=self.is_in_use(account))
            self._hand_out()

    async def take_place(
        self, account: Account, on_stuck: Callable[[], None], *, hangs: bool
    ) -> bool:
        """Wait for a place, inside `using`. `hangs` says that the server is known to hang.

        `on_stuck` is called if the places that it waits for are all stuck.
        """
        place, granted = _Place(account.name, hangs), asyncio.get_running_loop().create_future()
        self._waiting[account] = _Waiter(place, granted, on_stuck)
        try:
            self._hand_out()
            await asyncio.wait([granted], timeout=self._limits.start)
        finally:
            self._waiting.pop(account, None)
        if granted.done() and (eviction := granted.result()):
            await asyncio.shield(eviction)
        if granted.done():
            self._watch(place)
        return granted.done()

    def close(self, account: Account) -> None:
        """Close the account's connection. Its place is free once it has closed, or is stuck."""
        if place := self._held.get(account):
            self._being_freed.add(place)

            def free(_: object) -> None:
                self._being_freed.discard(place)
                self._hand_out()

            self._evict(account).add_done_callback(free)

    async def closed(self) -> None:
        """Wait for the connections that are closing."""
        if self._closing:
            await asyncio.wait(self._closing)

    def _hand_out(self) -> None:
        """Give places to those who wait, calls first, and close what is over the cap."""
        # This has each server that can get no place now, and whether it will have a long wait.
        blocked: dict[str, bool] = {}
        for account in sorted(self._waiting, key=lambda each: each not in self._calls):
            if account.name not in blocked and (rivals := self._grant(account)):
                blocked[account.name] = all(place.is_stuck for place in rivals)
            if blocked.get(account.name):
                self._waiting[account].on_stuck()
        # Connections that were stuck count again, which may be too many.
        if len(self._held) > self._size:
            extra = sum(not place.is_stuck for place in self._held.values()) - self._size
            spare = [a for a in self._held if not (self.is_in_use(a) or a.has_session_state)]
            for account in spare[: max(extra, 0)]:
                self.close(account)

    def _grant(self, account: Account) -> set[_Place]:
        """Give a waiting account its place, or else return the places that it must wait for."""
        eviction = None
        if rivals := self._rivals(self._waiting[account].place):
            if not (victim := self._victim(rivals)):
                return rivals
            victim.was_evicted |= victim.has_session_state
            eviction = self._evict(victim)
        self._held[account], granted, _ = self._waiting.pop(account)
        granted.set_result(eviction)
        return set()

    def _rivals(self, new: _Place) -> set[_Place]:
        """Return the places of which one must be freed for a new one, or none if there is room."""
        places = [*self._held.values(), *self._being_freed]
        if len(places) < self._size:
            return set()
        if len(of_its_server := {p for p in places if p.server == new.server}) >= self._size:
            return of_its_server
        counted = {place for place in places if not place.is_stuck}
        return counted if len(counted) >= self._size and not new.is_stuck else set()

    def _victim(self, rivals: set[_Place]) -> Account | None:
        """Choose the idle connection to close, or None if it is better to wait for a busy one."""
        with_state = []
        for account, place in self._held.items():
            if place in rivals and not self.is_in_use(account):
                if not account.has_session_state:
                    return account
                with_state.append(account)
        soon_free = sum(not place.is_stuck for place in rivals) - len(with_state)
        is_protected = soon_free and len(with_state) <= self._size * _PROTECTED_SHARE
        return None if is_protected else next(iter(with_state), None)

    def _evict(self, account: Account) -> asyncio.Task[None]:
        """Close a connection. The task ends when it has closed, or has taken too long to."""
        place, server, account.server = self._held.pop(account), account.server, None
        self._watch(place, is_busy=False)
        closing = []
        if server:
            fresh_until = min(time.monotonic() + self._limits.listing_age, server.expires_at)
            account.fresh_until = 0.0 if server.error else fresh_until
            closing.append(asyncio.create_task(server.close(), context=Context()))
            self._closing.add(closing[0])
            closing[0].add_done_callback(self._closing.discard)

        async def wait() -> None:
            if closing and not place.is_stuck:
                await asyncio.wait(closing, timeout=self._patience)

        return asyncio.create_task(wait(), context=Context())

    def _watch(self, place: _Place, *, is_busy: bool = True) -> None:
        """Start again to count the time for which a connection waits for its server."""

        async def notice_stuck() -> None:
            await be_patient(self._patience)
            place.is_stuck = True
            self._hand_out()

        if place.watcher:
            place.watcher.cancel()
        place.watcher = asyncio.create_task(notice_stuck(), context=Context()) if is_busy else None
