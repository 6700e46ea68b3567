"""An event loop in a thread, on which all sessions live.

That gives sync and async callers one implementation, lets any task close the servers, and keeps
timeouts working while the caller's own loop is blocked.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._stopped = False
        self._process = os.getpid()
        self._lock = threading.Lock()
        threading.Thread(target=self._run, name="mcp-servers", daemon=True).start()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, in which the thread does not exist."""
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
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def run(self, work: Coroutine[Any, Any, _T]) -> _T:
        return await asyncio.wrap_future(self.submit(work))

    def stop(self) -> None:
        """Refuse new work, and end the thread when what is running has finished."""
        with self._lock:
            self._stopped = True
        self._loop.call_soon_threadsafe(self._stopping.set)

    def _run(self) -> None:
        async def until_stopped() -> None:
            await self._stopping.wait()
            if running := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(running, timeout=10)

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_stopped())


def on_loop(
    loop: asyncio.AbstractEventLoop | None, callback: Callable[..., Awaitable[_T]]
) -> Callable[..., Awaitable[_T]]:
    """Run a user's callback on the user's loop, where its locks, queues and clients belong."""

    async def awaited(*args: Any, **kwargs: Any) -> _T:
        return await callback(*args, **kwargs)

    async def forwarded(*args: Any, **kwargs: Any) -> _T:
        work = awaited(*args, **kwargs)
        if loop is None or not loop.is_running():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    return forwarded
