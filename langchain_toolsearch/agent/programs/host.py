"""What the tool node and the middleware each lend a program, to make its calls as they would."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import ToolCall
from langchain_core.runnables import Runnable, RunnableConfig

from ..wrappers import Wrapper
from .scratch import ScratchState

RunCall = Callable[[ToolCall, RunnableConfig], Awaitable[Any]]
"""Runs one call through every check, and gives the messages and commands that came of it."""


class ProgramHost(NamedTuple):
    state: Any
    messages_key: str
    local_keys: Collection[str]
    """The keys of the state that describe one turn, and that a program must leave as they are."""
    guards: Callable[[ScratchState], Sequence[Runnable[Any, Any]]]
    """Gives the graph steps between a model's reply and its calls, in their order."""
    caller: Callable[[ScratchState, Wrapper], Awaitable[RunCall]]
    """Gives what runs the latest turn's calls. The wrapper is to stand next to the tool."""
