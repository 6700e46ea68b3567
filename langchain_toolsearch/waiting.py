"""The bridge between sync and async code.

`in_thread` and `settled` let sync code wait for the application's async functions. `LoopThread` and
`start_in_thread` run coroutines for a caller that has no event loop, or must not block its own.
A `Waiter` serves both kinds of caller from one coroutine.
"""

import asyncio
import inspect
import math
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import anyio
from opentelemetry import context as tracing

_T = TypeVar("_T")
_P = ParamSpec("_P")
_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller's loop", default=None)
_SECONDS_TO_FINISH = 10
_SECONDS_BETWEEN_LOOKS = 0.05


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

    async def awaited() -> Any:
        return await value

    loop = _LOOP.get()
    result: _T = (
        asyncio.run_coroutine_threadsafe(awaited(), loop).result()
        if loop
        else asyncio.run(awaited())
    )
    return result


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


class Waiter:
    """Lets logic that waits be written once, as a coroutine, for sync and async callers.

    For a sync caller each method blocks, so the coroutine can be run by `without_a_loop`. Either
    kind of caller can cancel the work: a task as usual, and a sync caller with Ctrl-C.
    """

    def __init__(self, is_async: bool) -> None:
        self.is_async = is_async
        self._earlier_ctrl_c = None if is_async else _ctrl_c()

    async def result(self, future: Future[_T]) -> _T:
        if self.is_async:
            return await asyncio.shield(asyncio.wrap_future(future))
        while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
            self._stop_after_ctrl_c()
        return future.result()

    async def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.is_async:
                await asyncio.sleep(left)
            else:
                time.sleep(min(left, _SECONDS_BETWEEN_LOOKS))
                self._stop_after_ctrl_c()

    async def off_the_loop(self, work: Callable[[], _T]) -> _T:
        return await in_thread(work) if self.is_async else work()

    async def invoke(self, runnable: Any, *arguments: Any) -> Any:
        if self.is_async:
            return await runnable.ainvoke(*arguments)
        self._stop_after_ctrl_c()
        return runnable.invoke(*arguments)

    def _stop_after_ctrl_c(self) -> None:
        """LangGraph runs a tool in a thread, and after Ctrl-C it waits for that thread to end."""
        if _ctrl_c() not in (None, self._earlier_ctrl_c):
            raise KeyboardInterrupt


def _ctrl_c() -> KeyboardInterrupt | None:
    """Return the `KeyboardInterrupt` that the main thread is handling now, if there is one."""
    handled: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
    # Python 3.11 gives the exception between its type and its traceback.
    error = handled[1] if isinstance(handled, tuple) else handled
    return error if isinstance(error, KeyboardInterrupt) else None


def without_a_loop(function: Callable[_P, Awaitable[_T]]) -> Callable[_P, _T]:
    """Make a sync function of a coroutine function that waits only through a sync `Waiter`."""

    def run(*arguments: _P.args, **options: _P.kwargs) -> _T:
        try:
            next(function(*arguments, **options).__await__())
        except StopIteration as stop:
            result: _T = stop.value
            return result
        raise RuntimeError("A coroutine that must run without an event loop has waited for one.")

    return run
