"""The model's latest turn, from its message to the tool that each call may run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from ...search import prompts
from ...search.calls import (
    UNREADABLE,
    Call,
    for_the_model,
    last_ai_message,
    latest_results,
    with_edits,
)
from ...search.instructions import with_instructions
from ...search.learning import learn_from
from ...search.loaded_state import KEY
from ...search.options import Options
from ...search.search_tool import SearchTurn
from ...search.thread import ThreadTools
from ...tools.valid_names import CALL_TOOL, RESERVED
from ..approval import Review, Verdict, seal
from ..internals.guards import EDITS
from ..internals.paused_work import as_interrupted
from ..state import read_loaded
from .earlier_turn import adopted
from .history import stored, stored_call
from .own_tools import Covered
from .stored_threads import was_approved, with_bound_name

TURN = "tool_index_turn"

Result = ToolMessage | Command[Any]
Routed = tuple[ToolCallRequest | ToolMessage, Callable[[Result], Result]]
"""The request with its real tool or else a refusal, and what to do with the result."""


class Record(TypedDict):
    """What later steps must know of the request, since they cannot see it."""

    others: list[str]
    shared: list[str]
    covered: NotRequired[dict[str, str | None]]
    """For each of `others` that the policies cover, its version. None if it was hidden."""
    gated: NotRequired[list[str]]
    """Those of them that were called and need approval."""
    approved: list[str]
    """The seals of the approved calls."""
    is_earlier: NotRequired[bool]
    """Whether the model made its calls before the agent had this middleware."""


class Turn:
    def __init__(self, search: Options, state: Any, runtime: Any) -> None:
        self._state = state
        unrecorded = Record(others=[], shared=[], approved=[], is_earlier=not state.get(KEY))
        self._record: Record = state.get(TURN) or unrecorded
        self._tools = ThreadTools(
            search, read_loaded(state), runtime, self._record["others"], self._record["shared"]
        )
        self._message = last_ai_message(state["messages"]) or AIMessage("")
        self._edits = state.get(EDITS) or {}
        self._made = [self._call(self._edited(call)) for call in self._message.tool_calls]

    def calls(self) -> list[Call]:
        return [self._resolve(call) for call in self._made]

    def review(self) -> Review:
        answered = latest_results(self._state["messages"])
        pending = [call for call in self.calls() if call.id not in answered]
        return Review(self._message, pending, self._is_gated, self._resolve)

    def late_review(self, request: ToolCallRequest) -> Review | None:
        """For a call that was past the approval step when that was added: it is asked about."""
        if not self._record.get("is_earlier"):
            return None
        request, call = self._meant(request)
        if call.refusal or self._refusal(call, request.tool) != prompts.NOT_APPROVED:
            return None
        return Review(self._message, [call], lambda _: True, lambda edited: edited)

    def reviewed(self, verdicts: list[Verdict]) -> dict[str, Any] | None:
        asked = [verdict for verdict in verdicts if verdict.asked]
        if not asked:
            return None
        approved = [seal(each.call, self._message) for each in asked if each.reply is None]
        messages: list[Any] = [verdict.reply for verdict in asked if verdict.reply]
        record: dict[str, Any] = {**self._record, "approved": approved}
        update = {"messages": messages, TURN: record}
        if edits := {verdict.call.id: verdict.call for verdict in asked if verdict.edited}:
            calls = [edits.get(call["id"]) or self._call(call) for call in self._message.tool_calls]
            messages.insert(0, stored(with_edits(self._message, calls, [*edits.values()]), calls))
            record.pop("renamed", None)
            if self._edits:
                update[EDITS] = {id_: e for id_, e in self._edits.items() if id_ not in edits}
        return update

    def route(self, request: ToolCallRequest, verdict: Verdict | None = None) -> Routed:
        """`verdict` is that of `late_review`."""
        if verdict and verdict.reply:
            return verdict.reply, _unchanged
        if verdict:
            # Approved or edited, it now is a call that a person wrote.
            self._edits = {**self._edits, verdict.call.id: verdict.call.as_tool_call()}
            request = replace(request, tool_call={**request.tool_call, "args": verdict.call.args})
        request, call = self._meant(request)
        if call.is_search:
            searches = SearchTurn(
                self._tools, self._made, self._state["messages"], self._own(request)
            )
            return request.override(tool=searches.tool()), lambda result: _with_update(
                result, searches.update(call)
            )
        if call.refusal and self._is_ours_to_refuse(call):
            return as_interrupted(call.answer(call.refusal)), _unchanged
        if refusal := self._refusal(call, request.tool):
            return as_interrupted(call.answer(prompts.say(refusal, call.name))), _unchanged
        if call.binding:
            to_run: ToolCall = {**request.tool_call, "args": call.to_run()["args"]}
            request = request.override(tool=call.binding.tool, tool_call=to_run)
        turn = self.calls() if self._tools.search.prefetch else []
        return request, lambda result: self._finished(result, call, request.tool, turn)

    def _meant(self, request: ToolCallRequest) -> tuple[ToolCallRequest, Call]:
        """From the request, since other middleware may have changed the call."""
        edited = self._edited(request.tool_call)
        if edited["name"] != request.tool_call["name"]:
            tool = next(
                (each for each in request.runtime.tools if each.name == edited["name"]), None
            )
            request = replace(request, tool_call=edited, tool=tool)
        return request, self._resolve(self._call(edited), request.tool)

    def _finished(
        self, result: Result, call: Call, tool: BaseTool | None, turn: list[Call]
    ) -> Result:
        learn_from(self._tools, call, [result], self._state)
        result = for_the_model(result, tool, self._tools.search.max_result)
        if self._tools.search.prefetch:
            result = with_instructions(result, call, turn, self._state["messages"])
        return _with_our_advice(result, call)

    def _own(self, request: ToolCallRequest) -> dict[str, str]:
        """The descriptions of the agent's own tools that the model was offered."""
        covered = self._record.get("covered", {})
        described = {tool.name: tool.description for tool in request.runtime.tools}
        offered = (name for name in self._record["others"] if covered.get(name, "") is not None)
        return {name: described.get(name, "") for name in offered if name}

    def _edited(self, call: ToolCall) -> ToolCall:
        """`HumanInTheLoopMiddleware` keeps an edit aside until the call passes through it."""
        edit = self._edits.get(call["id"])
        return {**call, "name": edit["name"], "args": edit["args"]} if edit else call

    def _call(self, call: ToolCall) -> Call:
        return with_bound_name(stored_call(call, self._message), self._record)

    def _resolve(self, call: Call, own: BaseTool | None = None) -> Call:
        if self._record.get("is_earlier") and call.name not in RESERVED:
            return adopted(call, self._tools, own)
        if call.name in self._record["others"]:
            return call
        searching = any(each.is_search for each in self._made)
        if call.name != CALL_TOOL:
            return self._tools.attach(call, searching=searching)
        # Still wrapped, it has passed every guard unseen, so it never runs.
        [inner] = self._tools.unwrap([call.as_tool_call()])
        refusal = self._tools.attach(inner, searching=searching).refusal
        return replace(call, refusal=refusal or prompts.say(prompts.NOT_OFFERED, inner.name))

    def _is_ours_to_refuse(self, call: Call) -> bool:
        is_ours = self._tools.knows(call.name) or call.name in (*self._record["shared"], CALL_TOOL)
        return is_ours or call.dispatched or UNREADABLE in call.args

    def _is_gated(self, call: Call) -> bool:
        return call.name in self._record.get("gated", ()) or self._tools.needs_approval(call)

    def _refusal(self, call: Call, tool: BaseTool | None) -> str | None:
        """Why a call that has a tool still may not run."""
        covered = None if call.binding else Covered.of(tool, self._tools)
        now = covered.version(self._tools) if covered else ""
        then = self._record.get("covered", {}).get(call.name, now)
        if now is None or then is None:
            return prompts.UNKNOWN
        if now and now != then:
            return prompts.REDEFINED
        if not (self._is_gated(call) or (covered and covered.is_gated(self._tools))):
            return None
        approved = self._record["approved"]
        # A call that a person wrote needs no second person's word.
        if call.id in self._edits or seal(call, self._message) in approved:
            return None
        if was_approved(call, self._record):
            return None
        return prompts.NOT_APPROVED


def _with_update(result: Result, loaded: dict[str, Any]) -> Result:
    if isinstance(result, ToolMessage):
        return Command(update={"messages": [result], KEY: loaded})
    return replace(result, update={**(result.update or {}), KEY: loaded})


def _with_our_advice(result: Result, call: Call) -> Result:
    """Later middleware may have a tool of that name. If none does, tell the model to search."""
    unknown = f"Error: {call.name} is not a valid tool"
    is_unknown = isinstance(result, ToolMessage) and result.text.startswith(unknown)
    return as_interrupted(call.answer(call.refusal)) if is_unknown and call.refusal else result


def _unchanged(result: Result) -> Result:
    return result
