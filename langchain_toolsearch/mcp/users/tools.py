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
from ...index.server_names import Seat
from ...index.tool_index import ToolIndex
from ...index.user_catalog import Definition, Shelf
from ...index.view import Share
from ...tools.resolver import NameResolver
from ...waiting import in_thread, settled
from ..auth.credentials import ASK_TO_SIGN_IN
from ..elicitation.attribution import Call
from ..invoke import Send, call_tool
from ..listing import ListedTool
from ..loop import LoopThread, UserLoop
from ..outcomes import not_sent, not_this_users, sign_in_needed
from .pool import ConnectionPool
from .user_listing import UserListing

logger = logging.getLogger(__name__)

UserFunction = Callable[[Any], Any]
MakeTool = Callable[[ListedTool, str, str | None, Send], BaseTool]


class OpenPool(NamedTuple):
    """The pool and the event loops, which exist only while the servers are open."""

    accounts: ConnectionPool
    loop: LoopThread
    user_loop: UserLoop


class _AccountState(NamedTuple):
    listing: UserListing | None
    is_down: bool
    is_signed_out: bool


class UserTools:
    """Gives the index the tools of a run's user. The index calls it in that run's thread."""

    def __init__(
        self, user: UserFunction, index: ToolIndex, resolver: NameResolver | None, make: MakeTool
    ) -> None:
        self._user, self._index, self._resolver, self._make = user, index, resolver, make
        # Replaced, never changed in place, since other threads read it.
        self._seats: dict[str, Seat] = {}
        self.open: OpenPool | None = None
        index.serve_users(self)

    @property
    def servers(self) -> Collection[str]:
        return self._seats

    def expect(self, name: str) -> None:
        """Reserve a server's place in the order in which tool names are handed out."""
        if name not in self._seats:
            ahead = [seat for seat in self._seats.values() if seat.is_awaited]
            seat = self._index.new_seat(name, self._resolver, ahead, is_personal=True)
            self._seats = {**self._seats, name: seat}

    async def retire(self, names: Collection[str]) -> None:
        for name in names:
            self._seats[name].is_closed = True
        self._seats = {name: seat for name, seat in self._seats.items() if name not in names}
        if self.open:
            await self.open.accounts.drop(lambda account: account.name in names)
        await asyncio.to_thread(self._index.shelve, {})

    def share_of(self, runtime: Any) -> Share:
        """Return what the servers list for this run's user. It blocks while they connect."""
        seats, open_ = self._seats, self.open
        if not seats or not open_:
            return Share(down=[*seats])
        user = self._user_of(runtime)

        async def reach(name: str) -> _AccountState:
            async with open_.accounts.using(user, name, to_call=False) as account:
                return _AccountState(account.listing, account.is_down, account.is_signed_out)

        async def reach_all() -> list[_AccountState]:
            return await asyncio.gather(*map(reach, seats))

        try:
            with open_.user_loop.blocked_by_this_thread():
                reached = open_.loop.submit(reach_all()).result()
        except ConnectionError:
            return Share(down=[*seats])
        standings = dict(zip(seats.values(), reached, strict=True))
        listings = {seat: each.listing for seat, each in standings.items() if each.listing}
        self._shelve(listings)
        shelves = {s: each.held for s, each in listings.items() if isinstance(each.held, Shelf)}
        unindexed = listings.keys() - shelves.keys()
        return Share(
            list(shelves.values()),
            [seat.server for seat, each in standings.items() if each.is_down or seat in unindexed],
            [seat.server for seat, each in standings.items() if each.is_signed_out],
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

    def _shelve(self, listings: dict[Seat, UserListing]) -> None:
        """Index new listings in one step, so that names follow the order of the servers."""
        held = {seat: listing.held for seat, listing in listings.items()}
        new = {
            seat: self._definitions(seat, listings[seat].versions, *each)
            for seat, each in held.items()
            if not isinstance(each, Shelf)
        }
        try:
            for seat, shelf in (self._index.shelve(new) if new else {}).items():
                listings[seat].held = shelf
        except IndexUnavailableError as error:
            logger.warning("A user's tools could not be indexed, and are tried again: %s", error)

    def _definitions(
        self,
        seat: Seat,
        versions: dict[str, str],
        tools: dict[str, ListedTool],
        instructions: str | None,
    ) -> dict[str, Definition]:
        def make(name: str) -> BaseTool:
            send = partial(self._send, seat, name, versions[name])
            return self._make(tools[name], seat.server, instructions, send)

        return {name: Definition(versions[name], partial(make, name)) for name in tools}

    async def _send(self, seat: Seat, tool: str, version: str, call: Call) -> Any:
        """Send a call as the current run's user. All users share one tool object."""
        user = await in_thread(lambda: self._user_of(None))
        if seat.is_closed or not (open_ := self.open):
            return not_sent(call, seat.server, "it is closed")

        async def send() -> Any:
            async with open_.accounts.using(user, seat.server, to_call=True) as account:
                if account.is_signed_out:
                    return sign_in_needed(call, seat.server, ASK_TO_SIGN_IN)
                if not (server := account.server):
                    return not_sent(call, seat.server, "all of its connections are in use")
                if server.tools is None:
                    return not_sent(call, seat.server, str(server.error))
                versions = account.listing.versions if account.listing else {}
                if versions.get(tool) != version or call.tool not in versions:
                    return not_this_users(call)
                return await call_tool(server, call)

        return await open_.loop.run(send())
