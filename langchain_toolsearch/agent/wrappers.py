"""Builds chains of `wrap_tool_call` hooks. A chain's hooks are all sync, or all async."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

Wrapper = Callable[[Any, Callable[[Any], Any]], Any]
"""A `wrap_tool_call` or an `awrap_tool_call`."""


def chained(wrappers: Sequence[Wrapper]) -> Wrapper:
    """Join wrappers into one, with the first outermost."""

    def outermost(request: Any, handler: Callable[[Any], Any]) -> Any:
        for wrapper in reversed(wrappers):
            handler = partial(_wrapped, wrapper, handler)
        return handler(request)

    return outermost


def on_output(change: Callable[[Any, Any], Any]) -> Wrapper:
    """Return a wrapper for either kind of chain, which gives `change(request, output)`."""

    async def awaited(request: Any, output: Awaitable[Any]) -> Any:
        return change(request, await output)

    def wrapper(request: Any, handler: Callable[[Any], Any]) -> Any:
        output = handler(request)
        return (awaited if inspect.isawaitable(output) else change)(request, output)

    return wrapper


def with_innermost(options: Mapping[str, Any], innermost: Wrapper) -> dict[str, Any]:
    """Return those of a `ToolNode`'s options that are wrappers, each with this one inside it."""
    given = (name for name in ("wrap_tool_call", "awrap_tool_call") if options.get(name))
    return {name: chained([options[name], innermost]) for name in given}


def _wrapped(wrapper: Wrapper, handler: Callable[[Any], Any], request: Any) -> Any:
    return wrapper(request, handler)
