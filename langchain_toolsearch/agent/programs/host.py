"""What the tool node and the middleware each lend a program, to make its calls as they would."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall
from langchain_core.runnables import Runnable, RunnableConfig

from .scratch import ScratchState

Wrapper = Callable[[Any, Callable[[Any], Any]], Any]
"""A `wrap_tool_call` or an `awrap_tool_call`."""
RunCall = Callable[[ToolCall, RunnableConfig], Awaitable[Any]]
"""Runs one call through every check, and gives the messages and commands that came of it."""


class Host(NamedTuple):
    state: Any
    messages_key: str
    local_keys: Collection[str]
    """The keys of the state that describe one turn, and that a program must leave as they are."""
    guards: Callable[[ScratchState], Sequence[Runnable[Any, Any]]]
    """Gives the graph steps between a model's reply and its calls, in their order."""
    caller: Callable[[ScratchState, Wrapper], Awaitable[RunCall]]
    """Gives what runs the latest turn's calls. The wrapper is to stand next to the tool."""


def chained(wrappers: Sequence[Wrapper]) -> Wrapper:
    """Join wrappers into one, with the first outermost. They are all sync, or all async."""

    def outermost(request: Any, handler: Callable[[Any], Any]) -> Any:
        for wrapper in reversed(wrappers):
            handler = partial(_wrapped, wrapper, handler)
        return handler(request)

    return outermost


def _wrapped(wrapper: Wrapper, handler: Callable[[Any], Any], request: Any) -> Any:
    return wrapper(request, handler)
