"""The tools of HTTP servers that are listed and called as the user of each run."""

import asyncio
import logging
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool
from langgraph.runtime import get_runtime

from ...digests import digest
from ...errors import IndexUnavailableError
from ...index.core import IndexCore
from ...index.server_names import Registration
from ...index.user_catalog import Definition, UserDocuments, UserServers
from ...tools.resolver import NameResolver
from ...waiting import in_thread, settled
from ..auth.credentials import ASK_TO_SIGN_IN
from ..elicitation.attribution import ServerCall
from ..error_results import not_sent, not_this_users, sign_in_needed
from ..invoke import Send, call_tool
from ..listing import ListedTool
from ..loop import SessionLoop, UserLoop
from ..registrations import Registrations
from .pool import ConnectionPool
from .user_listing import UserListing

logger = logging.getLogger(__name__)

UserFunction = Callable[[Any], Any]
MakeTool = Callable[[ListedTool, str, str | None, Send], BaseTool]


class OpenPool(NamedTuple):
    """The pool and the event loops, which exist only while the servers are open."""

    pool: ConnectionPool
    loop: SessionLoop
    user_loop: UserLoop


class _AccountState(NamedTuple):
    listing: UserListing | None
    is_down: bool
    is_signed_out: bool


class UserTools:
    """Gives the index the tools of a run's user. The index calls it in that run's thread."""

    def __init__(
        self, user: UserFunction, index: IndexCore, resolver: NameResolver | None, make: MakeTool
    ) -> None:
        self._user, self._index, self._make = user, index, make
        self.registrations = Registrations(index, resolver, is_personal=True)
        self.open: OpenPool | None = None
        index.serve_users(self)

    @property
    def servers(self) -> Collection[str]:
        return self.registrations.by_name

    async def retire(self, names: Collection[str]) -> None:
        self.registrations.close(names)
        if self.open:
            await self.open.pool.drop(lambda account: account.name in names)
        await asyncio.to_thread(self._index.index_for_user, {})

    def servers_of(self, runtime: Any) -> UserServers:
        """Return what the servers list for this run's user. It blocks while they connect."""
        sources, open_ = self.registrations.by_name, self.open
        if not sources or not open_:
            return UserServers(down=[*sources])
        user = self._user_of(runtime)

        async def reach(name: str) -> _AccountState:
            async with open_.pool.using(user, name, to_call=False) as account:
                return _AccountState(account.listing, account.is_down, account.is_signed_out)

        async def reach_all() -> list[_AccountState]:
            return await asyncio.gather(*map(reach, sources))

        try:
            with open_.user_loop.blocked_by_this_thread():
                reached = open_.loop.submit(reach_all()).result()
        except ConnectionError:
            return UserServers(down=[*sources])
        states = dict(zip(sources.values(), reached, strict=True))
        listings = {source: each.listing for source, each in states.items() if each.listing}
        self._index_new(listings)
        indexed = {
            s: each.held for s, each in listings.items() if isinstance(each.held, UserDocuments)
        }
        unindexed = listings.keys() - indexed.keys()
        return UserServers(
            list(indexed.values()),
            [
                source.server
                for source, each in states.items()
                if each.is_down or source in unindexed
            ],
            [source.server for source, each in states.items() if each.is_signed_out],
            digest(ascii(user), 16),
        )

    def _user_of(self, runtime: Any) -> Hashable:
        if runtime is None:
            with suppress(RuntimeError):
                runtime = get_runtime()
        if runtime is None:
            raise RuntimeError("Each user has their own tools, so use them inside a graph's run.")
        user = settled(self._user(runtime), "user")
        if not isinstance(user, Hashable):
            raise TypeError(
                f"user= must return an id, such as a string, not a {type(user).__name__}."
            )
        return user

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
        user = await in_thread(lambda: self._user_of(None))
        if source.is_closed or not (open_ := self.open):
            return not_sent(call, source.server, "it is closed")

        async def send() -> Any:
            async with open_.pool.using(user, source.server, to_call=True) as account:
                if account.is_signed_out:
                    return sign_in_needed(call, source.server, ASK_TO_SIGN_IN)
                if not (server := account.server):
                    return not_sent(call, source.server, "all of its connections are in use")
                if server.tools is None:
                    return not_sent(call, source.server, str(server.error))
                versions = account.listing.versions if account.listing else {}
                if versions.get(tool) != version or call.tool not in versions:
                    return not_this_users(call)
                return await call_tool(server, call)

        return await open_.loop.run(send())
