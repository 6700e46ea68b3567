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
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.valid_names import make_valid

from .common import large_catalog, table

warnings.filterwarnings("ignore", category=LangChainBetaWarning)

RUNS, STEPS, LOADED = 40, 5, 5
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def catalog(sets, size):
    """Return real definitions, and the tools that a search for "ping" loads on either side."""
    pings = [(f"ping_{at}", "Ping.", SCHEMA) for at in range(LOADED)]
    real = [(make_valid(t.name), t.description, t.args_schema) for t in large_catalog(sets, size)]
    return [
        StructuredTool(name=name, description=text, args_schema=schema, func=lambda **_: "pong")
        for name, text, schema in [*pings, *real][:size]
    ]


def history(length):
    """Return earlier turns, each a question, a call, its result and an answer."""
    messages = []
    for turn in range(length // 4 + 1):
        made = call("ping_0", text="hello") | {"id": f"call_{turn}"}
        messages += [
            HumanMessage("Please ping the server.", id=f"question_{turn}"),
            AIMessage("", tool_calls=[made], id=f"calls_{turn}"),
            ToolMessage("pong", tool_call_id=made["id"], name="ping_0", id=f"result_{turn}"),
            AIMessage("The server answered.", id=f"answer_{turn}"),
        ]
    return messages[: length // 4 * 4 + 1]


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


def step_times(graph, model, search, loading, messages, mode):
    """Run one turn of a search and several calls, and return the milliseconds of each call's step."""
    pings, times = [call(f"ping_{at % LOADED}", text="hello") for at in range(STEPS)], []
    if loading == "dispatch":
        pings = [call("call_tool", name=each["name"], arguments=each["args"]) for each in pings]

    def timed(reply):
        return lambda request: times.append(time.perf_counter()) or reply

    model.replies, model.requests = [search, *map(timed, [*pings, "Done."])], []
    start = {"messages": messages}
    output = graph.invoke(start) if mode == "sync" else asyncio.run(graph.ainvoke(start))
    if output["messages"][-2].text != "pong":
        raise SystemExit(f"The tool did not run: {output['messages'][-2].text}")
    return [1000 * (later - earlier) for earlier, later in itertools.pairwise(times)]


def run(sets, plot):
    rows = []
    for size in (100, 10_000):
        tools = catalog(sets, size)
        index = ToolIndex(tools, strategy="keyword")
        for loading in ("bind", "dispatch"):
            rivals = agents(tools, index, loading)
            for length, mode in itertools.product((10, 1_000), ("sync", "async")):
                messages, times = history(length), [[] for _ in rivals]
                # The agents take turns, so that a busy moment slows them alike.
                for _ in range(RUNS):
                    for rival, own in zip(rivals, times, strict=True):
                        own += step_times(*rival, loading, messages, mode)
                peer, *ours = map(median, times)
                rows.append([size, length, loading, mode, peer, *(each / peer for each in ours)])
    columns = ["tools", "messages", "loading", "graph", "LangChain, ms", "our middleware", "our nodes"]
    table("One graph step", columns, rows)
