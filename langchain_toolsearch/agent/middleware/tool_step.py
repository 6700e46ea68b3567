"""The steps of `create_agent` after the model's: approval, and the run of each call."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command

from ...search.calls import Call, is_batch, last_ai_message, with_edits
from ...search.history import stored_call, unwrapped
from ...search.loaded_state import KEY
from ...search.options import Options
from ...search.thread import ThreadTools
from ...search.turn import Turn, TurnRecord, Verdict, empty_record
from ...telemetry.calls import ToolExecution
from .. import migrations
from ..call_results import Writes, with_result
from ..internals.guards import EDITS
from ..internals.paused_work import as_interrupted
from ..internals.tool_nodes import found_no_tool
from ..internals.waiter import GraphWaiter
from ..programs.host import ProgramHost
from ..programs.run import program_tool
from ..state import read_loaded

TURN = "tool_index_turn"
"""The state key of the latest turn's record."""

Result = ToolMessage | Command[Any]
_Routed = ToolCallRequest | ToolMessage


def new_turn(state: Any, record: TurnRecord, unwritten: TurnRecord | None = None) -> dict[str, Any]:
    """Return the state update that starts a turn, and ends the last one's approvals and edits.

    `unwritten` is the record that a state without one stands for.
    """
    update: dict[str, Any] = {} if record == state.get(TURN, unwritten) else {TURN: record}
    # Some models use the same call ids in every turn.
    return update | ({EDITS: {}} if state.get(EDITS) else {})


