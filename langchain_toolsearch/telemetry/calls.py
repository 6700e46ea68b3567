"""The telemetry of tool calls, as the GenAI convention's `execute_tool` operation."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

from .operation import SERVER, Duration, Operation

_MADE_UP = "_OTHER"


class ToolExecution(Operation):
    """One call of a tool, whether it runs or is refused.

    Args:
        name: The tool's name, as the model sees it.
        call_id: The call's id.
        arguments: The call's arguments, which are recorded only if the switch asks for content.
        server: The tool's server, if it has one.
        is_known: False if the model may have made the name up. Such names are countless, and are
            the model's own words, so they are treated as content.
    """

    duration = Duration("gen_ai.execute_tool.duration", "Duration of a tool call.")

    def __init__(
        self,
        name: str,
        call_id: str | None,
        arguments: Mapping[str, Any],
        server: str | None = None,
        *,
        is_known: bool = True,
    ) -> None:
        super().__init__()
        self._name, self._call_id, self._is_known = name, call_id, is_known
        self.cause: Callable[[], str] = lambda: "tool_error"
        """Gives the `error.type` for an error result. Whoever knows the real cause sets it."""
        shown = name if is_known else _MADE_UP
        labels = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": shown,
            "gen_ai.tool.type": "function",
            SERVER: server,
        }
        self.start(f"execute_tool {shown}", labels)
        self.describe({"gen_ai.tool.call.id": call_id})
        self.reveal({"gen_ai.tool.call.arguments": dict(arguments)})
        if not is_known:
            self.reveal({"toolsearch.called_name": name})

    @classmethod
    def unless_open(
        cls, name: str, call_id: str | None, arguments: Mapping[str, Any], server: str
    ) -> AbstractContextManager["ToolExecution"]:
        """Return the span that the agent has opened for this call, or else a new one."""
        outer = cls.current()
        if outer and (outer._name, outer._call_id) == (name, call_id):
            return nullcontext(outer)
        return cls(name, call_id, arguments, server)

    def error_type(self, kind: type[BaseException]) -> str:
        return self.cause() if issubclass(kind, ToolException) else super().error_type(kind)

    def saw(self, result: ToolMessage) -> ToolMessage:
        """Record whether the call's result is an error, and return the result."""
        if result.status == "error":
            self.fail(self.cause())
        return result

    def confirm_name(self) -> None:
        """Record the name after all, because a tool of that name has answered."""
        if not self._is_known:
            self.span.update_name(f"execute_tool {self._name}")
            self.label({"gen_ai.tool.name": self._name})
