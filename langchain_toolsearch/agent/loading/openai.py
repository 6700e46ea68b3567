"""Adds tools with the `additional_tools` item of OpenAI's Responses API."""

import json
from collections.abc import Collection
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage

from ...search import prompts
from .append_only import AppendOnlyMode, Change


class OpenAIAdditional(AppendOnlyMode):
    name = "openai"

    def announce(self, messages: list[AnyMessage], change: Change, wording: str) -> None:
        tools = [_function(json.loads(text)) for text in change.added]
        messages.append(
            SystemMessage([{"type": "additional_tools", "role": "developer", "tools": tools}])
        )

    def replayed(self, message: AIMessage, added: Collection[str]) -> AIMessage:
        """Give each call of an added tool its namespace, which is its name, as the API demands.

        A call lacks it if another provider wrote it, or if a reviewer changed its tool.
        """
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
        is_same = blocks == message.content
        return message if is_same else message.model_copy(update={"content": blocks})


def _namespaced(fields: dict[str, Any], name: str, added: Collection[str]) -> dict[str, Any]:
    return fields | {"namespace": fields.get("namespace") or name} if name in added else fields


def _function(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "function",
        "name": fields["name"],
        "description": prompts.with_examples(fields.get("description", ""), fields.get("extras")),
        "parameters": fields["parameters"],
        # Left unset, strict is on, and the model must then make up every optional argument.
        "strict": False,
    }
