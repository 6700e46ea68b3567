"""One call of the model inside `create_agent`, beside the agent's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from ...search.calls import Call, last_ai_message, with_distinct_ids
from ...search.loaded_state import KEY
from ...search.options import Options
from ...search.thread import ThreadTools
from ...tools.binding import Binding
from ..clients import NAMED
from ..internals.guards import EDITS
from ..model_call import kept, with_prefetch
from ..nesting import carrying, loaded_by_this_agent
from .history import as_the_model_wrote, stored
from .own_tools import AnyTool, Covered, is_shared, name_of
from .request import Plan, SearchRequest
from .turn import TURN, Record


class ModelStep:
    def __init__(
        self, search: Options, given: ModelRequest[Any], theirs: Sequence[AnyTool]
    ) -> None:
        self._given = given
        self._shared = [name_of(tool) for tool in theirs if is_shared(tool, search)]
        self._theirs = [tool for tool in theirs if name_of(tool) not in self._shared]
        self._others = [name_of(tool) for tool in self._theirs]
        self.tools = ThreadTools(
            search,
            loaded_by_this_agent(search, given.state, given.state["messages"]),
            given.runtime,
            self._others,
            self._shared,
        )
        self._covered = {
            name_of(tool): each for tool in self._theirs if (each := Covered.of(tool, self.tools))
        }
        self._versions = {name: each.version(self.tools) for name, each in self._covered.items()}
        self._visible = {
            tool.name: tool
            for tool in self._theirs
            if isinstance(tool, BaseTool) and self._versions.get(tool.name)
        }

    def request(self) -> ModelRequest[Any]:
        """Covered tools come and go with `allow`, so they are offered as our own are."""
        self.tools = tools = with_prefetch(self.tools, self._given.messages)
        self._plan = Plan(tools.offer(list(self._visible.values())), NAMED[tools.search.loading])
        uncovered = [tool for tool in self._theirs if name_of(tool) not in self._covered]
        messages = as_the_model_wrote(self._given.messages)
        return SearchRequest.of(self._given, self._plan, tools=uncovered, messages=messages)

    def finish(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        calls: list[Call] = []
        loaded = self.tools.record()
        if (reply := last_ai_message(response.result)) and self._plan.latest:
            message = kept(reply, self._plan.latest, self._output_names())
            calls = self._calls(message)
            loaded = self.tools.record(self.tools.called(calls))
            message = carrying(stored(message, calls) if calls else message, loaded)
            result = [message if each is reply else each for each in response.result]
            response = replace(response, result=result)
        called = self._visible.keys() & {call.name for call in calls}
        record = Record(
            others=self._others,
            shared=self._shared,
            covered=self._versions,
            gated=sorted(name for name in called if self._covered[name].is_gated(self.tools)),
            approved=[],
        )
        update: dict[str, Any] = {TURN: record, KEY: loaded}
        if self._given.state.get(EDITS):
            # Some models use the same call ids in every turn.
            update[EDITS] = {}
        return ExtendedModelResponse(response, Command(update=update))

    def _calls(self, message: AIMessage) -> list[Call]:
        """With their arguments as meant, so that guards judge the values that will be used."""
        offered, calls = self.tools.as_offered(), []
        for call in offered.unwrap(with_distinct_ids(message.tool_calls)):
            if tool := self._visible.get(call.name):
                call = replace(call, args=Binding(tool.name, tool).as_meant(call.args))
            calls.append(call if call.name in self._others else offered.attach(call))
        return calls

    def _output_names(self) -> list[str]:
        """Structured output may come as a call, which `create_agent` sees to itself."""
        wanted = self._given.response_format
        wanted = ToolStrategy(wanted.schema) if isinstance(wanted, AutoStrategy) else wanted
        return (
            [spec.name for spec in wanted.schema_specs] if isinstance(wanted, ToolStrategy) else []
        )
