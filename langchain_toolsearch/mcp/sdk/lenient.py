"""Keeping what can be read of a tool result that the SDK refuses as a whole."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import types
from pydantic import ValidationError

_KNOWN_KEYS = ("content", "structuredContent", "isError", "resultType", "_meta")
_EXTRAS = ("annotations", "_meta", "icons", "size")


def lenient_result(sent: Mapping[str, Any]) -> Any:
    """Build a `CallToolResult`. A block that is not valid becomes text."""
    given, data = sent.get("content") or [], sent.get("structuredContent")
    if sent.get("resultType") not in (None, "complete") or not isinstance(given, list):
        raise ValueError("The answer is not a tool's result.")
    if data is None and not given:
        data = {key: value for key, value in sent.items() if key not in _KNOWN_KEYS} or None
    blocks = [_valid_block(block) for block in given]
    if data is not None and not isinstance(data, dict):
        # Only later protocols allow structured content that is not an object.
        blocks, data = [*blocks, _text(json.dumps(data, ensure_ascii=False))], None
    is_error = sent.get("isError") in (True, "true")
    result = {"content": blocks, "structuredContent": data, "isError": is_error}
    return types.CallToolResult.model_validate(result)


def _valid_block(block: Any) -> Any:
    if not isinstance(block, dict):
        return _text(block if isinstance(block, str) else json.dumps(block, ensure_ascii=False))
    plain = {key: value for key, value in block.items() if key not in _EXTRAS}
    for form in (block, plain) if "type" in block else ():
        with suppress(ValidationError):
            types.CallToolResult.model_validate({"content": [form]})
            return form
    if isinstance(block.get("text"), str):
        return _text(block["text"])
    shown = _without_base64(plain)
    return _text(f"[A block of an unknown form: {json.dumps(shown, ensure_ascii=False)}]")


def _without_base64(block: dict[str, Any]) -> dict[str, Any]:
    """Leave out the encoded data of a block or of its resource, which tells a model nothing."""
    shown = {k: v for k, v in block.items() if not (k in ("data", "blob") and isinstance(v, str))}
    resource = shown.get("resource")
    return shown | ({"resource": _without_base64(resource)} if isinstance(resource, dict) else {})


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
