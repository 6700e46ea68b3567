"""Working out which run a server's elicitation or progress belongs to."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...waiting import at_most
from .interrupts import InputResponses

LONGEST_TURN = 5.0


@dataclass(eq=False)
class Caller:
    """The run that made a tool call. It is recorded in the context of that call."""

    tool: str
    """The tool's name at the server."""
    name: str
    """The name that the model sees."""
    runtime: Any
    run: object
    """A value that is equal for all the calls of one step of one run."""
    can_pause: bool
    has_begun: bool = False
    """True once the tool has asked for input, since it may have acted before that."""
    context: Context = field(default_factory=copy_context)


class ServerCall(NamedTuple):
    """A tool call as it is sent to the server, after the interceptors have changed it."""

    tool: str
    arguments: dict[str, Any]
    headers: dict[str, Any] | None
    caller: Caller
    answers: InputResponses | None = None


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


async def on_behalf_of(
    caller: Caller | None, callback: Callable[..., Awaitable[Any]], *arguments: Any
) -> Any:
    """Run a callback in the caller's context, so that `get_stream_writer` finds their run."""

    async def run() -> Any:
        CALLER.set(caller)
        return await callback(*arguments)

    return await asyncio.create_task(run(), context=caller.context.copy() if caller else Context())


class Attribution:
    """Tracks the calls of one session, to tell which of them an elicitation belongs to.

    Before protocol 2026-07-28, an elicitation does not name its call. If it arrives in the HTTP
    response to a call, it belongs to that call. Otherwise we give it to a run only if no other run
    can have caused it.
    """

    def __init__(self) -> None:
        self._since: dict[Caller, float] = {}
        # The server may go on with a call that nobody waits for, until about this time.
        self._abandoned: dict[object, float] = {}
        self._callers: dict[object, Caller | None] = {}
        self._left = asyncio.Event()

    @asynccontextmanager
    async def calling(
        self, caller: Caller, timeout: float, *, in_turn: bool
    ) -> AsyncIterator[None]:
        """Track a call. With `in_turn`, first wait briefly for other runs' calls to end."""
        deadline = time.monotonic() + LONGEST_TURN
        while in_turn and (wait := min(self._clear_at(caller), deadline) - time.monotonic()) > 0:
            await at_most(wait, self._left.wait())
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

    def asked_by(self, request_id: object, caller: Caller | None) -> None:
        """Record that this elicitation is known to belong to this caller."""
        self._callers[request_id] = caller

    def asked(self, request_id: object) -> None:
        """Record that an elicitation has arrived, and which run it belongs to if that is sure."""
        runs = {*(each.run for each in self._since), *self._still_abandoned()}
        self._callers.setdefault(
            request_id, next(iter(self._since), None) if len(runs) == 1 else None
        )

    def take_caller(self, request_id: object) -> Caller | None:
        return self._callers.pop(request_id, None)

    def _clear_at(self, caller: Caller) -> float:
        """Return the time until which this caller should wait for the calls of other runs."""
        others = (since for each, since in self._since.items() if each.run != caller.run)
        return max((since + LONGEST_TURN for since in others), default=0.0)

    def _still_abandoned(self) -> dict[object, float]:
        return {run: until for run, until in self._abandoned.items() if until > time.monotonic()}
