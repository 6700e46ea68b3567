"""Turns the result of a tool call into the value that a program gets."""

import json
import math
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage

from ..tools.results import described, readable, structured_content
from ..tools.tokens import compact
from .steps import Result

_MEDIA_KEYS = {"base64", "data", "file", "file_id", "image_url", "source", "url"}
_OTHER_KEYS = {"type", "id", "index", "mime_type", "source_type", "annotations", "extras"}
_BLOCK_KEYS = {"text", "audience", "cache_control", *_MEDIA_KEYS, *_OTHER_KEYS}
_SAYS_NOTHING = readable([], None)[0]


def texts_of(content: str | list[Any]) -> list[str]:
    """Return the text of each block. A block of media gives a line that says what it was."""
    return [_text_of(block) for block in ([content] if isinstance(content, str) else content)]


def result_of(message: ToolMessage, *, is_intact: bool = True) -> Result:
    """Return a result's structured content, or else its parsed JSON, or else its text.

    `is_intact` is False if middleware has rewritten the text, as it does to redact it. The
    structured content would then give away what was removed.
    """
    content = message.content
    if message.status == "error":
        return Result("\n".join(texts_of(content)), is_error=True)
    if (data := structured_content(message.artifact)) is not None:
        data = data if is_intact else _shaped_like(data, content)
    elif content == _SAYS_NOTHING and is_intact and isinstance(message.artifact, Mapping | None):
        # That line is for a model. A program must not take it for the text of an empty file.
        data = _parsed((message.artifact or {}).get("content", []))
    else:
        data = _parsed(content)
    return Result(compact(data))


def _text_of(block: Any) -> str:
    if not _is_block(block):
        return block if isinstance(block, str) else compact(block)
    return str((block if "text" in block else described(block))["text"])


def _is_block(item: Any) -> bool:
    """Tell a content block from a row of data that happens to have a `type` such as "file"."""
    if not isinstance(item, dict) or not item.keys() <= _BLOCK_KEYS:
        return False
    return isinstance(item.get("text"), str) or not _MEDIA_KEYS.isdisjoint(item)


def _parsed(content: str | list[Any]) -> Any:
    # LangChain passes on a local tool's list as it is, if the items may be content blocks.
    if isinstance(content, list) and not (content and all(map(_is_block, content))):
        return content
    texts = texts_of(content)
    try:
        values = [_json_in(text) for text in texts]
    except (ValueError, RecursionError):
        return "\n".join(texts)
    # Some servers send each item of a list as a block of its own.
    return values[0] if len(values) == 1 else values


def _json_in(text: str) -> Any:
    """Parse JSON. Raise `ValueError` if that would lose anything, as of the version "1.10"."""
    value = json.loads(text, parse_float=_finite, object_pairs_hook=_with_unique_keys)
    if isinstance(value, dict | list):
        return value
    if isinstance(value, str) or json.dumps(value, allow_nan=False) != text:
        raise ValueError("The text only looks like JSON.")
    return value


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError("The number is too large for a float.")
    return number


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return mapping


def _shaped_like(data: Any, content: str | list[Any]) -> Any:
    """SDKs wrap a value that is no object, as in {"result": 3}, and send the bare value as text."""
    value = _parsed(content)
    is_wrapped = isinstance(data, Mapping) and data.keys() == {"result"}
    if not is_wrapped or (isinstance(value, dict) and value.keys() == {"result"}):
        return value
    if isinstance(data["result"], str):
        return {"result": "\n".join(texts_of(content))}
    is_one_item = isinstance(data["result"], list) and not isinstance(value, list)
    return {"result": [value] if is_one_item else value}
