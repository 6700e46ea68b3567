"""Finds out what middleware has done to the result of a program's call."""

import copy
from typing import Any

from langchain_core.messages import ToolMessage

from ...code.steps import Result
from ...code.values import result_of, texts_of
from ...tools.results import readable
from ..wrappers import on_output


class ResultWatcher:
    """Notes each result as its tool gave it. Its `wrapper` must be the innermost of the chain."""

    def __init__(self) -> None:
        self._given: dict[str, tuple[Any, Any]] = {}
        self.wrapper = on_output(self._noted)

    def read(self, result: ToolMessage) -> tuple[Result, str]:
        """Return what the program gets of a result, and any text that was added for the model.

        If any of the tool's text is gone, as after a redaction, the program gets what is left.
        """
        content, artifact = self._given.pop(result.tool_call_id, (result.content, None))
        if content == result.content or result.status == "error":
            return result_of(result), ""
        added = "\n".join(texts_of(result.content))
        for text in reversed(texts_of(readable(content, artifact)[0])):
            before, found, after = added.rpartition(text)
            if not found:
                return result_of(result, is_intact=False), ""
            added = before + after
        return result_of(result.model_copy(update={"content": content})), added.strip()

    def _noted(self, request: Any, output: Any) -> Any:
        if isinstance(output, ToolMessage):
            # Middleware may change the content in place.
            self._given[output.tool_call_id] = copy.deepcopy(output.content), output.artifact
        return output
