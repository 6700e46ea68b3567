"""Reads an agent's other middleware, of which LangChain shows a middleware nothing."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents import create_agent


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
