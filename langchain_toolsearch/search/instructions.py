"""A server's instructions reach the model once, as tool output and never as the user's words."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from ..tools.origins import instructions, origin
from . import prompts
from .calls import Call


def untold(tools: Iterable[BaseTool], messages: Sequence[Any]) -> list[str]:
    """Those of these tools' servers that the history does not hold, as after a summary."""
    given = ((origin(tool).server, instructions(tool)) for tool in tools)
    texts = dict.fromkeys(prompts.instructions(name, text) for name, text in given if name and text)
    results = [each.text for each in messages if isinstance(each, ToolMessage)] if texts else []
    return [text for text in texts if not any(text in result for result in results)]


def with_instructions(
    result: Any, call: Call, turn: Sequence[Call], messages: Sequence[Any]
) -> Any:
    """A prefetch has no output, so they come with the first result of that server."""
    if not isinstance(result, ToolMessage) or not call.binding:
        return result
    server = call.binding.origin[0]
    first = next((each for each in turn if each.binding and each.binding.origin[0] == server), call)
    if first.id != call.id or not (texts := untold([call.binding.source], messages)):
        return result
    content = result.content
    blocks = (
        [{"type": "text", "text": content}] if isinstance(content, str) and content else content
    )
    return result.model_copy(
        update={"content": [*blocks, {"type": "text", "text": f"\n{texts[0]}"}]}
    )
