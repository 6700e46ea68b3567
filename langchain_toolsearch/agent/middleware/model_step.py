"""One call of the model inside `create_agent`, beside the agent's own tools."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.types import Command

from ...search.calls import Call, last_ai_message
from ...search.history import sendable, unwrapped
from ...search.own_tools import Covered, is_shared, name_of
from ...search.thread import ThreadTools
from ...search.turn import TurnRecord, empty_record
from ...tools.binding import Binding
from ..clients import NAMED
from ..migrations import current_message
from ..model_call import ModelCall
from ..nesting import carrying
from ..offered_tools import OfferGuard
from ..state import update_to
from .deferred import AgentRequest
from .request import Plan, SearchRequest
from .tool_step import new_turn

_FEW = 20
"""An agent with more bound tools than this was probably meant to search for them."""


class ModelStep:
    """Adds our tools to a request, and records what the request offered.

    Args:
        agent: The options, and the agent's own tools in this request.
        guard: Makes the tool objects for the request.
        given: The request as it reached our middleware.
    """

    def __init__(self, agent: AgentRequest, guard: OfferGuard, given: ModelRequest[Any]) -> None:
        search, theirs, self._update = agent
        self._given, self._guard, state = given, guard, given.state
        shared = [name_of(tool) for tool in theirs if is_shared(tool, search)]
        own = [tool for tool in theirs if name_of(tool) not in shared]
        others = list(map(name_of, own))
        self.call = ModelCall(
            search, state, state["messages"], given.runtime, others, shared, given.messages
        )
        tools = self.tools
        if len(theirs) > _FEW and _has_nothing_to_find(tools, shared):
            search.warn_once(
                "The agent binds all of its tools, and has none to search for. Pass them to "
                'ToolIndexMiddleware in place of tools=, or set extras={"defer_loading": True}.'
            )
        self._record = TurnRecord(others=others, shared=shared, approved=[])
        covered = {name_of(tool): each for tool in own if (each := Covered.of(tool, tools))}
        if covered:
            self._record["covered"] = {name: each.version(tools) for name, each in covered.items()}
        # Covered tools come and go with `allow`, so they are offered as our own are.
        self._visible = {name: each for name, each in covered.items() if each.is_allowed(tools)}
        self._uncovered = [tool for tool in own if name_of(tool) not in covered]
        self.render()

    @property
    def tools(self) -> ThreadTools:
        return self.call.tools

    def reply_to_retry(self, response: ModelResponse[Any]) -> AIMessage | None:
        """Return the reply, if it would end the run though the model may have meant a call."""
        reply, rendering = last_ai_message(response.result), self._plan.latest
        if response.structured_response is not None or not (reply and rendering):
            return None
        return reply if self.call.may_have_lost_a_call(reply, rendering) else None

    def preferred(
        self, first: ModelResponse[Any], second: ModelResponse[Any]
    ) -> ModelResponse[Any]:
        return second if self.call.prefers(last_ai_message(second.result)) else first

    def render(self) -> None:
        """Build `request` from what the call offers now."""
        tools, guard, given = self.tools, self._guard, self._given
        offer = self.call.offer(guard.shown, list(map(guard.own, self._visible.values())))
        self._plan = Plan(offer, NAMED[tools.search.loading])
        messages = sendable(given.messages, {*tools.others, *self._output_names()}, current_message)
        self.request = SearchRequest.of(given, self._plan, tools=self._uncovered, messages=messages)

    def finish(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        tools, state, loaded = self.tools, self._given.state, self.tools.state
        if (reply := last_ai_message(response.result)) and self._plan.latest:
            message = self.call.kept(reply, self._plan.latest, self._output_names())
            if calls := [self._as_meant(call) for call in tools.unwrap(message.tool_calls)]:
                message, loaded = unwrapped(message, calls), tools.with_use_of(calls)
            if called := sorted(self._visible.keys() & {call.name for call in calls}):
                self._record["gated"] = [n for n in called if self._visible[n].is_gated(tools)]
            if tools.search.code and (removed := self._plan.removed()):
                self._record["removed"] = removed
            message = carrying(message, loaded, state["messages"])
            result = [message if each is reply else each for each in response.result]
            response = replace(response, result=result)
        update = update_to(loaded, state) | new_turn(state, self._record, empty_record())
        update |= self._update
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    def _as_meant(self, call: Call) -> Call:
        """Convert a call's arguments now, so that guards judge the values that will be used."""
        if covered := self._visible.get(call.name):
            return replace(call, args=Binding(call.name, covered.tool).as_meant(call.args))
        if call.dispatched and call.name not in self.tools.others:
            return self.tools.attach(call)
        if (binding := self.tools.bindings.get(call.name)) and not call.refusal:
            return replace(call, args=binding.as_meant(call.args))
        return call

    def _output_names(self) -> list[str]:
        """Structured output may come as a call, which `create_agent` handles itself."""
        wanted = self._given.response_format
        wanted = ToolStrategy(wanted.schema) if isinstance(wanted, AutoStrategy) else wanted
        specs = wanted.schema_specs if isinstance(wanted, ToolStrategy) else ()
        return [spec.name for spec in specs]


def _has_nothing_to_find(tools: ThreadTools, bound: list[str]) -> bool:
    view = tools.view
    may_get_more = view.down or view.signed_out or view.unlisted
    return not may_get_more and all(name in bound for name in view.catalog.by_name)
