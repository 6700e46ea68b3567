"""Turns the result of a tool call into the value that a program gets."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from langchain_core.messages import ToolMessage

from ..tools.results import described
from .steps import Result


def texts_of(content: str | list[Any]) -> list[str]:
    """Return the text of each block. A block of media gives a line that says what it was."""
    blocks = [content] if isinstance(content, str) else content
    return [
        block
        if isinstance(block, str)
        else (block if "text" in block else described(block))["text"]
        for block in blocks
    ]


def result_of(message: ToolMessage, *, is_intact: bool = True) -> Result:
    """Return a result's structured content, or else its parsed JSON, or else its text.

    `is_intact` is False if middleware has rewritten the text, as it does to redact it. The
    structured content would then give away what was removed.
    """
    texts = texts_of(message.content)
    if message.status == "error":
        return Result("\n".join(texts), is_error=True)
    artifact = message.artifact if isinstance(message.artifact, Mapping) else {}
    data = artifact.get("structured_content")
    if data is None or not is_intact:
        value = _parsed(message.content, texts)
        data = value if data is None else _shaped_like(data, value)
    return Result(json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str))


def _parsed(content: str | list[Any], texts: list[str]) -> Any:
    # LangChain passes on a local tool's list of strings as it is.
    if isinstance(content, list) and all(isinstance(each, str) for each in content):
        return content
    try:
        values = [json.loads(text, parse_constant=_refuse) for text in texts]
    except (ValueError, RecursionError):
        return "\n".join(texts)
    # Some servers send each item of a list as a block of its own.
    return values[0] if len(values) == 1 else values


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is text, and not JSON.")


def _shaped_like(data: Any, value: Any) -> Any:
    """SDKs wrap a value that is no object, as in {"result": 3}, and send the bare value as text."""
    is_wrapped = isinstance(data, Mapping) and data.keys() == {"result"}
    if not is_wrapped or (isinstance(value, dict) and value.keys() == {"result"}):
        return value
    is_one_item = isinstance(data["result"], list) and not isinstance(value, list)
    return {"result": [value] if is_one_item else value}
