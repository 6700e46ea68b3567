"""A server's instructions reach the model once, as tool output and never as the user's words."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from ..tools.origins import instructions, origin
from . import prompts


def untold(tools: Iterable[BaseTool], messages: Sequence[Any]) -> list[str]:
    """Return the instructions of these tools' servers that the history does not hold."""
    given = ((origin(tool).server, instructions(tool)) for tool in tools)
    texts = dict.fromkeys(prompts.instructions(name, text) for name, text in given if name and text)
    results = [each.text for each in messages if isinstance(each, ToolMessage)] if texts else []
    return [text for text in texts if not any(text in result for result in results)]


def with_instructions(result: ToolMessage, text: str) -> ToolMessage:
    content = result.content
    blocks = (
        [{"type": "text", "text": content}] if isinstance(content, str) and content else content
    )
    return result.model_copy(update={"content": [*blocks, _block(text)]})


def without_instructions(
    result: ToolMessage, texts: Sequence[str]
) -> tuple[ToolMessage, list[str]]:
    """Undo `with_instructions`. Returns the result, and those of the texts that it still had."""
    if isinstance(result.content, str):
        return result, []
    told = [text for text in texts if _block(text) in result.content]
    blocks = list(map(_block, told))
    content = [block for block in result.content if block not in blocks]
    return result.model_copy(update={"content": content}), told


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": f"\n{text}"}
