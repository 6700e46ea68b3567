"""`ToolIndexMiddleware`: tool search as one switch for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired

from langchain.agents import AgentState
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime, get_runtime

from ...tools.valid_names import SEARCH_TOOL
from .. import prompts
from ..calls import latest_results, returns_directly
from ..placeholders import placeholder
from ..request import awith_prefetch, with_prefetch
from ..searchable import Searchable, ToolSearch, as_search
from ..spent_answers import aanswer_used_once, answer_used_once
from ..state import merge_loaded
from ..thread_tools import ThreadTools
from . import guards
from .model_step import ModelStep
from .stored_threads import may_wait_for_us
from .turn import Record, Result, Turn


class _State(AgentState[Any]):
    loaded_tools: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge_loaded]]
    tool_index_turn: NotRequired[Annotated[Record, PrivateStateAttr]]


class ToolIndexMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives an agent `search_tools`, and binds and runs what it finds.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
    """

    state_schema = _State

    def __init__(self, search: Searchable) -> None:
        self.search = as_search(search)
        searcher = placeholder(SEARCH_TOOL, "Find and load tools.", prompts.SEARCH_SCHEMA)
        self._own = [searcher, *self.search.plain_way.own_tools]
        self._has_met_agent = False
        if self.search.needs_approval:
            self.__class__ = _with_approval_step(type(self))

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """`create_agent` reads this before all else, which is our chance to see its arguments."""
        if (arguments := guards.agent_being_built()) is not None:
            for guard in guards.guards_of(arguments):
                guards.teach(guard)
                if may_wait_for_us(self.search.index, guard.interrupt_on, arguments["tools"] or ()):
                    self.__class__ = _with_approval_step(type(self))
            self._has_met_agent = True
        return self._own

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        step = self._step(request)
        return step.finish(handler(step.request(with_prefetch(step.tools, step.messages))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        step = self._step(request)
        tools = await awith_prefetch(step.tools, step.messages)
        return step.finish(await handler(step.request(tools)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        routed, finish = Turn(self.search, request.state, get_runtime()).route(request)
        return routed if isinstance(routed, ToolMessage) else finish(handler(routed))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        routed, finish = Turn(self.search, request.state, get_runtime()).route(request)
        return routed if isinstance(routed, ToolMessage) else finish(await handler(routed))

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        # `create_agent` honours return_direct only for the tools that it was built with.
        messages = state["messages"]
        if latest_results(messages):
            calls = Turn(self.search, state, runtime).calls()
            return {"jump_to": "end"} if returns_directly(calls, messages) else None
        return None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def _step(self, request: ModelRequest[Any]) -> ModelStep:
        theirs = [tool for tool in request.tools if not any(tool is own for own in self._own)]
        step = ModelStep(self.search, request, theirs)
        self._require_guards_taught(step.tools)
        return step

    def _require_guards_taught(self, tools: ThreadTools) -> None:
        if self._has_met_agent:
            return
        for name, binding in (tools.always | tools.loaded).items():
            if name != binding.origin[1]:
                raise RuntimeError(
                    f"ToolIndexMiddleware cannot see this agent's other middleware, so a guard on "
                    f"{binding.origin[1]} would miss {name}. Pass it to create_agent itself, in "
                    "middleware=. If you did, upgrade langchain-toolsearch."
                )


class _ApprovalStep(AgentMiddleware[Any, Any, Any]):
    search: ToolSearch

    def after_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        turn = Turn(self.search, state, runtime)
        with answer_used_once():
            return turn.reviewed(turn.review().run())

    async def aafter_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        turn = Turn(self.search, state, runtime)
        async with aanswer_used_once():
            return turn.reviewed(await turn.review().arun())


def _with_approval_step(kind: Any) -> Any:
    """`create_agent` adds a graph step for each hook that a class has, used or not."""
    if issubclass(kind, _ApprovalStep):
        return kind
    # The same name, since the graph's nodes are named after it and checkpoints refer to them.
    return type(kind.__name__, (kind, _ApprovalStep), {"__module__": kind.__module__})
