"""Makes LangChain's `HumanInTheLoopMiddleware`, here called the guard, hold for loaded tools.

A rule for `wipe` must also stop `alt_1_wipe`, or a second server's tool would slip past it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from ...search.loaded_state import KEY, other_names, readable
from .running_node import read_state

EDITS = "hitl_edited_tool_calls"
"""The state key under which the guard keeps its reviewer's edits, by call id."""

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


def guards_in(middleware: Sequence[Any]) -> list[Guard]:
    return [each for each in middleware if isinstance(each, HumanInTheLoopMiddleware)]


def _running_thread_names() -> dict[str, list[str]]:
    return other_names(readable(read_state(KEY)))


def teach(guard: Guard) -> None:
    """Make the guard look up original names, and accept an edit into a loaded tool."""
    _check_that_guards_learn(HumanInTheLoopMiddleware)
    if isinstance(guard.interrupt_on, _AlsoByOriginalName):
        return
    guard.interrupt_on = _AlsoByOriginalName(guard.interrupt_on, _running_thread_names)
    apply_edit = guard._apply_edit

    def apply_any_edit(request: ToolCallRequest, edit: Any) -> ToolCallRequest:
        if edit["name"] != request.tool_call["name"] and edit["name"] in _running_thread_names():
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
