"""The model's tool calls: how they are read from its message, and written back into it."""

import json
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from ..digests import digest
from ..tools.arguments import as_object
from ..tools.binding import Binding
from ..tools.valid_names import CALL_TOOL, RUN_CODE, SEARCH_TOOL
from ..tools.validation import non_finite_number
from . import prompts
from .built_ins import is_built_in

UNREADABLE = "unreadable_json"
"""The argument that stands in for arguments that could not be parsed. Such a call never runs."""
BATCH_ID = "program_"
"""The start of the id of each message that holds a program's calls."""
_QUOTED = 200
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_REFUSED = (
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened"),
    *("safety", "prohibited_content", "blocklist", "spii"),
)


@dataclass(frozen=True)
class Call:
    """One tool call. Once it is resolved, it is a search, has a binding or has a refusal."""

    id: str | None
    name: str
    args: dict[str, Any]
    dispatched: bool = False
    """True if the model wrapped the call in `call_tool`."""
    binding: Binding | None = None
    refusal: str | None = None
    """What the model is told, if the call may not run."""
    key: str = ""
    """Tells the call from the others of its turn, and names its task. A lone call has no key."""

    def __post_init__(self) -> None:
        if UNREADABLE in self.args:
            object.__setattr__(self, "refusal", prompts.say(prompts.UNREADABLE, self.name))

    @classmethod
    def of(cls, call: ToolCall, *, dispatching: bool) -> Self:
        """Read a call as the model wrote it. If `dispatching`, `call_tool` is unwrapped."""
        if call["name"] != CALL_TOOL or not dispatching:
            return cls(call["id"], call["name"], call["args"])
        name, given = call["args"].get("name"), call["args"].get("arguments")
        arguments = {} if _is_blank(given) else as_object(given)
        is_whole = all(
            call["args"][key] is None for key in call["args"].keys() - {"name", "arguments"}
        )
        if not isinstance(name, str) or arguments is None or not is_whole:
            return cls(call["id"], CALL_TOOL, call["args"], refusal=prompts.BAD_DISPATCH)
        return cls(call["id"], name, arguments, dispatched=True)

    @property
    def is_search(self) -> bool:
        return self.name == SEARCH_TOOL and not self.refusal

    @property
    def is_program(self) -> bool:
        return bool(self.binding and is_built_in(self.binding.source, RUN_CODE))

    def as_tool_call(self) -> ToolCall:
        return ToolCall(name=self.name, args=self.args, id=self.id, type="tool_call")

    def to_run(self) -> ToolCall:
        """Return the call with the argument names that its tool expects."""
        arguments = self.binding.for_the_tool(self.args) if self.binding else self.args
        return ToolCall(name=self.name, args=arguments, id=self.id, type="tool_call")

    def as_written(self) -> ToolCall:
        """Return the call as the model would write it, inside `call_tool` if it was dispatched."""
        return wrapped_call(self.as_tool_call()) if self.dispatched else self.as_tool_call()

    def refused(self, template: str, choices: Sequence[str] = ()) -> Self:
        return replace(self, refusal=prompts.say(template, self.name, choices=choices))

    def answer(self, content: str, *, error: bool = True) -> ToolMessage:
        status = "error" if error else "success"
        return ToolMessage(content, tool_call_id=self.id or "", name=self.name, status=status)

    def digest(self, *more: object) -> str:
        """Return a digest of the call's id, name and arguments, and of `more`."""
        facts = [self.id, self.name, self.args, more]
        return digest(json.dumps(facts, sort_keys=True, default=str), 24)


def wrapped_call(call: ToolCall) -> ToolCall:
    arguments = {"name": call["name"], "arguments": call["args"]}
    return {"name": CALL_TOOL, "args": arguments, "id": call["id"], "type": "tool_call"}


def is_batch(message: AIMessage) -> bool:
    """Say whether a program made this message's calls. No thread stores such a message."""
    return bool(message.id and message.id.startswith(BATCH_ID))


