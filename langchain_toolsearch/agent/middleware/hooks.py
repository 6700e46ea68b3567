"""`ToolIndexMiddleware`: tool search as one switch for LangChain's `create_agent`."""

import logging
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

from ...search import prompts
from ...search.calls import latest_results, returns_directly
from ...search.loaded_state import merge_loaded
from ...search.offer import placeholder
from ...search.thread import ThreadTools
from ...tools.valid_names import SEARCH_TOOL
from ..approval import Review
from ..clients import BIND, NAMED
from ..internals import guards
from ..internals.spent_answers import aanswer_used_once, answer_used_once
from ..model_call import aprepared
from ..tool_search import Searchable, ToolSearch, as_search
from .model_step import ModelStep
from .stored_threads import may_wait_for_us
from .turn import TURN, Record, Result, Turn

logger = logging.getLogger(__name__)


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
        self._own = [searcher, *(NAMED[self.search.loading] or BIND).own_tools]
        self._has_met_agent = False
        if self.search.needs_approval:
            self.__class__ = _with_approval_step(type(self))

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """`create_agent` reads this before all else, which is our chance to see its arguments."""
        if (arguments := guards.agent_being_built()) is not None:
            for guard in guards.guards_of(arguments):
                guards.teach(guard)
                if may_wait_for_us(self.search.core, guard.interrupt_on, arguments["tools"] or ()):
                    self.__class__ = _with_approval_step(type(self))
            if _leaves_out_a_subagent(arguments["middleware"]):
                logger.warning(
                    "The general-purpose subagent has no tool search. To give it one, use "
                    "DeepToolIndexMiddleware in place of ToolIndexMiddleware."
                )
            self._has_met_agent = True
        return self._own

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        step, ours = self._step(request)
        return step.finish(handler(ours))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        step, ours = await aprepared(self.search, lambda: self._step(request))
        response = await handler(ours)
        return await self.search.off_the_loop(lambda: step.finish(response))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        turn = Turn(self.search, request.state, get_runtime())
        verdicts = []
        if review := turn.late_review(request):
            with answer_used_once():
                verdicts = review.run()
        routed, finish = turn.route(request, *verdicts)
        return routed if isinstance(routed, ToolMessage) else finish(handler(routed))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        def begin() -> tuple[Turn, Review | None]:
            turn = Turn(self.search, request.state, get_runtime())
            return turn, turn.late_review(request)

        (turn, review), verdicts = await self.search.off_the_loop(begin), []
        if review:
            async with aanswer_used_once():
                verdicts = await review.arun()
        routed, finish = await self.search.off_the_loop(lambda: turn.route(request, *verdicts))
        return routed if isinstance(routed, ToolMessage) else finish(await handler(routed))

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        # `create_agent` honours return_direct only for the tools that it was built with.
        messages = state["messages"]
        if state.get(TURN) and latest_results(messages):
            calls = Turn(self.search, state, runtime).calls()
            return {"jump_to": "end"} if returns_directly(calls, messages) else None
        return None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await self.search.off_the_loop(lambda: self.before_model(state, runtime))

    def _step(self, request: ModelRequest[Any]) -> tuple[ModelStep, ModelRequest[Any]]:
        # Earlier middleware may have copied ours, as to add a cache marker. A copy keeps `func`.
        ours = [getattr(tool, "func", tool) for tool in self._own]
        theirs = [tool for tool in request.tools if getattr(tool, "func", None) not in ours]
        step = ModelStep(self.search, request, theirs)
        self._require_guards_taught(step.tools)
        return step, step.request()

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
        turn = await self.search.off_the_loop(lambda: Turn(self.search, state, runtime))
        review = await self.search.off_the_loop(turn.review)
        async with aanswer_used_once():
            return turn.reviewed(await review.arun())


def _leaves_out_a_subagent(middleware: Sequence[Any]) -> bool:
    """Whether this is a deep agent whose default subagent has no middleware of ours."""
    return any(
        spec.get("name") == "general-purpose"
        and "middleware" in spec
        and not any(isinstance(each, ToolIndexMiddleware) for each in spec["middleware"])
        for sibling in middleware
        if sibling.name == "SubAgentMiddleware"
        for spec in getattr(sibling, "_subagents", ())
    )


def _with_approval_step(kind: Any) -> Any:
    """`create_agent` adds a graph step for each hook that a class has, used or not."""
    if issubclass(kind, _ApprovalStep):
        return kind
    # The same name, since the graph's nodes are named after it and checkpoints refer to them.
    return type(kind.__name__, (kind, _ApprovalStep), {"__module__": kind.__module__})
