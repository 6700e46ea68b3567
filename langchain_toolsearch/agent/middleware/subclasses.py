"""Adds a hook of ours to a middleware's class, so that a subclass's own hook cannot replace it."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, hook_config
from langgraph.graph import add_messages
from langgraph.types import Command

from ..internals.siblings import jumps_of


def with_hook(
    kind: Any,
    name: str,
    ours: Callable[[Any, Any, Any], Any],
    aours: Callable[[Any, Any, Any], Awaitable[Any]],
) -> Any:
    """Return a subclass whose hook `name` runs that of `kind` first, and then ours."""
    theirs, atheirs = getattr(kind, name), getattr(kind, f"a{name}")
    has_sync = theirs not in (ours, getattr(AgentMiddleware, name))
    has_async = atheirs not in (aours, getattr(AgentMiddleware, f"a{name}"))
    may_jump = hook_config(can_jump_to=sorted(jumps_of(theirs, atheirs, ours)))

    @may_jump
    def hook(self: Any, state: Any, runtime: Any) -> Any:
        if has_async and not has_sync:
            raise TypeError(f"{kind.__name__} has only a{name}, so it needs ainvoke or astream.")
        first = theirs(self, state, runtime) if has_sync else None
        return first if _leaves(first) else _both(first, ours(self, _after(first, state), runtime))

    @may_jump
    async def ahook(self: Any, state: Any, runtime: Any) -> Any:
        if has_async:
            first = await atheirs(self, state, runtime)
        else:
            first = theirs(self, state, runtime) if has_sync else None
        if _leaves(first):
            return first
        return _both(first, await aours(self, _after(first, state), runtime))

    members = {name: hook, f"a{name}": ahook, "_extends": kind, "__module__": kind.__module__}
    # The name stays, since the graph's nodes are named after it and checkpoints refer to them.
    return type(kind.__name__, (kind,), members)


def as_written(kind: Any) -> Any:
    """Undo `with_hook`, for an instance that was made by calling another instance's class."""
    return as_written(kind._extends) if "_extends" in vars(kind) else kind


def _update_in(returned: Any) -> dict[str, Any]:
    return dict((returned.update if isinstance(returned, Command) else returned) or {})


def _leaves(returned: Any) -> bool:
    return _update_in(returned).get("jump_to") in ("end", "model")


def _after(returned: Any, state: Any) -> Any:
    """Return the state with the messages as the first hook has left them."""
    changes = _update_in(returned).get("messages")
    return {**state, "messages": add_messages(state["messages"], changes)} if changes else state


def _both(first: Any, second: dict[str, Any] | None) -> Any:
    if not first or not second:
        return first or second
    # A subclass that calls `super()` has some of our update in its own.
    rest = {k: v for k, v in second.items() if k == "messages" or k not in _update_in(first)}
    return [first if isinstance(first, Command) else Command(update=first), Command(update=rest)]
