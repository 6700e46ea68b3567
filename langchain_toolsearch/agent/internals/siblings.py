"""Reads an agent's other middleware, of which LangChain shows a middleware nothing."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable
from langgraph._internal._runnable import RunnableCallable


def agent_being_built() -> Mapping[str, Any] | None:
    """Return the arguments of the `create_agent` call that is running, if one is."""
    code = inspect.unwrap(create_agent).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame.f_locals if frame else None


def default_subagent_lacks(kind: type, middleware: Sequence[Any]) -> bool:
    """Say whether this is a deep agent whose default subagent has no middleware of this kind."""
    return any(
        spec.get("name") == "general-purpose"
        and "middleware" in spec
        and not any(isinstance(each, kind) for each in spec["middleware"])
        for sibling in middleware
        if sibling.name == "SubAgentMiddleware"
        for spec in getattr(sibling, "_subagents", ())
    )


def jumps_of(*hooks: Any) -> set[Any]:
    """Return the destinations that `hook_config` has declared for these hooks."""
    return {destination for hook in hooks for destination in getattr(hook, "__can_jump_to__", ())}


def after_model_steps(middleware: Sequence[Any]) -> list[Runnable[Any, Any]]:
    """Return the `after_model` hooks as the steps that `create_agent` makes of them, in order."""
    hooks = ((m, _own(m, "after_model"), _own(m, "aafter_model")) for m in reversed(middleware))
    return [
        RunnableCallable(hook, ahook, name=each.name, trace=False)
        for each, hook, ahook in hooks
        if hook or ahook
    ]


def wrapping_tools(middleware: Sequence[Any]) -> list[Any]:
    """Return the middleware that `create_agent` puts around each tool call, the outermost first."""
    return [m for m in middleware if _own(m, "wrap_tool_call") or _own(m, "awrap_tool_call")]


def moves_results_to_files(middleware: Any) -> bool:
    """Say whether a middleware's only hook around other tools is the eviction of deepagents."""
    hooks = (type(middleware).wrap_tool_call, type(middleware).awrap_tool_call)
    return all(hook.__module__ == "deepagents.middleware.filesystem" for hook in hooks)


def _own(middleware: Any, hook: str) -> Any:
    """Return a middleware's hook, or None if its class leaves that hook to the base class."""
    is_inherited = getattr(type(middleware), hook) is getattr(AgentMiddleware, hook)
    return None if is_inherited else getattr(middleware, hook)
