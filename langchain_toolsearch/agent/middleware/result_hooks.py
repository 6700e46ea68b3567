"""The two ends of the `wrap_tool_call` chain, between which other middleware sees a whole result.

A result is converted next to its tool, and is cut only after the outermost middleware. So nothing
that the model can read has passed by a middleware that redacts results.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from langgraph.prebuilt.tool_node import ToolCallRequest

from ...search.cut_results import is_over
from ...search.options import Options
from ..call_results import results_in
from .tool_step import Result, ToolStep

Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]


@dataclass
class _RunningCall:
    id: str | None
    step: ToolStep | None = None
    """It is None until the call reaches our middleware, which a cache may keep it from."""


_running: ContextVar[_RunningCall | None] = ContextVar("running_call", default=None)


def is_enclosed(request: ToolCallRequest) -> bool:
    """Say whether this call has passed through an `Outermost`."""
    running = _running.get()
    return running is not None and running.id == request.tool_call["id"]


def note_step(step: ToolStep) -> None:
    if running := _running.get():
        running.step = step


@dataclass(frozen=True)
class Outermost:
    """Cuts a result that is too long.

    Args:
        search: The options.
        step_for: Makes the step for a call that other middleware has answered.
        is_sure: False if unknown middleware may stand outside. The rest is then not readable.
    """

    search: Options
    step_for: Callable[[ToolCallRequest], ToolStep]
    is_sure: bool = True

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        with _as_running(request) as running:
            output = handler(request)
        return self._cut(request, running, output) if self._is_long(output) else output

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        with _as_running(request) as running:
            output = await handler(request)
        if not self._is_long(output):
            return output
        return await self.search.off_the_loop(partial(self._cut, request, running, output))

    def _is_long(self, output: Result) -> bool:
        return any(is_over(result, self.search.max_result) for result in results_in(output))

    def _cut(self, request: ToolCallRequest, running: _RunningCall, output: Result) -> Result:
        step = running.step or self.step_for(request)
        return step.shortened(output, is_readable=self.is_sure)


class Innermost:
    """Converts a server's result before any middleware sees it."""

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        return self._received(handler(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        return self._received(await handler(request))

    def _received(self, output: Result) -> Result:
        running = _running.get()
        return running.step.received(output) if running and running.step else output


@contextmanager
def _as_running(request: ToolCallRequest) -> Iterator[_RunningCall]:
    running = _RunningCall(request.tool_call["id"])
    token = _running.set(running)
    try:
        yield running
    finally:
        _running.reset(token)
