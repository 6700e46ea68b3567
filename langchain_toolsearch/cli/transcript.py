"""An agent's run, printed step by step."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Interrupt

from ..tools.tokens import compact
from ..tools.valid_names import SEARCH_TOOL
from .output import say

_RESULT_LENGTH = 600

Agent = CompiledStateGraph[Any, Any, Any, Any]


def show_run(
    agent: Agent,
    start: Any,
    config: RunnableConfig,
    before_request: Callable[[dict[str, Any]], None] | None = None,
) -> list[Interrupt]:
    """Run until the agent answers or pauses. Returns the interrupts that it waits on."""
    waiting: dict[str, Interrupt] = {}
    for mode, chunk in agent.stream(start, config, stream_mode=["values", "updates"]):
        data: Any = chunk
        if mode == "values":
            if before_request and not isinstance(data["messages"][-1], AIMessage):
                before_request(data)
        elif "__interrupt__" in data:
            waiting |= {each.id: each for each in data["__interrupt__"]}
        else:
            for update in data.values():
                for message in update.get("messages", ()) if isinstance(update, dict) else ():
                    _show(message)
    return list(waiting.values())


def show_bound(tools: list[BaseTool], tokens: int) -> None:
    say()
    say(
        f"{', '.join(tool.name for tool in tools)} ({tokens:,} tokens)", label="bound", style="cyan"
    )


def _show(message: BaseMessage) -> None:
    if isinstance(message, AIMessage):
        if message.text:
            say(message.text, label="answer", style="bold green")
        for call in message.tool_calls:
            if call["name"] == SEARCH_TOOL:
                say(compact(call["args"]), label="search", style="yellow")
            else:
                say(f"{call['name']} {compact(call['args'])}", label="call", style="magenta")
    elif isinstance(message, ToolMessage):
        text = message.text.strip()
        text = text if len(text) <= _RESULT_LENGTH else f"{text[:_RESULT_LENGTH]} [...]"
        label = "found" if message.name == SEARCH_TOOL else "result"
        say(text, label="error" if message.status == "error" else label, style="dim")
