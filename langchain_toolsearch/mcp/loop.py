"""The event loop on which all MCP sessions live, and the one that runs callbacks."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from ..waiting import LoopThread

THREAD_NAME = "langchain-toolsearch-mcp"

_T = TypeVar("_T")
_POLL = 0.05
# A sync graph can block the application's loop while it calls tools from other threads. We notice
# that only when the loop has not started a callback within this many seconds.
_STALLED = 2.0


class SessionLoop(LoopThread):
    """The event loop of all sessions, in a thread of its own.

    That gives sync and async callers one implementation, lets any task close the servers, and keeps
    timeouts working while the caller's own loop is blocked.
    """

    def __init__(self) -> None:
        super().__init__(THREAD_NAME, _new_loop)
        self._stopped = False
        self._process = os.getpid()
        self._lock = threading.Lock()

    @property
    def is_inherited(self) -> bool:
        """True in a forked child process, in which the thread does not exist."""
        return self._process != os.getpid()

    def submit(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        if self.is_inherited:
            work.close()
            raise RuntimeError(
                "These MCPServers were opened before this process forked, and their sessions "
                "stayed with the parent. Open them in each worker."
            )
        with self._lock:
            if self._stopped:
                work.close()
                raise ConnectionError("the MCP servers are closed")
            return super().submit(work)

    async def run(self, work: Coroutine[Any, Any, _T]) -> _T:
        return await asyncio.wrap_future(self.submit(work))

    def stop(self) -> None:
        """Refuse new work, and end the thread when the running tasks have finished."""
        with self._lock:
            self._stopped = True
        super().stop()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        # Jupyter and psycopg make the default a selector loop, which cannot run subprocesses.
        return asyncio.ProactorEventLoop()
    return asyncio.new_event_loop()


class UserLoop:
    """The event loop that opened the servers. The application's callbacks run on it."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self._thread = threading.current_thread()
        self._is_blocked = False
        self._sync_calls: set[object] = set()

    @contextmanager
    def blocked_by_this_thread(self) -> Iterator[None]:
        """Mark a sync call, which blocks the application's loop if it is made on that loop."""
        if threading.current_thread().name == THREAD_NAME:
            raise RuntimeError("In a callback, call a tool with `await tool.ainvoke(...)`.")
        is_its_thread = threading.current_thread() is self._thread
        self._is_blocked |= is_its_thread
        self._sync_calls.add(call := object())
        try:
            yield
        finally:
            self._sync_calls.discard(call)
            self._is_blocked &= not is_its_thread

    def running(
        self, callback: Callable[..., Awaitable[Any]], *, is_notice: bool
    ) -> Callable[..., Awaitable[Any]]:
        """Wrap a callback to run on the application's loop, or on ours while that is blocked."""

        async def forwarded(*args: Any, **kwargs: Any) -> Any:
            turn = threading.Lock()

            async def once() -> Any:
                return await callback(*args, **kwargs) if turn.acquire(blocking=False) else None

            if self._loop is None or not self._loop.is_running():
                return await once()
            there = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(once(), self._loop))
            stalled_at = time.monotonic() + _STALLED
            while not there.done():
                is_stalled = self._sync_calls and time.monotonic() > stalled_at
                if (self._is_blocked or is_stalled) and turn.acquire(blocking=False):
                    return await callback(*args, **kwargs)
                if self._is_blocked and is_notice:
                    return None
                await asyncio.wait([there], timeout=_POLL)
            return there.result()

        return forwarded
