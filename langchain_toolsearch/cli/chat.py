"""The `chat` command."""

import uuid
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from ..agent.graph import create_search_agent
from ..agent.tool_search import ToolSearch
from ..index.tool_index import ToolIndex
from .models import load_model, without_keys
from .output import Exit, note, say
from .sources import opened
from .transcript import Agent, show_run
from .user_input import answer_to, ask

_MAX_STEPS = 50


def run_chat(
    file: Path, model_name: str, yes: bool, code: bool, strategy: Any, options: dict[str, Any]
) -> int:
    model, index = load_model(model_name), ToolIndex(strategy=strategy, **options)
    with opened(file, index) as source:
        if not source.tools:
            note("There are no tools to chat about.")
            return source.exit_code or Exit.NOTHING_FOUND
        search = ToolSearch(
            index, needs_approval=None if yes else lambda tool, runtime: True, code=code
        )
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
                    _answer(agent, request, config)
                    exit_code = source.exit_code
            except Exception as error:
                note(f"error: the request failed with {without_keys(error)}")
                exit_code = Exit.SERVICE_FAILED
    return exit_code


def _answer(agent: Agent, request: str, config: RunnableConfig) -> None:
    waiting = show_run(agent, {"messages": [("user", request)]}, config)
    while waiting:
        answers = {each.id: answer_to(each.value) for each in waiting}
        waiting = show_run(agent, Command(resume=answers), config)
