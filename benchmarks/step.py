"""The time of a graph step, beside LangChain's `ToolSearchMiddleware`.

The model is scripted and the tools do nothing, so only the agents' own work is timed.
"""

import asyncio
import itertools
import time
import warnings
from dataclasses import dataclass
from statistics import median
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain_core._api import LangChainBetaWarning
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.valid_names import make_valid

from .common import large_catalog, table

warnings.filterwarnings("ignore", category=LangChainBetaWarning)

RUNS = 60
LOADED = [f"ping_{at}" for at in range(5)]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


@dataclass
class Agent:
    graph: Any
    model: ScriptedModel
    search_tool: str
    loading: str

    def run(self, history, calls, mode="sync"):
        """Run a turn with a search and `calls` calls, or with neither if `calls` is 0.

        Returns the messages, and the times of the start, of each model call and of the end.
        """
        pings = [call(LOADED[at % len(LOADED)], text="hello") for at in range(calls)]
        if self.loading == "dispatch":
            pings = [call("call_tool", name=each["name"], arguments=each["args"]) for each in pings]
        replies = [call(self.search_tool, query=", ".join(LOADED)), *pings] if calls else []
        times, start = [], {"messages": [*history, ("user", "Please ping the servers.")]}

        def timed(value):
            times.append(1000 * time.perf_counter())
            return value

        async def arun():
            return timed(await self.graph.ainvoke(timed(start)))

        self.model.replies = [lambda _, each=each: timed(each) for each in [*replies, "Done."]]
        self.model.requests = []
        output = timed(self.graph.invoke(timed(start))) if mode == "sync" else asyncio.run(arun())
        if calls and output["messages"][-2].text != "pong":
            raise SystemExit(f"The tool did not run: {output['messages'][-2].text}")
        return output["messages"], times

    def own_history(self, length):
        messages = []
        while len(messages) < length:
            messages, _ = self.run(messages, calls=3)
        return messages


def catalog(sets, size):
    """Return real definitions, and the tools that every agent's search loads."""
    pings = [(name, "Ping.", SCHEMA) for name in LOADED]
    real = [(make_valid(t.name), t.description, t.args_schema) for t in large_catalog(sets, size)]
    return [
        StructuredTool(name=name, description=text, args_schema=schema, func=lambda **_: "pong")
        for name, text, schema in [*pings, *real][:size]
    ]


def agents(tools, index, loading):
    """Return LangChain's agent, then ours with the middleware, then ours with the nodes."""
    # LangChain's agent makes no search of its own for the user's message.
    search = ToolSearch(index, loading=loading, prefetch=0)
    models = [ScriptedModel(replies=[]) for _ in "abc"]
    peer = ToolSearchMiddleware(searchable_tools=tools, loading=loading)
    graphs = [
        (create_agent(models[0], tools, middleware=[peer]), peer.search_tool_name),
        (create_agent(models[1], middleware=[ToolIndexMiddleware(search)]), "search_tools"),
        (create_search_agent(models[2], search), "search_tools"),
    ]
    return [Agent(g, model, name, loading) for (g, name), model in zip(graphs, models, strict=True)]


def compared(rivals, histories, calls, mode, spans):
    """Return LangChain's median time in milliseconds, and ours as ratios to it."""
    measured = [[] for _ in rivals]
    # The agents take turns, so that a busy moment slows them alike.
    for _ in range(RUNS):
        for rival, history, own in zip(rivals, histories, measured, strict=True):
            own += spans(rival.run(history, calls, mode)[1])
    peer, *ours = map(median, measured)
    return peer, *(each / peer for each in ours)


def whole_run(times):
    return [times[-1] - times[0]]


def after_each_call(times):
    return [later - earlier for earlier, later in itertools.pairwise(times[2:-1])]


def rows_for(rivals, length):
    chat = [(HumanMessage, AIMessage)[at % 2](f"Message {at}.", id=str(at)) for at in range(length)]
    chats, own = [chat] * len(rivals), [rival.own_history(length) for rival in rivals]
    for mode in ("sync", "async"):
        yield [
            mode,
            compared(rivals, chats, 0, mode, whole_run),
            compared(rivals, chats, 1, mode, whole_run),
            compared(rivals, own, 5, mode, after_each_call),
        ]


def run(sets, plot):
    rows = []
    for size in (100, 10_000):
        tools = catalog(sets, size)
        index = ToolIndex(tools, strategy="keyword")
        for loading, length in itertools.product(("bind", "dispatch"), (10, 1_000)):
            rivals = agents(tools, index, loading)
            rows += [[size, length, loading, *row] for row in rows_for(rivals, length)]
    columns = ["tools", "messages", "loading", "graph", "model step", "whole turn", "tool round"]
    table("One graph step: LangChain in ms / our middleware / our nodes", columns, rows)
