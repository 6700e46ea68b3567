"""Graphs for `langgraph dev`. The model's replies are scripted."""

import sys
from pathlib import Path

from langchain.agents import create_agent

from langchain_toolsearch import (
    MCPServers,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    create_search_agent,
)
from langchain_toolsearch.scripted import ScriptedModel, call

server = [str(Path(__file__).parent.parent / "servers" / "sdk.py"), "stdio", "0", "unused", "/"]
index = ToolIndex()
connection = {"transport": "stdio", "command": sys.executable, "args": server}
servers = MCPServers({"s": connection}, index=index).__enter__()


def stand_in():
    script = [call("search_tools", query="enable more features"), call("unlock")]
    script += [call("search_tools", query="paint a rainbow"), call("paint_rainbow"), "Done."]
    return ScriptedModel(replies=script)


agent = create_search_agent(stand_in(), index)
middleware = create_agent(stand_in(), middleware=[ToolIndexMiddleware(index)])


def programmer():
    code = "[await count(), await listings(), await count()][::2]"
    return ScriptedModel(replies=[call("run_code", code=code), "Done."])


with_code = ToolSearch(
    index,
    code=True,
    always=["count", "listings"],
    needs_approval=lambda tool, runtime: tool.name == "listings",
)
agent_with_code = create_search_agent(programmer(), with_code)
middleware_with_code = create_agent(programmer(), middleware=[ToolIndexMiddleware(with_code)])
