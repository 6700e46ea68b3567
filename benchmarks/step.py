"""The time of one graph step, beside LangChain's `ToolSearchMiddleware`.

A step is the time from one model call to the next: the agent runs a loaded tool and builds the
next request. The model is scripted and the tool does nothing, so only the agent's work is timed.
"""

import asyncio
import itertools
import time
import warnings
from statistics import median

from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain_core._api import LangChainBetaWarning
from langchain_core.tools import StructuredTool

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.valid_names import make_valid

from .common import large_catalog, table

warnings.filterwarnings("ignore", category=LangChainBetaWarning)

RUNS, STEPS, LOADED = 30, 10, 5
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def catalog(sets, size):
    """Return real definitions, and the tools that a search for "ping" loads on either side."""
    pings = [(f"ping_{at}", "Ping.", SCHEMA) for at in range(LOADED)]
    real = [(make_valid(t.name), t.description, t.args_schema) for t in large_catalog(sets, size)]
    return [
        StructuredTool(name=name, description=text, args_schema=schema, func=lambda **_: "pong")
        for name, text, schema in [*pings, *real][:size]
    ]


def agents(tools, index, loading):
    """Return each agent with its model and the call by which that model searches."""
    search, models = ToolSearch(index, loading=loading), [ScriptedModel(replies=[]) for _ in "abc"]
    peer = ToolSearchMiddleware(searchable_tools=tools, loading=loading)
    graphs = [
        create_agent(models[0], tools, middleware=[peer]),
        create_agent(models[1], middleware=[ToolIndexMiddleware(search)]),
        create_search_agent(models[2], search),
    ]
    names = ", ".join(tool.name for tool in tools[:LOADED])
    searches = [call(peer.search_tool_name, query=names), *[call("search_tools", query=names)] * 2]
    return list(zip(graphs, models, searches, strict=True))


def turn(rival, loading, history, steps, mode="sync"):
    """Run a turn of one search and some calls. Return its messages and each step's milliseconds."""
    graph, model, search = rival
    pings, times = [call(f"ping_{at % LOADED}", text="hello") for at in range(steps)], []
    if loading == "dispatch":
        pings = [call("call_tool", name=each["name"], arguments=each["args"]) for each in pings]

    def timed(reply):
        return lambda request: times.append(time.perf_counter()) or reply

    model.replies, model.requests = [search, *map(timed, [*pings, "Done."])], []
    start = {"messages": [*history, ("user", "Please ping the servers.")]}
    output = graph.invoke(start) if mode == "sync" else asyncio.run(graph.ainvoke(start))
    if output["messages"][-2].text != "pong":
        raise SystemExit(f"The tool did not run: {output['messages'][-2].text}")
    return output["messages"], [1000 * (b - a) for a, b in itertools.pairwise(times)]


def history(rival, loading, length):
    """Have an agent write its own history, in turns of ten messages."""
    messages = []
    while len(messages) < length:
        messages, _ = turn(rival, loading, messages, steps=3)
    return messages


def medians(rivals, loading, length):
    """Yield the median step of each agent, in a sync graph and then in an async one."""
    histories = [history(rival, loading, length) for rival in rivals]
    for mode in ("sync", "async"):
        times = [[] for _ in rivals]
        # The agents take turns, so that a busy moment slows them alike.
        for _ in range(RUNS):
            for rival, messages, own in zip(rivals, histories, times, strict=True):
                own += turn(rival, loading, messages, STEPS, mode)[1]
        yield mode, [median(each) for each in times]


def run(sets, plot):
    rows = []
    for size in (100, 10_000):
        tools = catalog(sets, size)
        index = ToolIndex(tools, strategy="keyword")
        for loading in ("bind", "dispatch"):
            rivals = agents(tools, index, loading)
            for length in (10, 1_000):
                for mode, (peer, *ours) in medians(rivals, loading, length):
                    rows.append([size, length, loading, mode, peer, *(ms / peer for ms in ours)])
    columns = [
        "tools",
        "messages",
        "loading",
        "graph",
        "LangChain, ms",
        "our middleware",
        "our nodes",
    ]
    table("One graph step", columns, rows)
