"""Finds and removes a reply's thinking, wherever a client keeps it."""

from typing import Any

from langchain_core.messages import AIMessage

_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# ChatOpenRouter and ChatBedrock keep thinking in `additional_kwargs`, and send it from there.
_KEYS = ("reasoning_details", "reasoning_content", "thinking")


def thinks(message: AIMessage) -> bool:
    blocks = () if isinstance(message.content, str) else message.content
    return any(map(_is_thinking, blocks)) or not message.additional_kwargs.keys().isdisjoint(_KEYS)


def without_thinking(message: AIMessage) -> AIMessage:
    if not thinks(message):
        return message
    content = message.content
    if not isinstance(content, str):
        content = [block for block in content if not _is_thinking(block)]
    others = {key: value for key, value in message.additional_kwargs.items() if key not in _KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": others})


def _is_thinking(block: Any) -> bool:
    if isinstance(block, dict) and block.get("type") == "non_standard":
        block = block.get("value")
    return isinstance(block, dict) and block.get("type") in _BLOCKS
