"""The bridge between sync and async code.

`in_thread` and `settled` let sync code wait for the application's async functions. `LoopThread` and
`start_in_thread` run coroutines for a caller that has no event loop, or must not block its own.
"""

import asyncio
import inspect
import math
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import anyio
from opentelemetry import context as tracing

_T = TypeVar("_T")
_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller's loop", default=None)
_SECONDS_TO_FINISH = 10


async def in_thread(work: Callable[[], _T]) -> _T:
    """Run sync work in a thread. If it calls `settled`, the awaitable runs on this event loop."""
    loop = asyncio.get_running_loop()

    def run() -> _T:
        _LOOP.set(loop)
        return work()

    # A limit could deadlock, since the coroutine that a thread waits for may need a thread too.
    unlimited = anyio.CapacityLimiter(math.inf)
    return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=unlimited)


def settled(value: _T | Awaitable[_T], what: str) -> _T:
    """Return the value, after awaiting it if need be. `what` names its source in an error."""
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


async def at_most(seconds: float, work: Awaitable[object]) -> None:
    """Wait for the work, and cancel it if it takes longer than this."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work


def is_on_a_loop() -> bool:
    """True if this thread runs an event loop, which waiting here would block."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class LoopThread:
    """An event loop that runs in its own thread, and takes coroutines from any thread.

    anyio's `BlockingPortal` does not fit: it refuses work from its own thread, blocks a caller
    while its loop is busy, and cancels the awaits with which a cancelled coroutine cleans up.
    """

    def __init__(
        self,
        name: str | None = None,
        new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
        *,
        daemon: bool = True,
    ) -> None:
        self._stopping = asyncio.Event()
        # The thread makes the loop. On Windows that is a blocking call, which `langgraph dev`
        # forbids on the application's loop.
        made: Future[asyncio.AbstractEventLoop] = Future()
        arguments = [new_loop or asyncio.new_event_loop, made]
        threading.Thread(target=self._run, args=arguments, name=name, daemon=daemon).start()
        self._loop = made.result()

    def submit(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        """Start a coroutine in a copy of the caller's context. Cancelling the future cancels it.

        The caller's span and baggage are only lent. A task that the coroutine starts, such as a
        session's, may live for days, and its later work must not join the caller's trace.
        """
        lent = tracing.Context(tracing.get_current())
        token = tracing.attach(lent)
        try:
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
        finally:
            tracing.detach(token)
        # All of those tasks share this one object, whose own `clear` refuses to change it.
        future.add_done_callback(lambda _: dict.clear(lent))
        return future

    def stop(self) -> None:
        """End the thread, once the running tasks have finished or have had a while to do so."""
        self._loop.call_soon_threadsafe(self._stopping.set)

    def _run(self, new_loop: Callable[[], Any], made: Future[asyncio.AbstractEventLoop]) -> None:
        async def until_stopped() -> None:
            await self._stopping.wait()
            if running := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(running, timeout=_SECONDS_TO_FINISH)

        try:
            made.set_result(new_loop())
        except Exception as error:
            made.set_exception(error)
            return
        # A task that raises SystemExit ends the loop too. Its caller gets that from the future.
        with suppress(SystemExit), asyncio.Runner(loop_factory=made.result) as runner:
            runner.run(until_stopped())


def start_in_thread(work: Coroutine[Any, Any, _T], *, daemon: bool = True) -> Future[_T]:
    """Start a coroutine in a thread of its own, which ends with it."""
    thread = LoopThread(daemon=daemon)
    future = thread.submit(work)
    future.add_done_callback(lambda _: thread.stop())
    return future
