"""The `chat` command."""

import asyncio
import inspect
import uuid
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from ..agent.graph import create_search_agent
from ..agent.tool_search import ToolSearch
from ..index.tool_index import ToolIndex
from ..provider_errors import without_keys
from ..search.options import Options
from .models import load_model
from .output import Exit, note, say
from .sources import open_index
from .transcript import Agent, ashow_run
from .user_input import answer_to, ask

_MAX_STEPS = 50


def run_chat(file: Path, model_name: str, yes: bool, code: bool, options: dict[str, Any]) -> int:
    model = load_model(model_name)
    # Python tools may be async, and may keep connections that belong to one event loop.
    with open_index(file, **options) as (index, source), asyncio.Runner() as runner:
        if not source.tools:
            note("There are no tools to chat about.")
            return source.exit_code or Exit.NOTHING_FOUND
        search = _search(index, source.own_search, yes, code)
        agent = create_search_agent(model, search, checkpointer=InMemorySaver())
        config: RunnableConfig = {
            "configurable": {"thread_id": uuid.uuid4().hex},
            "recursion_limit": _MAX_STEPS,
        }
        say(f"{len(index)} tools. Type a request; exit or Ctrl-D ends the chat.")
        exit_code = source.exit_code
        while (request := ask("> ")) not in (None, "exit", "quit"):
            try:
                if request:
                    _answer(runner, agent, request, config)
                    exit_code = source.exit_code
            except Exception as error:
                note(f"error: the request failed with {without_keys(error)}")
                exit_code = Exit.SERVICE_FAILED
    return exit_code


def _search(index: ToolIndex, own: Options | None, yes: bool, code: bool) -> ToolSearch:
    """Take over the options of the user's `ToolSearch`, but teach its index nothing."""
    options: dict[str, Any] = {}
    if own:
        names = inspect.signature(Options).parameters.keys() - {"index", "learn", "unknown"}
        options = {name: getattr(own, name) for name in names} | {
            "always": [each.source if each else name for name, each in own.always.items()],
            "prefetch": own.prefetch if own.is_prefetch_explicit else None,
        }
    if not yes:
        options["needs_approval"] = lambda tool, runtime: True
    options["code"] = options.get("code") or code
    return ToolSearch(index, **options)


def _answer(runner: asyncio.Runner, agent: Agent, request: str, config: RunnableConfig) -> None:
    waiting = runner.run(ashow_run(agent, {"messages": [("user", request)]}, config))
    while waiting:
        answers = {each.id: answer_to(each.value) for each in waiting}
        waiting = runner.run(ashow_run(agent, Command(resume=answers), config))
