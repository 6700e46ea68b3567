"""Answers the calls of `read_result`, from the cut results in the thread's own history."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from ..code.values import result_of
from . import prompts
from .cut_results import CUT, cut_results, end_within, whole_of
from .result_matches import PatternError, essence_of, matches


def reader_tool(name: str, history: Sequence[Any], limit: int, *, in_program: bool) -> BaseTool:
    """Return the tool that reads this history's cut results, `limit` characters at a time."""

    def read(id: str, offset: int | None = 0, pattern: str | None = None) -> tuple[str, Any]:
        id_, results = id.strip("\"' "), cut_results(history)
        if id_ not in results:
            raise ToolException(prompts.no_such_result(list(results)))
        if (texts := whole_of(results[id_])) is None:
            raise ToolException(prompts.RESULT_EDITED)
        if in_program and not offset and not pattern:
            return _as_value(results[id_], texts)
        return part_of("\n".join(texts), id_, int(offset or 0), pattern), None

    def part_of(text: str, id_: str, offset: int, pattern: str | None) -> str:
        start = _start_in(text, offset)
        try:
            if wanted := essence_of(pattern):
                return matches(text, wanted, start, limit)
        except PatternError as error:
            raise ToolException(str(error)) from error
        last_line = partial(prompts.end_of_page, name, id_, len(text))
        is_last = len(text) - start + len(last_line(len(text))) <= limit
        end = len(text) if is_last else end_within(limit, start, last_line)
        return text[start:end] + last_line(end)

    return StructuredTool(
        name=name,
        description="Read a result that was cut.",
        args_schema=prompts.READ_SCHEMA,
        func=read,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def _start_in(text: str, offset: int) -> int:
    """A negative offset counts from the end, as it does in Python."""
    if offset >= len(text):
        raise ToolException(prompts.past_the_end(len(text)))
    return offset if offset >= 0 else max(len(text) + offset, 0)


def _as_value(result: ToolMessage, texts: Sequence[str]) -> tuple[str, Any]:
    """Return the content and the artifact that give a program what the tool would have given it.

    An error result gives its text.
    """
    blocks = [{"type": "text", "text": text} for text in texts]
    whole = result.model_copy(update={"content": blocks, "status": "success"})
    as_json = result_of(whole, is_intact=result.response_metadata[CUT]["is_intact"]).text
    value = json.loads(as_json)
    return value if isinstance(value, str) else as_json, {"structured_content": value}
