"""`ToolIndexMiddleware`: tool search as one switch for LangChain's `create_agent`."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, Never, NotRequired

from langchain.agents import AgentState
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from ...search.calls import latest_results
from ...search.loaded_state import KEY, merge_loaded
from ...search.prefetch import query_to_prefetch
from ...search.turn import TurnRecord, empty_record, may_return_directly
from ...waiting import in_thread
from ..approval import areview, review
from ..call_results import afinished_calls, finished_calls
from ..clients import BIND, NAMED
from ..internals import guards, outer_hooks, siblings
from ..internals.waiter import GraphWaiter
from ..migrations import AdoptedTurn, may_wait_for_us
from ..offered_tools import OfferGuard, RefusedRunError, admitted
from ..programs.host import ProgramHost
from ..programs.run import ENDS_RUN
from ..tool_search import Searchable, as_search, refuse_options
from .deferred import DeferredTools, new_search_tool
from .model_step import ModelStep
from .program_host import host_of
from .result_hooks import Innermost, Outermost, is_enclosed, note_step
from .subclasses import as_written, with_hook
from .tool_step import TURN, Result, ToolStep, new_turn

logger = logging.getLogger(__name__)


class _State(AgentState[Any]):
    loaded_tools: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge_loaded]]
    tool_index_turn: NotRequired[Annotated[TurnRecord, PrivateStateAttr]]
    tool_index_deferred: NotRequired[Annotated[list[str], PrivateStateAttr]]


class ToolIndexMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives an agent `search_tools`, and binds and runs what it finds.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools. The agent's own tools that have
            `extras={"defer_loading": True}` are searched as well, and are not bound until found.
    """

    state_schema = _State

    def __init__(self, search: Searchable = (), **unknown: Never) -> None:
        refuse_options(type(self).__name__, unknown)
        self.__class__ = as_written(type(self))
        self.search = as_search(search)
        self._deferred = DeferredTools(self.search)
        self._own = [new_search_tool(), *(NAMED[self.search.loading] or BIND).own_tools]
        self._guard = OfferGuard(self.search)
        self._has_met_agent = self._has_approval_step = self._may_be_bypassed = False
        ours = ToolIndexMiddleware.before_model, ToolIndexMiddleware.abefore_model
        if (type(self).before_model, type(self).abefore_model) != ours:
            self.__class__ = with_hook(type(self), "before_model", *ours)
        if self.search.needs_approval:
            self._add_approval_step()

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """`create_agent` reads this before all else, which is our chance to see its arguments."""
        if (arguments := siblings.agent_being_built()) is not None:
            for guard in guards.guards_in(arguments["middleware"]):
                guards.teach(guard)
                self._guard.reviewed.update(guard.interrupt_on)
                if may_wait_for_us(self.search, guard.interrupt_on, arguments["tools"] or ()):
                    self._add_approval_step()
            if siblings.default_subagent_lacks(ToolIndexMiddleware, arguments["middleware"]):
                logger.warning(
                    "The general-purpose subagent has no tool search. To give it one, use "
                    "DeepToolIndexMiddleware in place of ToolIndexMiddleware."
                )
            self._may_be_bypassed |= _may_answer_without(self, arguments["middleware"])
            self._has_met_agent = True
            searcher = self._deferred.register(arguments["tools"] or (), arguments["middleware"])
            outer_hooks.enclose(arguments["middleware"], searcher, self._outermost(), Innermost())
            return [searcher, *self._own[1:]]
        return self._own

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        record, update = state.get(TURN), dict[str, Any]()
        if self._may_be_bypassed or not self._has_met_agent:
            # Middleware such as a reply cache may answer without us, so the turn starts here.
            is_stale = not record or record["approved"] or AdoptedTurn.is_for(record)
            update = new_turn(state, empty_record() if is_stale else record)
        # `create_agent` honours `return_direct` only for the tools that it was built with.
        if state.get(KEY) and may_return_directly(self.search, state[KEY]):
            update |= {"jump_to": "end"} if self._tool_step(state).turn.returns_directly() else {}
        for result in latest_results(state["messages"]).values() if self.search.code else ():
            if last_words := result.response_metadata.get(ENDS_RUN):
                update |= {"jump_to": "end", "messages": [AIMessage(last_words)]}
        return update or None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        hook = partial(ToolIndexMiddleware.before_model, self, state, runtime)
        may_wait = may_return_directly(self.search, state.get(KEY) or {})
        return await self.search.off_the_loop(hook) if may_wait else hook()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        step = self._model_step(request)
        response = handler(step.request)
        if (reply := step.reply_to_retry(response)) and step.call.prepare_retry(reply):
            step.render()
            response = step.preferred(response, handler(step.request))
        return step.finish(response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        prefetches = bool(query_to_prefetch(self.search, request.messages))
        step = await self.search.off_the_loop(
            lambda: self._model_step(request), prefetches=prefetches
        )
        response = await handler(step.request)
        reply = step.reply_to_retry(response)
        if reply is not None and await in_thread(partial(step.call.prepare_retry, reply)):
            await in_thread(step.render)
            response = step.preferred(response, await handler(step.request))
        return await self.search.off_the_loop(lambda: step.finish(response))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        if not is_enclosed(request):
            again = partial(ToolIndexMiddleware.wrap_tool_call, self, handler=handler)
            return self._outermost(is_sure=False).wrap_tool_call(request, again)
        note_step(step := self._tool_step(request.state, request))
        if earlier := step.repeated(finished_calls(step.turn)):
            return earlier
        review(step.turn, step.overdue)
        routed = step.route(partial(self._program_host, request))
        admitted.set(step.verdict)
        try:
            return step.run(routed, handler)
        except RefusedRunError as refusal:
            return step.verdict.call.answer(str(refusal))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if not is_enclosed(request):
            again = partial(ToolIndexMiddleware.awrap_tool_call, self, handler=handler)
            return await self._outermost(is_sure=False).awrap_tool_call(request, again)
        step = await self.search.off_the_loop(lambda: self._tool_step(request.state, request))
        note_step(step)
        if earlier := step.repeated(await afinished_calls(step.turn)):
            return earlier
        await areview(step.turn, step.overdue)
        routed = await self.search.off_the_loop(
            lambda: step.route(partial(self._program_host, request))
        )
        admitted.set(step.verdict)
        try:
            return await step.arun(routed, handler)
        except RefusedRunError as refusal:
            return step.verdict.call.answer(str(refusal))

    def _add_approval_step(self) -> None:
        """`create_agent` adds a graph step for each hook that a class has, so ours is optional."""
        if not self._has_approval_step:
            self._has_approval_step, ours = True, ToolIndexMiddleware
            self.__class__ = with_hook(type(self), "after_model", ours._review, ours._areview)

    def _review(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        step = self._tool_step(state)
        review(step.turn, step.turn.pending, finished_calls(step.turn))
        return step.after_review()

    async def _areview(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        step = await self.search.off_the_loop(lambda: self._tool_step(state))
        await areview(step.turn, step.turn.pending, await afinished_calls(step.turn))
        return step.after_review()

    def _tool_step(self, state: Any, request: ToolCallRequest | None = None) -> ToolStep:
        search = self._deferred.for_turn(state, request.runtime.tools if request else None)
        return ToolStep(search, self._guard.reviewed, state, request)

    def _outermost(self, *, is_sure: bool = True) -> Outermost:
        return Outermost(self.search, lambda call: self._tool_step(call.state, call), is_sure)

    def _program_host(self, request: ToolCallRequest, waiter: GraphWaiter) -> ProgramHost:
        return host_of(self._deferred.middleware_of(request.runtime.tools), request, waiter)

    def _model_step(self, request: ModelRequest[Any]) -> ModelStep:
        # Earlier middleware may have copied ours, as to add a cache marker. A copy keeps `func`.
        ours = [getattr(tool, "func", tool) for tool in self._own]
        theirs = [tool for tool in request.tools if getattr(tool, "func", None) not in ours]
        step = ModelStep(self._deferred.for_request(theirs, request.state), self._guard, request)
        for name, binding in () if self._has_met_agent else step.tools.bindings.items():
            if name != binding.origin[1]:
                raise RuntimeError(
                    f"ToolIndexMiddleware cannot see this agent's other middleware, so a guard on "
                    f"{binding.origin[1]} would miss {name}. Pass it to create_agent itself, in "
                    "middleware=. If you did, upgrade langchain-toolsearch."
                )
        return step


def _may_answer_without(ours: ToolIndexMiddleware, middleware: Sequence[Any]) -> bool:
    """Say whether other middleware could put calls in the history without our `wrap_model_call`."""
    before = [ours, *takewhile(lambda each: each is not ours, middleware)]
    return any(
        getattr(type(each), hook)
        not in (getattr(AgentMiddleware, hook), getattr(ToolIndexMiddleware, hook))
        for each in before
        for hook in ("wrap_model_call", "awrap_model_call")
    ) or any("tools" in siblings.jumps_of(m.before_model, m.abefore_model) for m in middleware)
