"""A model's calls: as we run them, and as the history shows them."""

import hashlib
import json
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from ..tools.arguments import as_object
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.results import readable
from ..tools.valid_names import CALL_TOOL, SEARCH_TOOL
from . import prompts

UNREADABLE = "unreadable_json"
"""The only argument of a call whose own could not be read. Such a call never runs."""
_QUOTED = 200
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")


@dataclass(frozen=True)
class Call:
    """A call, with `call_tool` unwrapped. Resolved, it is a search, has a binding or is refused."""

    id: str | None
    name: str
    args: dict[str, Any]
    dispatched: bool = False
    binding: Binding | None = None
    refusal: str | None = None

    def __post_init__(self) -> None:
        if UNREADABLE in self.args:
            object.__setattr__(self, "refusal", prompts.say(prompts.UNREADABLE, self.name))

    @classmethod
    def of(cls, call: ToolCall, *, dispatching: bool) -> Self:
        if call["name"] != CALL_TOOL or not dispatching:
            return cls(call["id"], call["name"], call["args"])
        name, arguments = call["args"].get("name"), as_object(call["args"].get("arguments") or {})
        is_whole = all(
            call["args"][key] is None for key in call["args"].keys() - {"name", "arguments"}
        )
        if not isinstance(name, str) or arguments is None or not is_whole:
            return cls(call["id"], CALL_TOOL, call["args"], refusal=prompts.BAD_DISPATCH)
        return cls(call["id"], name, arguments, dispatched=True)

    @property
    def is_search(self) -> bool:
        return self.name == SEARCH_TOOL and not self.refusal

    def as_tool_call(self) -> ToolCall:
        return ToolCall(name=self.name, args=self.args, id=self.id, type="tool_call")

    def to_run(self) -> ToolCall:
        """As its tool is to get it."""
        arguments = self.binding.for_the_tool(self.args) if self.binding else self.args
        return ToolCall(name=self.name, args=arguments, id=self.id, type="tool_call")

    def as_written(self) -> ToolCall:
        """As the model would write it."""
        if not self.dispatched:
            return self.as_tool_call()
        arguments = {"name": self.name, "arguments": self.args}
        return ToolCall(name=CALL_TOOL, args=arguments, id=self.id, type="tool_call")

    def answer(self, content: str, *, error: bool = True) -> ToolMessage:
        status = "error" if error else "success"
        return ToolMessage(content, tool_call_id=self.id or "", name=self.name, status=status)

    def digest(self, *more: object) -> str:
        """Stands for this very call with these arguments, and for whatever else is given."""
        text = json.dumps([self.id, self.name, self.args, more], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:24]


def last_ai_message(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)


def latest_results(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    """The tool messages at the end of the history, by call id."""
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            break
        results[message.tool_call_id] = message
    return results


def for_the_model(result: Any, tool: BaseTool | None, limit: int | None) -> Any:
    """A server's result as any model can be sent it. A local tool's is its author's business."""
    if not isinstance(result, ToolMessage) or tool is None or not origin(tool).server:
        return result
    content, artifact = readable(result.content, result.artifact, limit)
    return result.model_copy(update={"content": content, "artifact": artifact})


def returns_directly(calls: Sequence[Call], messages: Sequence[BaseMessage]) -> bool:
    """Whether the turn's results end the run: all come from `return_direct` tools that ran."""
    results = latest_results(messages)
    return bool(calls) and all(
        call.binding
        and call.binding.tool.return_direct
        and call.id in results
        and results[call.id].status != "error"
        for call in calls
    )


def with_distinct_ids(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """Some models repeat an id or leave it out."""
    distinct: dict[str, ToolCall] = {}
    for call in calls:
        id_ = call["id"] if call["id"] and call["id"] not in distinct else uuid.uuid4().hex
        distinct[id_] = {**call, "id": id_}
    return list(distinct.values())


def with_unreadable_calls(message: AIMessage, not_tools: Collection[str] = ()) -> AIMessage:
    """Turn calls with broken arguments into calls that are refused, so that the model is told.

    Left as they are, they end the run, and some providers then reject the history.
    """
    broken = [call for call in message.invalid_tool_calls if call["name"] not in not_tools]
    texts = [(call["id"], call["name"], call["args"] or "") for call in broken]
    calls = [Call.of(call, dispatching=False) for call in message.tool_calls]
    # A stream's parser closes the brackets of a call that the token limit cut off.
    if calls and not broken and _was_cut_off(message) and calls[-1].name not in not_tools:
        last = calls.pop()
        texts = [(last.id, last.name, json.dumps(last.args, ensure_ascii=False, default=str))]
    if not texts:
        return message
    refused = [
        Call(id_ or uuid.uuid4().hex, name or "unnamed", {UNREADABLE: text[:_QUOTED]})
        for id_, name, text in texts
    ]
    left = [call for call in message.invalid_tool_calls if call not in broken]
    mended = with_edits(message, calls + refused, refused)
    return mended.model_copy(update={"invalid_tool_calls": left})


def _was_cut_off(message: AIMessage) -> bool:
    facts = message.response_metadata
    reasons = [facts.get(key) for key in ("finish_reason", "stop_reason", "stopReason")]
    reasons.append((facts.get("incomplete_details") or {}).get("reason"))
    return any(str(reason).lower() in _CUT_OFF for reason in reasons)


def with_edits(message: AIMessage, calls: Sequence[Call], edited: Sequence[Call]) -> AIMessage:
    """The message with these calls, in every place that holds a copy of an edited one.

    Clients differ in which they send: OpenAI's Responses API gets the content blocks.
    """
    edits = {call.id: call.as_written() for call in edited}
    content = message.content
    if isinstance(content, list):
        content = [_edited(block, edits) if isinstance(block, dict) else block for block in content]
    copies = ("tool_calls", "function_call")
    return message.model_copy(
        update={
            "content": content,
            "tool_calls": [call.as_written() for call in calls],
            "additional_kwargs": {
                key: value for key, value in message.additional_kwargs.items() if key not in copies
            },
        }
    )


def _edited(block: dict[str, Any], edits: Mapping[str | None, ToolCall]) -> dict[str, Any]:
    call = edits.get(block.get("call_id") or block.get("id") or "")
    if call is None or "name" not in block:
        return block
    text = json.dumps(call["args"], ensure_ascii=False)
    forms = {"args": call["args"], "input": call["args"], "arguments": text, "partial_json": text}
    changes = {key: form for key, form in forms.items() if key in block} | {"name": call["name"]}
    if block["type"] == "invalid_tool_call":
        return {"type": "tool_call", "id": call["id"], **changes}
    if call["name"] != block["name"]:
        # OpenAI's namespace belongs to the tool that was called.
        block = _without(block, "namespace")
        block |= {"extras": _without(block["extras"], "namespace")} if "extras" in block else {}
    return block | changes


def _without(fields: dict[str, Any], unwanted: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != unwanted}
