"""Puts hooks of ours around and inside all of an agent's `wrap_tool_call` hooks.

LangChain gives a middleware one place in that chain, so we adapt the first and the last middleware
in it. Agents may share those. So an adapted hook holds nothing about an agent, and asks the running
agent's `search_tools` what to do.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from .siblings import wrapping_tools

_HOOKS = ("wrap_tool_call", "awrap_tool_call")
_ENDS = "toolsearch_ends"
_OWN = "toolsearch_own_hooks"
"""The attribute of an adapted middleware for the hooks that the object had, and not its class."""


class _Ends(NamedTuple):
    first: Any
    last: Any
    outermost: Any
    innermost: Any


def enclose(middleware: Sequence[Any], searcher: BaseTool, outermost: Any, innermost: Any) -> None:
    """Give the agent that is being built a new first and last hook around each call.

    `searcher` is a tool that only this agent has. `outermost` and `innermost` each have a
    `wrap_tool_call` and an `awrap_tool_call`.
    """
    chain = wrapping_tools(middleware)
    if chain:
        setattr(_function_of(searcher), _ENDS, _Ends(chain[0], chain[-1], outermost, innermost))
    for each in chain:
        # A shallow copy of an adapted middleware has hooks that are bound to the original.
        if each is chain[0] or each is chain[-1] or _OWN in vars(each):
            _adapt(each)


def _adapt(middleware: Any) -> None:
    fields = vars(middleware)
    fields.setdefault(_OWN, {name: fields[name] for name in _HOOKS if name in fields})
    for hook in (wrap_tool_call, awrap_tool_call):
        fields[hook.__name__] = MethodType(hook, middleware)


def wrap_tool_call(self: Any, request: Any, handler: Callable[[Any], Any]) -> Any:
    return _call(self, "wrap_tool_call", request, handler)


async def awrap_tool_call(self: Any, request: Any, handler: Callable[[Any], Any]) -> Any:
    return await _call(self, "awrap_tool_call", request, handler)


def _call(middleware: Any, name: str, request: Any, handler: Any) -> Any:
    hook = vars(middleware)[_OWN].get(name) or MethodType(
        getattr(type(middleware), name), middleware
    )
    tools = getattr(request.runtime, "tools", None) or ()
    ends = next(filter(None, (getattr(_function_of(tool), _ENDS, None) for tool in tools)), None)
    if ends and ends.last is middleware:
        handler = partial(getattr(ends.innermost, name), handler=handler)
    if ends and ends.first is middleware:
        return getattr(ends.outermost, name)(request, lambda inner: hook(inner, handler))
    return hook(request, handler)


def _function_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None)
