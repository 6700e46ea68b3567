"""Agents whose own tools are marked for a tool search."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from .agents import Driver, by_keyword

MARK = {"defer_loading": True}


def marked(tools):
    return [each.model_copy(update={"extras": MARK}) for each in tools]


def with_these(mode, middleware, replies, **options):
    run = Driver("agent", mode, by_keyword([]), replies)
    options.setdefault("checkpointer", InMemorySaver())
    run.graph = create_agent(run.model, middleware=middleware, **options)
    return run
