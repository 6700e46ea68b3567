"""An agent's run, printed step by step."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Interrupt

from ..search.calls import Call
from ..search.search_tool import EVENT
from ..tools.tokens import compact
from ..tools.valid_names import RUN_CODE, SEARCH_TOOL
from .output import say

_RESULT_LENGTH = 600
_OUTPUT_LENGTH = 4_000

Agent = CompiledStateGraph[Any, Any, Any, Any]


class _PrefetchPrinter(BaseCallbackHandler):
    """A prefetch leaves no message, so it is shown from its event."""

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        hits = data["hits"] if name == EVENT and data.get("prefetch") else ()
        if loaded := [hit["name"] for hit in hits if hit["loaded"]]:
            say(", ".join(loaded), label="prefetch", style="cyan")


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
        else:
            waiting |= _show_updates(data)
    return list(waiting.values())


async def ashow_run(agent: Agent, start: Any, config: RunnableConfig) -> list[Interrupt]:
    """Do what `show_run` does, for an agent that may prefetch, and may have async tools."""
    waiting: dict[str, Interrupt] = {}
    config = merge_configs(config, {"callbacks": [_PrefetchPrinter()]})
    async for updates in agent.astream(start, config, stream_mode="updates"):
        waiting |= _show_updates(updates)
    return list(waiting.values())


def show_bound(tools: list[BaseTool], tokens: int) -> None:
    say()
    say(
        f"{', '.join(tool.name for tool in tools)} ({tokens:,} tokens)", label="bound", style="cyan"
    )


def _show_updates(updates: dict[str, Any]) -> dict[str, Interrupt]:
    """Print a step's new messages, and return its interrupts by id."""
    for update in updates.values():
        for message in update.get("messages", ()) if isinstance(update, dict) else ():
            _show(message)
    return {each.id: each for each in updates.get("__interrupt__", ())}


def _show(message: BaseMessage) -> None:
    if isinstance(message, AIMessage):
        if message.text:
            say(message.text, label="answer", style="bold green")
        for call in message.tool_calls:
            _show_call(Call.of(call, dispatching=True))
    elif isinstance(message, ToolMessage):
        _show_result(message)


def _show_call(call: Call) -> None:
    if call.name == SEARCH_TOOL:
        say(compact(call.args), label="search", style="yellow")
    elif call.name == RUN_CODE and call.args.keys() == {"code"}:
        # The lines are numbered as an error's message numbers them.
        lines = enumerate(str(call.args["code"]).rstrip().expandtabs(4).split("\n"), 1)
        listing = (f"{number:>3}  {line}".rstrip() for number, line in lines)
        say("\n".join([call.name, *listing]), label="call", style="magenta", keep_spaces=True)
    else:
        say(f"{call.name} {compact(call.args)}", label="call", style="magenta")


def _show_result(result: ToolMessage) -> None:
    calls = result.artifact.get("calls") if isinstance(result.artifact, dict) else None
    is_program = calls is not None
    if calls:
        say(_tally(calls), label="called", style="magenta")
    label = "output" if is_program else "found" if result.name == SEARCH_TOOL else "result"
    text, length = result.text.strip("\n"), _OUTPUT_LENGTH if is_program else _RESULT_LENGTH
    say(
        text if len(text) <= length else f"{text[:length]} [...]",
        label="error" if result.status == "error" else label,
        style="dim",
        keep_spaces=is_program,
    )


def _tally(calls: list[dict[str, Any]]) -> str:
    """Return a line for each tool that a program called, with the number of its calls."""
    made = Counter(call["name"] for call in calls)
    failed = Counter(call["name"] for call in calls if call["is_error"])
    return "\n".join(
        f"{name} {'once' if count == 1 else f'{count} times'}"
        + (f" ({failed[name]} failed or rejected)" if failed[name] else "")
        for name, count in made.items()
    )
