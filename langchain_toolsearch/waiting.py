"""Waiting for the application's functions, which may be async, from code that is not."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import anyio

_T = TypeVar("_T")
_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller's loop", default=None)


async def in_thread(work: Callable[[], _T]) -> _T:
    """Run work in which `settled` hands awaitables back to this loop, where they belong."""
    loop = asyncio.get_running_loop()

    def run() -> _T:
        _LOOP.set(loop)
        return work()

    # With no limit, since what a thread waits for may need a thread itself.
    unlimited = anyio.CapacityLimiter(math.inf)
    return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=unlimited)


def settled(value: _T | Awaitable[_T], what: str) -> _T:
    """The value, awaited if need be. `what` names the function that gave it."""
    if not inspect.isawaitable(value):
        return value
    if is_on_a_loop():
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError(
            f"{what} is async, and a sync call on a running event loop cannot wait for it. Use "
            "ainvoke or astream, and atools_for in place of tools_for."
        )

    async def wait() -> Any:
        return await value

    loop = _LOOP.get()
    result: _T = (
        asyncio.run_coroutine_threadsafe(wait(), loop).result() if loop else asyncio.run(wait())
    )
    return result


def is_on_a_loop() -> bool:
    """True if this thread runs an event loop, which waiting here would block."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
