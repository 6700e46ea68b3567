"""Keeping each user's credentials, connections and listings current, when a run needs them."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial

from ..auth.credentials import Headers, UserCredentials
from ..supervisor import Publish, Server
from .account import SHARED, Account
from .attempts import Attempt, Attempts, Urgency
from .pool import ConnectionPool, PoolLimits
from .runs import Run
from .user_listing import UserListing

# A refusal or a failure is tried again after this many seconds. New credentials are tried at once.
_RETRY_GAP = 5.0
_PATIENCE = 2.0
_POOL_IS_FULL = "all of its connections are in use"


@dataclass
class _User:
    accounts: dict[str, Account] = field(default_factory=dict)
    """A change replaces this dict, since other threads read it."""
    seen: float = field(default_factory=time.monotonic)


class Accounts:
    """The accounts of all users. Only `known` may be called outside the sessions' event loop.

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
        patience = min(_PATIENCE, limits.start / 4)
        self._pool = ConnectionPool(limits, patience)
        self._users: dict[Hashable, _User] = {}
        self._asking: dict[str, Attempts] = defaultdict(lambda: Attempts(patience))
        self._listing: dict[str, Attempts] = defaultdict(lambda: Attempts(patience))
        self._sweeper = asyncio.create_task(self._sweep(), context=Context())

    def known(self, user: Hashable) -> dict[str, Account]:
        """Return the account that serves this user at each server, and note that they are here."""
        if (entry := self._users.get(user)) is None:
            return {}
        entry.seen = time.monotonic()
        own = entry.accounts
        shared = self.known(SHARED) if any(each.uses_shared for each in own.values()) else {}
        serving = {n: shared.get(n) if each.uses_shared else each for n, each in own.items()}
        return {name: each for name, each in serving.items() if each}

    def connected(self, name: str | None = None) -> list[Server]:
        return [a.server for a in self._all() if a.server and name in (None, a.name)]

    async def reach(self, run: Run, name: str, urgency: Urgency, *, is_search: bool) -> None:
        """Bring the user's listing up to date, if that takes no longer than the run should wait."""
        account = await self._signed_in(run, name, urgency)
        if account and (not run.can_use_listing(account) or (is_search and account.has_expired)):
            await self._list(run, account, urgency)

    @asynccontextmanager
    async def calling(self, run: Run, name: str) -> AsyncIterator[Account]:
        """Yield the account that serves the user. It is connected if that was possible."""
        if not (account := await self._signed_in(run, name, Urgency.CALL)):
            yield Account(run.user, name, is_signed_out=True)
            return
        with self._pool.using(account, to_call=True):
            if account.server and run.can_use_listing(account):
                await account.server.renew_listing()
            else:
                await self._list(run, account, Urgency.CALL)
            yield account
        self.known(run.user)

    async def refresh(self) -> None:
        for account in self._all():
            account.fresh_until = 0.0
        await asyncio.gather(*(server.refresh() for server in self.connected()))

    async def drop_user(self, user: Hashable) -> None:
        self._forget(self._users[user].accounts.values() if user in self._users else ())
        await self._pool.closed()

    async def drop_servers(self, names: Iterable[str]) -> None:
        for name in names:
            self._forget(each for each in self._all() if each.name == name)
            self._asking.pop(name, None)
            self._listing.pop(name, None)
        await self._pool.closed()

    def stop(self) -> None:
        self._sweeper.cancel()

    async def _signed_in(self, run: Run, name: str, urgency: Urgency) -> Account | None:
        """Return the account that serves the user, or None if it has no credentials to try."""
        account = self._account(run.user, name)
        self._notice_refusal(account)
        if run.user is not SHARED and self._must_ask(run, account, urgency):
            ask = partial(self._ask_for, account)
            if not (attempt := await self._asking[name].make(run.user, ask, urgency)):
                return None
            run.asked[name] = math.inf if attempt.is_late else time.monotonic()
            run.versions[account] = account.version
        if account.uses_shared:
            self._notice_refusal(account := self._account(SHARED, name))
        is_withdrawn = account.user is not SHARED and not account.credentials
        return None if is_withdrawn or time.monotonic() < account.refused_until else account

    @staticmethod
    def _must_ask(run: Run, account: Account, urgency: Urgency) -> bool:
        """A run asks once. It asks again only if the user may have signed in meanwhile."""
        if (asked := run.asked.get(account.name)) is None:
            return True
        has_answer = account.credentials or account.uses_shared
        gap = 0 if urgency in (Urgency.NEEDED, Urgency.CALL) else _RETRY_GAP
        return time.monotonic() > asked + gap if account.is_signed_out else not has_answer

    async def _ask_for(self, account: Account, attempt: Attempt) -> None:
        async with self._asking[account.name].timing(attempt):
            headers = await self._ask(account.user, account.name)
            attempt.has_failed = headers == {}
        account.uses_shared = headers is None
        if headers and headers == account.headers:
            return
        account.version += 1
        account.is_signed_out, account.refused_until = False, 0.0
        if headers and account.credentials and headers.keys() == account.credentials.headers.keys():
            # The session goes on with the new token, unless the server ties it to the first.
            account.credentials.headers, account.credentials.are_withdrawn = headers, False
            return
        self._disconnect(account)
        ask = partial(self._ask, account.user, account.name)
        account.credentials = UserCredentials(headers, ask) if headers else None
        if headers == {}:
            account.sign_out()

    async def _list(self, run: Run, account: Account, urgency: Urgency) -> None:
        """Connect or list again. A run waits for a server to time out only once."""
        retry_at = run.retry_at.get(account.name, 0.0)
        if retry_at == math.inf or (urgency is not Urgency.CALL and time.monotonic() < retry_at):
            return
        attempts, work = self._listing[account.name], partial(self._attempt_listing, account)
        attempt = await attempts.make(account.user, work, urgency)
        if attempt and not attempt.has_failed and not run.can_use_listing(account):
            # That was another run's attempt, which began with earlier credentials.
            attempt = await attempts.make(account.user, work, urgency)
        if attempt and attempt.has_failed:
            gap = math.inf if attempt.is_late else _RETRY_GAP
            run.retry_at[account.name] = time.monotonic() + gap

    async def _attempt_listing(self, account: Account, attempt: Attempt) -> None:
        attempts = self._listing[account.name]
        if self._users.get(account.user, _User()).accounts.get(account.name) is not account:
            # The user has been disconnected, or the server removed, since the run began to wait.
            attempt.has_failed = True
            return
        with self._pool.using(account):
            if is_new := account.server is None:
                hangs = attempts.hangs_for(account.user)
                on_stuck = partial(attempts.mark_late, attempt)
                if not await self._pool.take_place(account, on_stuck, hangs=hangs):
                    account.failure, attempt.has_failed, attempt.is_late = _POOL_IS_FULL, True, True
                    return
                self._connect(account)
            server, version = account.server, account.version
            assert server
            async with attempts.timing(attempt):
                await (server.settled() if is_new else server.refresh())
                attempt.has_failed = server.error is not None
            account.failure = str(server.error) if server.error else None
            if not server.error:
                account.is_signed_out, account.listed_version = False, version
            elif _is_refused(server):
                self._refuse(account)
            elif not account.has_session_state:
                # The next run that needs this server tries again, so no retry holds a place.
                self._pool.close(account)

    def _connect(self, account: Account) -> None:
        async def publish(server: Server) -> None:
            listing = await asyncio.to_thread(UserListing.of, server)
            if account.server is server and listing != account.listing:
                account.listing = listing

        # The connection outlives this run, and must not keep the run's context.
        account.server = Context().run(self._launch, account.name, account.credentials, publish)

    def _notice_refusal(self, account: Account) -> None:
        """Act on what the connection has found out since the last listing."""
        is_withdrawn = account.credentials and account.credentials.are_withdrawn
        if is_withdrawn and not self._pool.is_in_use(account):
            self._disconnect(account)
            account.credentials = None
            account.sign_out()
        elif _is_refused(account.server) and account.listed_version == account.version:
            self._refuse(account)

    def _refuse(self, account: Account) -> None:
        """Sign the account out. A session with state stays open for the user's next token."""
        account.sign_out()
        account.refused_until = time.monotonic() + _RETRY_GAP
        if not account.has_session_state:
            self._pool.close(account)

    def _account(self, user: Hashable, name: str) -> Account:
        entry = self._users.setdefault(user, _User())
        if name not in entry.accounts:
            entry.accounts = {**entry.accounts, name: Account(user, name)}
        return entry.accounts[name]

    def _all(self) -> list[Account]:
        return [account for entry in self._users.values() for account in entry.accounts.values()]

    def _forget(self, accounts: Iterable[Account]) -> None:
        for account in list(accounts):
            entry = self._users[account.user]
            entry.accounts = {n: each for n, each in entry.accounts.items() if each is not account}
            if not entry.accounts:
                del self._users[account.user]
            self._asking[account.name].cancel(account.user)
            self._disconnect(account)

    def _disconnect(self, account: Account) -> None:
        self._listing[account.name].cancel(account.user)
        self._pool.close(account)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(self._limits.idle / 10)
            oldest = time.monotonic() - self._limits.idle
            for entry in [each for each in self._users.values() if each.seen < oldest]:
                if not any(map(self._pool.is_in_use, entry.accounts.values())):
                    self._forget(entry.accounts.values())


def _is_refused(server: Server | None) -> bool:
    return bool(server and server.error and server.error.status in UserCredentials.rejections)
