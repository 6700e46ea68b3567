"""Calls that a model wrote as JSON in its answer. Such text never runs: it may be an example."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from ..tools.annotations import may_destroy
from ..tools.valid_names import SEARCH_TOOL
from .calls import has_calls
from .history import since_user_spoke
from .thread import ThreadTools

# Chat templates call the second key "arguments", or "parameters" for Llama.
_WRITTEN_CALL = re.compile(r'"name"\s*:\s*"([^"\s]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*')


def harmless_tools(tools: ThreadTools) -> set[str]:
    """Return the names of the offered tools that cannot destroy anything without approval.

    Only these get a second try. The model may have held its call back because the user said so, and
    a reminder of the format can talk a small model out of that.
    """
    return {SEARCH_TOOL} | {
        name
        for name, binding in tools.bindings.items()
        if not may_destroy(binding.source) or tools.is_gated(binding.source)
    }


def has_written_call(reply: AIMessage, offered: Collection[str], history: Sequence[Any]) -> bool:
    """Say whether a reply makes no call, but has a new call of an offered tool in its text.

    The text only reports an earlier call if, since the user last spoke, that tool has succeeded or
    has been called with the same arguments.
    """
    matches = () if has_calls(reply) else _WRITTEN_CALL.finditer(reply.text)
    if not (written := next((each for each in matches if each[1] in offered), None)):
        return False
    name, arguments = written[1], _json_after(written)

    def is_reported(message: object) -> bool:
        if isinstance(message, ToolMessage):
            return message.name == name and message.status == "success"
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        return any(call["name"] == name and call["args"] == arguments for call in calls)

    return not any(map(is_reported, since_user_spoke(history)))


def _json_after(match: re.Match[str]) -> object:
    try:
        return json.JSONDecoder().raw_decode(match.string, match.end())[0]
    except (ValueError, RecursionError):
        return None