def has_calls(message: AIMessage) -> bool:
    """Say whether a reply calls a tool, even with arguments that cannot be read."""
    return bool(message.tool_calls or message.invalid_tool_calls)


def is_empty(message: AIMessage) -> bool:
    """Say whether a reply has nothing for the user and calls no tool. A refusal is not empty."""
    if has_calls(message) or message.text.strip():
        return False
    has_more = any(block["type"] not in ("text", "reasoning") for block in message.content_blocks)
    has_more |= any(message.additional_kwargs.get(key) for key in ("refusal", "audio"))
    return not has_more and not _stopped_for(message, _REFUSED)


def last_ai_message(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)


def latest_results(messages: Sequence[BaseMessage]) -> dict[str | None, ToolMessage]:
    """Return the tool messages at the end of the history, by call id."""
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            break
        results[message.tool_call_id] = message
    return results


def with_distinct_ids(message: AIMessage) -> AIMessage:
    """Give a new id to each call whose id is missing or repeated, as some models leave them."""
    distinct: dict[str, ToolCall] = {}
    for call in message.tool_calls:
        id_ = call["id"] if call["id"] and call["id"] not in distinct else uuid.uuid4().hex
        distinct[id_] = {**call, "id": id_}
    calls = list(distinct.values())
    is_same = calls == message.tool_calls
    return message if is_same else message.model_copy(update={"tool_calls": calls})


def with_unreadable_calls(message: AIMessage, not_tools: Collection[str] = ()) -> AIMessage:
    """Turn each call whose arguments are not JSON into an ordinary call, so that it is answered.

    Left as it is, such a call ends the run, and some providers then reject the history. Blank
    arguments count as no arguments, and any other text makes a call that is refused.
    """
    if not has_calls(message):
        return message
    broken = [call for call in message.invalid_tool_calls if call["name"] not in not_tools]
    is_cut_off = _stopped_for(message, _CUT_OFF)
    # A stream's parser closes the brackets of a call that the token limit cut off.
    cut = message.tool_calls[-1] if message.tool_calls and is_cut_off and not broken else None
    calls, mended = [Call.of(call, dispatching=False) for call in message.tool_calls], list[Call]()
    for at, call in enumerate(message.tool_calls):
        # Python reads 1e999 as infinity, which clients then fail to encode.
        problem = non_finite_number(call["args"])
        if call["name"] not in not_tools and (problem or call is cut):
            text = problem or json.dumps(call["args"], ensure_ascii=False, default=str)
            calls[at] = Call(call["id"], call["name"], {UNREADABLE: text[:_QUOTED]})
            mended.append(calls[at])
    for each in broken:
        text = each["args"] or ""
        arguments = {} if _is_blank(text) and not is_cut_off else {UNREADABLE: text[:_QUOTED]}
        calls.append(Call(each["id"] or uuid.uuid4().hex, each["name"] or "unnamed", arguments))
        mended.append(calls[-1])
    if not mended:
        return message
    left = [call for call in message.invalid_tool_calls if call not in broken]
    return with_edits(message, calls, mended).model_copy(update={"invalid_tool_calls": left})


def _is_blank(arguments: object) -> bool:
    return not arguments or (isinstance(arguments, str) and arguments.strip() in ("", "null"))


def _stopped_for(message: AIMessage, causes: Collection[str]) -> bool:
    facts = message.response_metadata
    reasons = [facts.get(key) for key in ("finish_reason", "stop_reason", "stopReason")]
    reasons.append((facts.get("incomplete_details") or {}).get("reason"))
    return any(str(reason).lower() in causes for reason in reasons)


def with_edits(message: AIMessage, calls: Sequence[Call], edited: Sequence[Call]) -> AIMessage:
    """Return the message with `calls`, and with each copy of the `edited` ones brought up to date.

    Clients differ in which copy they send: OpenAI's Responses API gets the content blocks.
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
