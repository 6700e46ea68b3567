"""Making LangChain's `HumanInTheLoopMiddleware` hold for the tools that a thread has loaded.

A guard on `wipe` must also stop `alt_1_wipe`, or a second server would slip past it. LangChain
shows a middleware nothing of its siblings, so they are read from `create_agent`'s own argument.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from ..state import running_thread_names

EDITS = "hitl_edited_tool_calls"
"""Where in state the guard keeps its reviewer's edits, by call id."""

Guard = HumanInTheLoopMiddleware[Any, Any, Any]


class _AlsoByOriginalName(dict[str, Any]):
    """A guard's `interrupt_on`. It holds nothing about an agent, so that several can share it."""

    def __init__(self, rules: Mapping[str, Any], names: Callable[[], Mapping[str, Any]]) -> None:
        super().__init__(rules)
        self._names = names

    def __missing__(self, name: str) -> Any:
        if (rule := self.get(name)) is None:
            raise KeyError(name)
        return rule

    def get(self, name: str, default: Any = None) -> Any:
        names = [name] if name in self else self._names().get(name, ())
        return next((self[each] for each in names if each in self), default)


def agent_being_built() -> Mapping[str, Any] | None:
    """The arguments of the `create_agent` call that is running, if one is."""
    code = inspect.unwrap(create_agent).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame.f_locals if frame else None


def guards_of(arguments: Mapping[str, Any]) -> list[Guard]:
    return [each for each in arguments["middleware"] if isinstance(each, HumanInTheLoopMiddleware)]


def teach(guard: Guard) -> None:
    """Have it look up original names, and accept an edit into a tool that a search loaded."""
    _check_that_guards_learn(HumanInTheLoopMiddleware)
    if isinstance(guard.interrupt_on, _AlsoByOriginalName):
        return
    guard.interrupt_on = _AlsoByOriginalName(guard.interrupt_on, running_thread_names)
    apply_edit = guard._apply_edit

    def apply_any_edit(request: ToolCallRequest, edit: Any) -> ToolCallRequest:
        if edit["name"] != request.tool_call["name"] and edit["name"] in running_thread_names():
            request = replace(request, tool_call={**request.tool_call, **edit}, tool=None)
        return apply_edit(request, edit)

    guard._apply_edit = apply_any_edit  # type: ignore[method-assign, assignment]


@cache
def _check_that_guards_learn(kind: type[Guard]) -> None:
    """Try both of the guard's modes, since a change in LangChain would otherwise fail open."""
    consulted: list[ToolCallRequest] = []

    def never(request: ToolCallRequest) -> bool:
        consulted.append(request)
        return False

    rule = InterruptOnConfig(allowed_decisions=["approve"], when=never)
    batched, per_call = kind({"own": rule}), kind({"own": rule}, interrupt_mode="per_call")
    for guard in (batched, per_call):
        guard.interrupt_on = _AlsoByOriginalName(guard.interrupt_on, lambda: {"alias": ["own"]})
    call = ToolCall(name="alias", args={}, id="1", type="tool_call")
    state: Any = {"messages": [AIMessage("", tool_calls=[call])]}
    runtime: Any = Runtime()
    batched.after_model(state, runtime)
    request = ToolCallRequest(tool_call=call, tool=None, state=state, runtime=runtime)
    per_call.wrap_tool_call(request, lambda _: ToolMessage("", tool_call_id="1"))
    if len(consulted) < 2:
        raise RuntimeError(
            "With this version of LangChain, HumanInTheLoopMiddleware would miss renamed tools. "
            "Upgrade langchain-toolsearch, or guard them with ToolSearch(needs_approval=...)."
        )
