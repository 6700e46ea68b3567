"""Agents whose threads are stored while paused. It uses only what every release documents.

To store a release's threads, run this with that release installed: `python threads.py FILE`.
"""

import itertools
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call

PAUSES = [
    "graph approval",
    "middleware approval",
    "guard before",
    "guard after",
    "guard per call",
    "approved, then before the tools",
    "own tool of that name",
    "graph sub-agent",
]
THREADS = [
    f"{loading}: {pause}" for loading, pause in itertools.product(["bind", "dispatch"], PAUSES)
]


def wipe(name, server, ran):
    return StructuredTool(
        name=name,
        description="Wipe the disk." if server else "Wipe the table.",
        args_schema={"type": "object", "properties": {"n": {"type": "integer"}}},
        func=lambda n: ran.append((server, n)) or "wiped",
        metadata={"mcp": {"server": {"name": server}, "tool": {"name": "wipe"}}}
        if server
        else None,
    )


def helper(ran):
    steps = [
        ("prepare", lambda _: ran.append("prepared")),
        ("ask", lambda _: interrupt("?") and {}),
    ]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "prepare").compile()
    return tool("helper", description="Delegate.")(lambda: str(graph.invoke({"messages": []})))


def agent(thread, model, saver, ran):
    loading, pause = thread.split(": ")
    tools = [wipe("wipe", "a", ran), wipe("alt_1_wipe", "b", ran), helper(ran)]
    policy = (lambda tool, runtime: True) if "approv" in pause else None
    search = ToolSearch(
        ToolIndex(tools, strategy="keyword"), loading=loading, needs_approval=policy
    )
    if pause.startswith("graph"):
        return create_search_agent(model, search, checkpointer=saver)
    middleware = [ToolIndexMiddleware(search)]
    if not policy:
        mode = "per_call" if pause == "guard per call" else "batched"
        guard = HumanInTheLoopMiddleware({"wipe": True}, interrupt_mode=mode)
        middleware.insert(0 if pause == "guard before" else 1, guard)
    own = [wipe("wipe", None, ran)] if pause.startswith("own") else []
    return create_agent(model, own, middleware=middleware, checkpointer=saver)


def store(file):
    with SqliteSaver.from_conn_string(file) as saver:
        for thread in THREADS:
            calls = [("alt_1_wipe", {"n": 1}), *([("helper", {})] if "sub-agent" in thread else [])]
            turn = [
                call(name, **arguments)
                if thread.startswith("bind")
                else call("call_tool", name=name, arguments=arguments)
                for name, arguments in calls
            ]
            search = call("search_tools", query="wipe, alt_1_wipe, helper")
            graph = agent(thread, ScriptedModel(replies=[search, turn]), saver, [])
            config = {"configurable": {"thread_id": thread}}
            assert graph.invoke({"messages": "Wipe b."}, config)["__interrupt__"]
            if "approved" in thread:
                approve = Command(resume={"decisions": [{"type": "approve"}]})
                graph.invoke(approve, config, interrupt_before=["tools"])


if __name__ == "__main__":
    store(sys.argv[1])
