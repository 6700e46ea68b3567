"""Finding out what resources a server holds, in a way that does not hold up its tools."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from ..faults import Fault, Refusal
from ..transport import resource_lists
from ..transport.resource_lists import Ask, ResourceEntry
from ..transport.session import Session
from .description import describe

logger = logging.getLogger(__name__)

LONGEST_WAIT = 2.0
"""The seconds for which a listing of tools waits for the lists of resources."""
STEADY_FOR = 300.0
"""The seconds for which a description stays after a change. Each change refuses pending calls."""

_PAGES = 5
_FIRST_BACKOFF = 5.0
_LONGEST_BACKOFF = 300.0
_AFTER_LOST_SESSION = 3_600.0


class ResourceSurvey:
    """What we know of one server's resources, and when to ask it again."""

    def __init__(self) -> None:
        self._description: str | None = None
        self._has_given_links = False
        self._is_slow = False
        self._failures = 0
        self._retry_at = self._steady_until = 0.0
        self._asking: asyncio.Task[None] | None = None
        self._reminder: asyncio.Task[None] | None = None

    async def description(self, session: Session, timeout: float) -> str | None:
        """Return the description for the server's reader, or None if it has nothing to read.

        If the answer changes later, the session reports that its tool list has changed.
        """
        if not self._asking and time.monotonic() >= self._next_time:
            self._asking = asyncio.create_task(self._ask(session, timeout))
            if not self._is_slow:
                _, unfinished = await asyncio.wait([self._asking], timeout=LONGEST_WAIT)
                self._is_slow = bool(unfinished)
        elif not self._reminder and not self._asking:
            self._reminder = asyncio.create_task(self._remind(session))
        # A server need not list the resources that its results link to.
        self._has_given_links |= session.has_given_links
        if self._description is None and self._has_given_links:
            return describe(session.name, (), session.secrets)
        return self._description

    @property
    def _next_time(self) -> float:
        return max(self._retry_at, self._steady_until if self._description else 0)

    async def _ask(self, session: Session, timeout: float) -> None:
        began, before = time.monotonic(), self._description
        try:
            entries, problem = await _sample(session, timeout)
        finally:
            self._asking = None
        if entries or not problem:
            self._description = (
                describe(session.name, entries, session.secrets) if entries else None
            )
        if before and self._description != before:
            self._steady_until = time.monotonic() + STEADY_FOR
        if problem:
            self._back_off(session, problem)
        else:
            self._failures = 0
        if self._is_slow and self._description != before:
            session.report_list_change()
        self._is_slow = time.monotonic() - began > LONGEST_WAIT

    def _back_off(self, session: Session, problem: Exception) -> None:
        pause = min(_FIRST_BACKOFF * 2 ** min(self._failures, 10), _LONGEST_BACKOFF)
        # The request may be what ended the session, and the server's tools need a session.
        self._retry_at = time.monotonic() + (pause if session.is_open else _AFTER_LOST_SESSION)
        if not self._failures:
            cause = session.secrets.describe(problem)
            logger.warning("MCP server %r failed to list its resources: %s", session.name, cause)
        self._failures += 1
        self._reminder = self._reminder or asyncio.create_task(self._remind(session))

    async def _remind(self, session: Session) -> None:
        """Ask for another listing as soon as the server may be asked again."""
        await asyncio.wait([session.retired], timeout=max(self._next_time - time.monotonic(), 0))
        self._reminder = None
        if session.is_open:
            session.report_list_change()


async def _sample(session: Session, timeout: float) -> tuple[list[ResourceEntry], Exception | None]:
    """Return the entries on the first pages of both lists, and the error if one failed."""
    entries: list[ResourceEntry] = []
    problems: list[Exception] = []

    async def collect(entries_of: Callable[[Ask], AsyncIterator[ResourceEntry]]) -> None:
        pages_left = _PAGES

        async def ask(method: str, parameters: dict[str, Any]) -> Any:
            nonlocal pages_left
            pages_left -= 1
            page = await session.ask(method, parameters, timeout)
            return page if pages_left else {**page, "nextCursor": None}

        try:
            async for entry in entries_of(ask):
                entries.append(entry)
        except TimeoutError:
            problems.append(Fault(f"it timed out after {timeout:g} s"))
        except Exception as problem:
            problems.append(problem)

    await asyncio.gather(collect(resource_lists.resources), collect(resource_lists.templates))
    # A server may refuse the one list that it lacks with any error.
    serious = (each for each in problems if not (entries and isinstance(each, Refusal)))
    return entries, next(serious, None)
