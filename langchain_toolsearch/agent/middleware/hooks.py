"""`ToolIndexMiddleware`: tool search as one switch for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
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
from langgraph.types import Command

from ...tools.valid_names import SEARCH_TOOL
from .. import prompts
from ..calls import last_ai_message, latest_results, returns_directly, with_distinct_ids
from ..searchable import Searchable, ToolSearch, as_search
from ..spent_answers import aanswer_used_once, answer_used_once
from ..state import KEY, merge_loaded
from ..thread_tools import DISPATCHER, ThreadTools, placeholder
from . import guards
from .history import as_the_model_wrote, stored
from .own_tools import Covered, is_shared, name_of
from .stored_threads import may_wait_for_us
from .turn import TURN, Record, Result, Turn

_Finish = Callable[[ModelResponse[Any]], ExtendedModelResponse[Any]]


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
        self._own = [placeholder(SEARCH_TOOL, "Find and load tools.", prompts.SEARCH_SCHEMA)]
        if self.search.loading == "dispatch":
            self._own.append(DISPATCHER)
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
        request, finish = self._bind(request)
        return finish(handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        request, finish = self._bind(request)
        return finish(await handler(request))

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

    def _bind(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], _Finish]:
        theirs = [tool for tool in request.tools if not any(tool is own for own in self._own)]
        shared = [name_of(tool) for tool in theirs if is_shared(tool, self.search)]
        theirs = [tool for tool in theirs if name_of(tool) not in shared]
        others = [name_of(tool) for tool in theirs]
        for own in self._own:
            if own.name in others:
                raise ValueError(f"ToolIndexMiddleware needs the name {own.name}. Rename yours.")
        tools = ThreadTools(self.search, request.state, request.runtime, others, shared)
        self._require_guards_taught(tools)
        covered = {name_of(t): each for t in theirs if (each := Covered.of(t, self.search))}
        versions = {name: each.version(tools) for name, each in covered.items()}

        def finish(response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
            message = last_ai_message(response.result)
            made = tools.unwrap(with_distinct_ids(message.tool_calls) if message else [])
            offered = tools.as_offered()
            calls = [call if call.name in others else offered.attach(call) for call in made]
            if message and calls:
                result = [stored(message, calls) if m is message else m for m in response.result]
                response = replace(response, result=result)
            called = {call.name for call in calls} & {n for n, v in versions.items() if v}
            gated = sorted(name for name in called if covered[name].is_gated(tools))
            record = Record(
                others=others, shared=shared, covered=versions, gated=gated, approved=[]
            )
            update: dict[str, Any] = {TURN: record, KEY: tools.offer(tools.called(calls))}
            if request.state.get(guards.EDITS):
                # Some models use the same call ids in every turn.
                update[guards.EDITS] = {}
            return ExtendedModelResponse(response, Command(update=update))

        ours, count = tools.bound(), len(self._own)
        visible = [tool for tool in theirs if versions.get(name_of(tool), "") is not None]
        bound = [*ours[:count], *visible, *ours[count:]]
        return request.override(tools=bound, messages=as_the_model_wrote(request.messages)), finish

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
