"""The tools of HTTP servers that are listed and called as the user of each run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from langchain_core.tools import BaseTool

from ...errors import IndexUnavailableError
from ...index.core import IndexCore
from ...index.server_names import Registration
from ...index.user_catalog import Definition, Need, UserDocuments, UserServers
from ...tools.resolver import NameResolver
from ...waiting import in_thread
from ..auth.credentials import ASK_TO_SIGN_IN
from ..elicitation.attribution import ServerCall
from ..error_results import not_sent, not_this_users, sign_in_needed
from ..invoke import Send, call_tool, on_session, unavailable
from ..listing import ListedTool
from ..loop import SessionLoop, UserLoop
from ..registrations import Registrations
from ..supervisor import Server
from ..transport.session import Session
from .account import SHARED
from .accounts import Accounts
from .attempts import Urgency
from .resets import SessionResets
from .runs import Run, Runs, UserFunction
from .user_listing import UserListing

logger = logging.getLogger(__name__)

MakeTool = Callable[[ListedTool, str, str | None, Send], BaseTool]

_T = TypeVar("_T")


class OpenAccounts(NamedTuple):
    """The users' accounts and the event loops, which exist only while the servers are open."""

    accounts: Accounts
    loop: SessionLoop
    user_loop: UserLoop


class UserTools:
    """Gives the index the tools of a run's user. The index calls it in that run's thread."""

    def __init__(
        self, user: UserFunction, index: IndexCore, resolver: NameResolver | None, make: MakeTool
    ) -> None:
        self._runs, self._index, self._make = Runs(user), index, make
        self.registrations = Registrations(index, resolver, is_personal=True)
        self.open: OpenAccounts | None = None
        self._resets = SessionResets()
        index.serve_users(self)

    @property
    def servers(self) -> Collection[str]:
        return self.registrations.by_name

    def connected(self, name: str) -> list[Server]:
        return self.open.accounts.connected(name) if self.open else []

    async def refresh(self) -> None:
        if self.open:
            await self.open.accounts.refresh()

    async def retire(self, names: Collection[str]) -> None:
        self.registrations.close(names)
        if self.open:
            await self.open.accounts.drop_servers(names)
        await asyncio.to_thread(self._index.index_for_user, {})

    async def disconnect(self, user: Hashable) -> None:
        self._resets.forget(user)
        if self.open:
            await self.open.accounts.drop_user(user)

    async def close(self) -> None:
        if self.open:
            self.open.accounts.stop()
            await self.retire(self.servers)
            self.open = None

    def servers_of(self, runtime: Any, need: Need) -> UserServers:
        """Return what the servers list for this run's user. It blocks while needed ones connect."""
        sources, open_ = self.registrations.by_name, self.open
        if not sources or not open_:
            return UserServers(down=[*sources])
        run = self._runs.of(runtime)
        if urgencies := _urgencies(need, sources):
            with suppress(ConnectionError), open_.user_loop.blocked_by_this_thread():
                open_.loop.submit(self._reach(run, urgencies, need.is_search)).result()
        accounts = open_.accounts.known(run.user)

        def is_confirmed(name: str) -> bool:
            """A search shows a listing only if `credentials` has vouched for it in this run."""
            return not need.is_search or name in run.asked or run.user is SHARED

        listings = {
            source: listing
            for name, source in sources.items()
            if (account := accounts.get(name)) and (listing := account.listing)
            if run.can_use_listing(account) and is_confirmed(name)
        }
        self._index_new(listings)
        indexed = {
            source.server: each.held
            for source, each in listings.items()
            if isinstance(each.held, UserDocuments)
        }
        signed_out = [n for n in sources if n in accounts and accounts[n].is_signed_out]
        unlisted = [name for name in sources if name not in indexed and name not in signed_out]
        down = [name for name in indexed if accounts[name].is_down]
        down += [name for name in unlisted if name in urgencies]
        return UserServers(
            [*indexed.values()], down, signed_out, run.user_digest, unlisted, sources
        )

    async def on_session(self, name: str, work: Callable[[Session, float], Awaitable[_T]]) -> _T:
        """Run `work`, which only reads, on the session of the current run's user."""
        run = await in_thread(self._runs.of)
        if not (open_ := self.open):
            raise unavailable(name, None)

        async def read() -> _T:
            if name not in self.servers:
                raise unavailable(name, None)
            async with open_.accounts.calling(run, name) as account:
                if account.is_signed_out or not account.server:
                    raise unavailable(
                        name, ASK_TO_SIGN_IN if account.is_signed_out else account.failure
                    )
                return await on_session(account.server, work)

        return await open_.loop.run(read())

    async def _reach(self, run: Run, urgencies: dict[str, Urgency], is_search: bool) -> None:
        async def reach(name: str) -> None:
            if self.open and name in self.servers:
                await self.open.accounts.reach(run, name, urgencies[name], is_search=is_search)

        await asyncio.gather(*map(reach, urgencies))

    def _index_new(self, listings: dict[Registration, UserListing]) -> None:
        """Index new listings in one step, so that names follow the order of the servers."""
        held = {source: listing.held for source, listing in listings.items()}
        new = {
            source: self._definitions(source, listings[source].versions, *each)
            for source, each in held.items()
            if not isinstance(each, UserDocuments)
        }
        try:
            for source, own in (self._index.index_for_user(new) if new else {}).items():
                listings[source].held = own
        except IndexUnavailableError as error:
            logger.warning("A user's tools could not be indexed, and are tried again: %s", error)

    def _definitions(
        self,
        source: Registration,
        versions: dict[str, str],
        tools: dict[str, ListedTool],
        instructions: str | None,
    ) -> dict[str, Definition]:
        def make(name: str) -> BaseTool:
            send = partial(self._send, source, name, versions[name])
            return self._make(tools[name], source.server, instructions, send)

        return {name: Definition(versions[name], partial(make, name)) for name in tools}

    async def _send(self, source: Registration, tool: str, version: str, call: ServerCall) -> Any:
        """Send a call as the current run's user. All users share one tool object."""
        run = await in_thread(self._runs.of)
        if not (open_ := self.open):
            return not_sent(call, source.server, "it is closed")

        async def send() -> Any:
            if source.is_closed:
                return not_sent(call, source.server, "it is closed")
            async with open_.accounts.calling(run, source.server) as account:
                if account.is_signed_out:
                    return sign_in_needed(call, source.server, ASK_TO_SIGN_IN)
                if not (account.server and run.can_use_listing(account)):
                    return not_sent(call, source.server, account.failure or "it is closed")
                versions = account.listing.versions if account.listing else {}
                if versions.get(tool) != version or call.tool not in versions:
                    return not_this_users(call)
                with self._resets.watching(run, account, call.caller) as is_reset:
                    return await call_tool(account.server, call, is_reset)

        return await open_.loop.run(send())


def _urgencies(need: Need, sources: dict[str, Registration]) -> dict[str, Urgency]:
    """Return the servers that a step has to contact, and how long it waits for each."""
    used = [each for name, each in sources.items() if name in need.wanted or name in need.required]
    # A server's first listing names its tools, and earlier servers get to choose first.
    ahead = [other for each in used if each.is_awaited for other in each.ahead if other.is_awaited]
    otherwise = Urgency.HOPED_FOR if need.is_last_hope else Urgency.WANTED
    return {each.server: Urgency.WANTED for each in ahead} | {
        each.server: Urgency.NEEDED if each.server in need.required else otherwise for each in used
    }
