"""Lets logic that waits be written once, as a coroutine, for sync and async graphs."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any, ParamSpec, TypeVar

from ...forks import new_lock
from ...waiting import in_thread

_T = TypeVar("_T")
_P = ParamSpec("_P")
_SECONDS_BETWEEN_LOOKS = 0.05
_looking = new_lock()


class GraphWaiter:
    """Waits as the graph does. In a sync graph each method blocks, as `without_a_loop` needs.

    Args:
        is_async: True in an async graph, whose work is cancelled with its task.
        heeds_ctrl_c: True if, in a sync graph, each wait is to raise once Ctrl-C has been pressed.
    """

    def __init__(self, is_async: bool, *, heeds_ctrl_c: bool = False) -> None:
        self.is_async, self._heeds_ctrl_c = is_async, heeds_ctrl_c and not is_async
        self._earlier_ctrl_c = _ctrl_c() if self._heeds_ctrl_c else None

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
        if self._heeds_ctrl_c and _ctrl_c() not in (None, self._earlier_ctrl_c):
            raise KeyboardInterrupt


def _ctrl_c() -> KeyboardInterrupt | None:
    """Return the `KeyboardInterrupt` that the main thread is handling now, if there is one."""
    # Python 3.11 deadlocks if it collects garbage in this call while another thread starts.
    with _looking:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            handled: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
        finally:
            if was_collecting:
                gc.enable()
    # Python 3.11 gives the exception between its type and its traceback.
    error = handled[1] if isinstance(handled, tuple) else handled
    return error if isinstance(error, KeyboardInterrupt) else None


def without_a_loop(function: Callable[_P, Awaitable[_T]]) -> Callable[_P, _T]:
    """Make a sync function of a coroutine function that waits only through a sync `GraphWaiter`."""

    def run(*arguments: _P.args, **options: _P.kwargs) -> _T:
        try:
            next(function(*arguments, **options).__await__())
        except StopIteration as stop:
            result: _T = stop.value
            return result
        raise RuntimeError("A coroutine that must run without an event loop has waited for one.")

    return run
