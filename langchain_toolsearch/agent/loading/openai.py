"""The `additional_tools` of OpenAI's Responses API."""

import json
from collections.abc import Collection
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage

from .append_only import AppendOnlyMode, Definitions


class OpenAIAdditional(AppendOnlyMode):
    name = "openai"

    def announce(
        self, messages: list[AnyMessage], added: Definitions, removed: list[str], wording: str
    ) -> None:
        tools = [_function(json.loads(text)) for text in added.values()]
        messages.append(
            SystemMessage([{"type": "additional_tools", "role": "developer", "tools": tools}])
        )

    def replayed(self, message: AIMessage, added: Collection[str]) -> AIMessage:
        """The API wants the namespace of such a call, which is its name. Another provider's call,
        or one that a reviewer turned into another tool, has none."""
        calls = {call["id"]: call for call in message.tool_calls}
        if not any(call["name"] in added for call in calls.values()):
            return message
        text = [{"type": "text", "text": message.content}] if message.content else []
        blocks: list[Any] = text if isinstance(message.content, str) else list(message.content)
        for at, block in enumerate(blocks):
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "function_call" and calls.pop(block.get("call_id"), None):
                blocks[at] = _namespaced(block, block["name"], added)
            elif kind == "tool_call" and calls.pop(block.get("id"), None):
                blocks[at] = block | {
                    "extras": _namespaced(block.get("extras") or {}, block["name"], added)
                }
        for id_, call in calls.items():
            fields = {"call_id": id_, "name": call["name"], "arguments": json.dumps(call["args"])}
            blocks.append(_namespaced({"type": "function_call", **fields}, call["name"], added))
        return message.model_copy(update={"content": blocks})


def _namespaced(fields: dict[str, Any], name: str, added: Collection[str]) -> dict[str, Any]:
    return fields | {"namespace": fields.get("namespace") or name} if name in added else fields


def _function(fields: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {
        key: fields[key] for key in ("name", "description", "parameters") if key in fields
    }
    # Left unset, strict is on, and the model must then make up every optional argument.
    return {"type": "function", **kept, "strict": False}
