"""Which run a server's progress or question belongs to."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .questions import Answers

LONGEST_TURN = 5.0


@dataclass(eq=False)
class Caller:
    """Made where the tool is called."""

    tool: str
    """Its name at the server."""
    name: str
    """The name that the model sees."""
    runtime: Any
    run: object
    """Equal for the calls of one step of one run."""
    can_pause: bool
    context: Context = field(default_factory=copy_context)


class Call(NamedTuple):
    """As it is sent, after the interceptors."""

    tool: str
    arguments: dict[str, Any]
    headers: dict[str, Any] | None
    caller: Caller
    answers: Answers | None = None


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


async def on_behalf_of(
    caller: Caller | None, callback: Callable[..., Awaitable[Any]], *arguments: Any
) -> Any:
    """Run a callback where `get_stream_writer` and the like find the caller's run, or none."""

    async def run() -> Any:
        CALLER.set(caller)
        return await callback(*arguments)

    return await asyncio.create_task(run(), context=caller.context.copy() if caller else Context())


class Callers:
    """Those of one session.

    Before protocol 2026-07-28, a question does not name its call. Unless it comes in the HTTP
    response to one, it is a run's only if no other run can have caused it.
    """

    def __init__(self) -> None:
        self._since: dict[Caller, float] = {}
        # The server may go on with a call that nobody waits for, until about this time.
        self._abandoned: dict[object, float] = {}
        self._askers: dict[object, Caller | None] = {}
        self._left = asyncio.Event()

    @asynccontextmanager
    async def calling(
        self, caller: Caller, timeout: float, *, in_turn: bool
    ) -> AsyncIterator[None]:
        """With `in_turn`, it first waits a moment for other runs' calls to end."""
        deadline = time.monotonic() + LONGEST_TURN
        while in_turn and (wait := min(self._clear_at(caller), deadline) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._left.wait(), wait)
        self._since[caller] = time.monotonic()
        try:
            yield
        except (TimeoutError, asyncio.CancelledError):
            self._abandoned = {**self._still_abandoned(), caller.run: time.monotonic() + timeout}
            raise
        finally:
            del self._since[caller]
            self._left.set()
            self._left = asyncio.Event()

    def asked_by(self, question: object, caller: Caller | None) -> None:
        self._askers[question] = caller

    def asked(self, question: object) -> None:
        """As the question arrives."""
        runs = {*(each.run for each in self._since), *self._still_abandoned()}
        self._askers.setdefault(question, next(iter(self._since), None) if len(runs) == 1 else None)

    def take_asker(self, question: object) -> Caller | None:
        return self._askers.pop(question, None)

    def _clear_at(self, caller: Caller) -> float:
        others = (since for each, since in self._since.items() if each.run != caller.run)
        return max((since + LONGEST_TURN for since in others), default=0.0)

    def _still_abandoned(self) -> dict[object, float]:
        return {run: until for run, until in self._abandoned.items() if until > time.monotonic()}
