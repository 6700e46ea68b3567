"""One call of the model inside `create_agent`, beside the agent's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from ...search.calls import Call, last_ai_message
from ...search.history import sendable, unwrapped
from ...search.options import Options
from ...search.own_tools import AnyTool, Covered, is_shared, name_of
from ...search.thread import ThreadTools
from ...search.turn import TurnRecord
from ...tools.binding import Binding
from ..clients import NAMED
from ..migrations import current_message
from ..model_call import kept, with_prefetch
from ..nesting import carrying, loaded_by_this_agent
from ..offered_tools import OfferGuard
from ..results import note_request
from ..state import update_to
from .request import Plan, SearchRequest
from .tool_step import new_turn


class ModelStep:
    """Adds our tools to a request, and records what the request offered.

    Args:
        search: The options.
        given: The request as it reached our middleware.
        theirs: The agent's own tools in that request.
    """

    def __init__(
        self, search: Options, given: ModelRequest[Any], theirs: Sequence[AnyTool]
    ) -> None:
        self._given, self._history = given, given.state["messages"]
        note_request(self._history)
        self._shared = [name_of(tool) for tool in theirs if is_shared(tool, search)]
        self._theirs = [tool for tool in theirs if name_of(tool) not in self._shared]
        self._others = [name_of(tool) for tool in self._theirs]
        loaded = loaded_by_this_agent(search, given.state, self._history)
        self.tools = ThreadTools(search, loaded, given.runtime, self._others, self._shared)
        self._covered = {
            name_of(tool): each for tool in self._theirs if (each := Covered.of(tool, self.tools))
        }
        self._versions = {name: each.version(self.tools) for name, each in self._covered.items()}
        self._visible = {
            tool.name: tool
            for tool in self._theirs
            if isinstance(tool, BaseTool) and self._versions.get(tool.name)
        }

    def request(self, guard: OfferGuard) -> ModelRequest[Any]:
        self.tools = tools = with_prefetch(self.tools, self._given.messages)
        # Covered tools come and go with `allow`, so they are offered as our own are.
        covered = [guard.own(tool, self._covered[name]) for name, tool in self._visible.items()]
        self._plan = Plan(tools.offer(guard.shown, covered), NAMED[tools.search.loading])
        uncovered = [tool for tool in self._theirs if name_of(tool) not in self._covered]
        own = {*self._others, *self._output_names()}
        messages = sendable(self._given.messages, own, current_message)
        return SearchRequest.of(self._given, self._plan, tools=uncovered, messages=messages)

    def finish(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        tools, calls = self.tools.as_offered(), list[Call]()
        loaded = tools.state
        if (reply := last_ai_message(response.result)) and self._plan.latest:
            message = kept(reply, self._plan.latest, self._output_names())
            if calls := self._calls(message, tools):
                message, loaded = unwrapped(message, calls), tools.with_use_of(calls)
            message = carrying(message, loaded, self._history)
            result = [message if each is reply else each for each in response.result]
            response = replace(response, result=result)
        called = self._visible.keys() & {call.name for call in calls}
        record = TurnRecord(others=self._others, shared=self._shared, approved=[])
        if self._versions:
            record["covered"] = self._versions
            record["gated"] = sorted(name for name in called if self._covered[name].is_gated(tools))
        update = update_to(loaded, self._given.state) | new_turn(self._given.state, record)
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    def _calls(self, message: AIMessage, tools: ThreadTools) -> list[Call]:
        """Convert the calls' arguments now, so that guards judge the values that will be used."""
        calls = []
        for call in tools.unwrap(message.tool_calls):
            if tool := self._visible.get(call.name):
                call = replace(call, args=Binding(tool.name, tool).as_meant(call.args))
            calls.append(call if call.name in self._others else tools.attach(call))
        return calls

    def _output_names(self) -> list[str]:
        """Structured output may come as a call, which `create_agent` handles itself."""
        wanted = self._given.response_format
        wanted = ToolStrategy(wanted.schema) if isinstance(wanted, AutoStrategy) else wanted
        return (
            [spec.name for spec in wanted.schema_specs] if isinstance(wanted, ToolStrategy) else []
        )