class ToolStep:
    """Reads the model's latest turn from an agent's state, and carries out the turn's verdicts.

    Args:
        search: The options.
        guarded: The names for which a `HumanInTheLoopMiddleware` has a rule.
        state: The agent's state.
        request: The call to run, in the step that runs one.
    """

    def __init__(
        self,
        search: Options,
        guarded: Collection[str],
        state: Any,
        request: ToolCallRequest | None = None,
    ) -> None:
        loaded, history = read_loaded(state), state["messages"]
        self._stored = state.get(TURN) or (empty_record() if loaded else migrations.ADOPTED)
        record, approved = migrations.current_record(self._stored)
        self._edits: Mapping[Any, Any] = state.get(EDITS) or {}
        self._message = migrations.current_message(last_ai_message(history) or AIMessage(""))
        own = {tool.name: tool for tool in request.runtime.tools} if request else {}
        if request and request.tool:
            own[request.tool_call["name"]] = request.tool
        tools = ThreadTools(search, loaded, get_runtime(), record["others"], record["shared"])
        calls = self._message.tool_calls
        if request and is_batch(self._message):
            # No call of a program depends on the others, and there may be hundreds.
            calls = [call for call in calls if call["id"] == request.tool_call["id"]]
        kind = migrations.AdoptedTurn if migrations.AdoptedTurn.is_for(record) else Turn
        self.turn = kind(
            migrations.current_tools(tools),
            history,
            self._message,
            [self._read(self._edited(call)) for call in calls],
            record,
            own,
            by_a_person=[*self._edits, *approved],
        )
        if request:
            # The call is read from the request, since other middleware may have changed it.
            self._tool_call = self._edited(request.tool_call)
            call = self._read(self._tool_call)
            key = next((each.key for each in self.turn.calls if each.id == call.id), "")
            self._request, self._call = request, replace(call, key=key)
        self._verdict: Verdict | None = None
        self.overdue: list[Call] = []
        """The call, if it passed the place of the approval step before the agent had that step."""
        if isinstance(self.turn, migrations.AdoptedTurn):
            self.turn.guarded = guarded
            if request and self.turn.has_missed_approval(self._call):
                self.overdue.append(self._call)

    @property
    def verdict(self) -> Verdict:
        """The verdict on the call. `route` gives it, unless the call was answered without that."""
        self._verdict = self._verdict or self.turn.admit(self._call, may_pass_on=True)
        return self._verdict

    def after_review(self) -> dict[str, Any] | None:
        """Return the state update that holds a reviewer's decisions."""
        turn, message = self.turn, self._message
        if not turn.replies and turn.approved == turn.record["approved"]:
            return None
        edits = {call.id: call for call in turn.edits}
        calls = [edits.get(call["id"]) or self._read(call) for call in message.tool_calls]
        message = unwrapped(with_edits(message, calls, turn.edits) if edits else message, calls)
        changed = [] if message == last_ai_message(turn.history) else [message]
        approved = turn.approved[len(turn.record["approved"]) :]
        update = {
            "messages": [*changed, *turn.traced_replies()],
            TURN: {**turn.record, "approved": approved},
        }
        if edits.keys() & self._edits.keys():
            update[EDITS] = {id_: edit for id_, edit in self._edits.items() if id_ not in edits}
        return update

    def repeated(self, finished: Mapping[str, Writes]) -> Result | None:
        """Return what the call wrote, if it had run when a state update restarted the turn."""
        if (writes := finished.get(self._call.key)) is None:
            return None
        messages = [m for key, value in writes if key == "messages" for m in _as_list(value)]
        # LangGraph drops the channels that are no keys of the state.
        return Command(update=dict(writes) | {"messages": messages})

    def route(self, host: Callable[[GraphWaiter], ProgramHost]) -> _Routed:
        """Return the request with the tool that it may run, or else the reply to it."""
        call, tool_call = self._call, self._tool_call
        if self.turn.edits:
            call, tool_call = self.turn.edits[0], self.turn.edits[0].as_tool_call()
        self._verdict = verdict = self.turn.admit(call, may_pass_on=True)
        if verdict.reply:
            return as_interrupted(verdict.reply)
        to_run: ToolCall = {**tool_call, "args": verdict.call.to_run()["args"]}
        is_program = verdict.call.is_program
        tool = program_tool(self.turn, verdict.call, host) if is_program else verdict.tool
        return replace(self._request, tool_call=to_run, tool=tool)

    def run(self, routed: _Routed, handler: Callable[[ToolCallRequest], Result]) -> Result:
        """Carry out what `route` returned, inside the call's span."""
        with self.turn.traced(self.verdict) as span:
            if isinstance(routed, ToolMessage):
                return span.saw(routed)
            return self._finish(self._seen(handler(routed), span))

    async def arun(
        self, routed: _Routed, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        with self.turn.traced(self.verdict) as span:
            if isinstance(routed, ToolMessage):
                return span.saw(routed)
            return self._finish(self._seen(await handler(routed), span))

    def received(self, output: Result) -> Result:
        """Convert the call's result, as it comes from the tool."""
        change = partial(self.turn.received, self.verdict)
        converted: Result = with_result(output, self._call, change)
        return converted

    def shortened(self, output: Result, *, is_readable: bool) -> Result:
        """Cut the call's result, as it comes from the outermost middleware."""
        # Other middleware may have answered for a tool that we would not have let run.
        binding = self.turn.tools.bindings.get(self._call.name)
        tool = binding.source if binding else self.turn.own.get(self._call.name)
        verdict = replace(self.verdict, tool=self.verdict.tool or tool)
        change = partial(self.turn.shortened, verdict, is_readable=is_readable)
        cut: Result = with_result(output, self._call, change)
        return cut

    def _seen(self, output: Result, span: ToolExecution) -> Result:
        if self._found_no_tool(output):
            span.cause = lambda: "unknown_tool"
        else:
            span.confirm_name()
        seen: Result = with_result(output, self.verdict.call, span.saw)
        return seen

    def _found_no_tool(self, output: Result) -> bool:
        """True if we passed on a name that we do not know, and no later middleware had it."""
        call = self.verdict.call
        return bool(
            call.refusal and isinstance(output, ToolMessage) and found_no_tool(output, call.name)
        )

    def _finish(self, output: Result) -> Result:
        call = self.verdict.call
        if call.refusal and self._found_no_tool(output):
            return as_interrupted(call.answer(call.refusal))
        result: Result = with_result(output, call, partial(self.turn.finish, self.verdict))
        if not call.is_search:
            return result
        result = result if isinstance(result, Command) else Command(update={"messages": [result]})
        return replace(result, update={**(result.update or {}), KEY: self.turn.loaded_update(call)})

    def _edited(self, call: ToolCall) -> ToolCall:
        """`HumanInTheLoopMiddleware` keeps an edit aside until the call passes through it."""
        edit = self._edits.get(call["id"])
        return {**call, "name": edit["name"], "args": edit["args"]} if edit else call

    def _read(self, call: ToolCall) -> Call:
        return migrations.current_call(stored_call(call, self._message), self._stored)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
