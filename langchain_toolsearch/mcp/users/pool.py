"""The connection pool for users: it connects on demand, and closes idle connections."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial

from ..auth.credentials import Headers, UserCredentials
from ..supervisor import Server
from .user_listing import UserListing

SHARED = None
"""The user id that stands for a server's shared connection."""
REFUSALS = UserCredentials.rejections

# Refused credentials are tried again only after this many seconds. New ones are tried at once.
_RETRY_GAP = 5.0

Publish = Callable[[Server], Awaitable[None]]


@dataclass(eq=False)
class Account:
    """One user's connection to one server, and what that server lists for them."""

    user: Hashable
    name: str
    server: Server | None = None
    credentials: UserCredentials | None = None
    listing: UserListing | None = None
    """The user's tools. They outlast the connection, so that a search need not open one."""
    is_signed_out: bool = False
    fresh_until: float = 0.0
    """While there is no connection, the listing or the refusal is trusted until this time."""
    used: float = field(default_factory=time.monotonic)
    in_use: int = 0
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_down(self) -> bool:
        return not self.is_signed_out and (self.server.is_down if self.server else not self.listing)


@dataclass(frozen=True)
class PoolLimits:
    """The most connections that may be open, and the pool's times in seconds."""

    connections: int
    idle: float
    listing_age: float
    wait: float


class ConnectionPool:
    """Keeps each user's connections, under one cap. It runs on the sessions' event loop.

    Args:
        limits: The cap, and the times in seconds.
        ask: Gives a user's credentials for a server.
        launch: Connects with a user's credentials, or makes the shared connection for None.
    """

    def __init__(
        self,
        limits: PoolLimits,
        ask: Callable[[Hashable, str], Awaitable[Headers | None]],
        launch: Callable[[str, UserCredentials | None, Publish], Server],
    ) -> None:
        self._limits, self._ask, self._launch = limits, ask, launch
        self._accounts: dict[tuple[Hashable, str], Account] = {}
        self.connected: dict[Account, Server] = {}
        # A connection counts against the cap until it has finished closing.
        self._capacity = asyncio.Semaphore(limits.connections)
        self._waiting = 0
        self._closing: set[asyncio.Task[None]] = set()
        self._is_closed = False
        self._sweeper = asyncio.create_task(self._sweep(), context=Context())

    @asynccontextmanager
    async def using(self, user: Hashable, name: str, *, to_call: bool) -> AsyncIterator[Account]:
        """Yield the user's account, or the shared one, and keep it open until the block ends."""
        if (account := self._accounts.get((user, name))) is None:
            account = self._accounts[user, name] = Account(user, name)
        account.in_use += 1
        try:
            async with account.connecting:
                is_own = await self._prepare(account, to_call)
            if is_own:
                yield account
            else:
                async with self.using(SHARED, name, to_call=to_call) as shared:
                    yield shared
        finally:
            account.in_use -= 1
            account.used = time.monotonic()
            self._make_room()

    async def refresh(self) -> None:
        for account in self._accounts.values():
            account.fresh_until = 0.0
        await asyncio.gather(*(server.refresh() for server in self.connected.values()))

    async def drop(self, chosen: Callable[[Account], bool]) -> None:
        """Close and forget the accounts for which `chosen` is true."""
        self._forget(filter(chosen, self._accounts.values()))
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self) -> None:
        self._is_closed = True
        self._sweeper.cancel()
        await self.drop(lambda _: True)

    async def _prepare(self, account: Account, to_call: bool) -> bool:
        """Connect if that is needed. Returns False if the user gets the shared connection."""
        self._notice_refusal(account)
        is_fresh = time.monotonic() < account.fresh_until
        if not account.server and (to_call or not (account.listing and is_fresh)):
            headers = None
            if account.user is not SHARED:
                headers = await self._ask(account.user, account.name)
                refused = account.credentials if account.is_signed_out and is_fresh else None
                if not headers or (refused and refused.headers == headers):
                    account.listing, account.is_signed_out = None, True
                    return headers is not None
            elif account.is_signed_out and is_fresh:
                return True
            await self._connect(account, headers)
        if account.server and not account.server.last_attempt:
            await account.server.settled()
            self._notice_refusal(account)
        elif account.server and account.server.is_stale:
            await account.server.renew_listing()
            self._notice_refusal(account)
        return True

    def _notice_refusal(self, account: Account) -> None:
        """Mark the account as signed out if the server has rejected its credentials."""
        server, credentials = account.server, account.credentials
        is_refused = server and server.error and server.error.status in REFUSALS
        is_withdrawn = server and credentials and credentials.are_withdrawn and account.in_use == 1
        if is_refused or is_withdrawn:
            self._disconnect(account)
            account.listing, account.is_signed_out = None, True
            account.fresh_until = time.monotonic() + _RETRY_GAP

    async def _connect(self, account: Account, headers: Headers | None) -> None:
        account.is_signed_out = False
        self._waiting += 1
        try:
            self._make_room()
            async with asyncio.timeout(self._limits.wait):
                await self._capacity.acquire()
        except TimeoutError:
            return
        finally:
            self._waiting -= 1
        if self._is_closed or self._accounts.get((account.user, account.name)) is not account:
            self._capacity.release()
            return

        async def publish(server: Server) -> None:
            listing = await asyncio.to_thread(UserListing.of, server)
            if account.server is server and listing != account.listing:
                account.listing = listing

        ask = partial(self._ask, account.user, account.name)
        account.credentials = UserCredentials(headers, ask) if headers else None
        # The connection outlives this run, and must not keep the run's context.
        server = Context().run(self._launch, account.name, account.credentials, publish)
        account.server = self.connected[account] = server

    def _make_room(self) -> None:
        """Close the connections that have been idle longest, until the cap is kept."""
        while len(self.connected) + self._waiting > self._limits.connections:
            if not (idle := [each for each in self.connected if not each.in_use]):
                return
            self._disconnect(min(idle, key=lambda each: each.used))

    def _disconnect(self, account: Account) -> None:
        if (server := self.connected.pop(account, None)) is None:
            return
        account.server = None
        fresh_until = min(time.monotonic() + self._limits.listing_age, server.expires_at)
        account.fresh_until = 0.0 if server.error else fresh_until
        closing = asyncio.create_task(server.close(), context=Context())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        closing.add_done_callback(lambda _: self._capacity.release())

    def _forget(self, accounts: Iterable[Account]) -> None:
        for account in list(accounts):
            self._disconnect(self._accounts.pop((account.user, account.name)))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(self._limits.idle / 10)
            oldest = time.monotonic() - self._limits.idle
            self._forget(a for a in self._accounts.values() if not a.in_use and a.used < oldest)
