"""The undocumented forms in which LangGraph's `ToolNode` takes a call and reports on it."""

from typing import Any

from langchain_core.messages import ToolCall, ToolMessage


def one_call(call: ToolCall, state: Any) -> dict[str, Any]:
    """Return the input that makes a `ToolNode` run this call alone, with this state."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def found_no_tool(result: ToolMessage, name: str) -> bool:
    return result.status == "error" and result.text.startswith(f"Error: {name} is not a valid tool")


def parts_of(output: Any, messages_key: str = "messages") -> list[Any]:
    """Return the messages and the commands in what a `ToolNode` gave for `one_call`."""
    parts: list[Any] = []
    for each in output if isinstance(output, list) else [output]:
        parts += each[messages_key] if isinstance(each, dict) else [each]
    return parts
