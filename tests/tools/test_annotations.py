"""`may_destroy`, on the tools that each MCP client makes of a real server's list."""

import asyncio
from importlib import import_module

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, may_destroy
from langchain_toolsearch.scripted import call

from ..agents import load
from ..samples import make
from ..servers import IS_SDK_2, adapters_client, connections, from_a_registry, listed

SAFE = {
    "reads": {"readOnlyHint": True},
    "adds": {"readOnlyHint": False, "destructiveHint": False},
    "adds_by_default": {"destructiveHint": False},
    # The specification gives `destructiveHint` no meaning for a tool that only reads.
    "reads_whatever_else": {"readOnlyHint": True, "destructiveHint": True},
}
UNSAFE = {
    "deletes": {"destructiveHint": True},
    "writes": {"readOnlyHint": False},
    "repeats": {"idempotentHint": True, "openWorldHint": False},
    "empty": {},
}


@pytest.fixture
def server(raw):
    annotated = [listed(name, annotations=hints) for name, hints in (SAFE | UNSAFE).items()]
    return raw("db", [*annotated, "silent"])


def safe(tools):
    return {tool.name for tool in tools if not may_destroy(tool)}


def test_it_reads_the_tools_of_our_client(server):
    with MCPServers(connections(server)) as servers:
        assert safe(servers.tools) == set(SAFE)


def test_it_reads_the_tools_of_langchains_client_before_and_after_they_are_indexed(server):
    if IS_SDK_2:
        config = {"mcpServers": connections(server)}
        tools = asyncio.run(import_module("langchain.mcp").MCPAdapter(config).list_tools())
    else:
        tools = asyncio.run(adapters_client(connections(server)).get_tools())
    index = ToolIndex(strategy="keyword")
    index.set_server("db", tools)
    assert safe(tools) == set(SAFE)
    assert safe(index) == set(SAFE)


def test_it_tells_apart_the_tools_of_the_reference_file_server(tmp_path):
    files = from_a_registry(
        "npx", "--yes", "@modelcontextprotocol/server-filesystem", str(tmp_path)
    )
    with MCPServers({"files": files}, start_timeout=300) as servers:
        asked = {tool.name for tool in servers.tools if may_destroy(tool)}
        assert {"write_file", "edit_file"} <= asked
        assert {"read_text_file", "create_directory"} <= safe(servers.tools)


@pytest.mark.parametrize(
    "metadata",
    [
        None,
        {"readOnlyHint": "true"},
        {"readOnlyHint": 1},
        {"destructiveHint": 0},
        {"destructiveHint": None},
        {"mcp": "read only"},
        {"readOnlyHint": True, "mcp": {"tool": {"annotations": {"read_only_hint": False}}}},
    ],
)
def test_a_tool_that_is_not_clearly_safe_may_destroy(metadata):
    assert may_destroy(make("tool", metadata=metadata))


def test_a_local_tool_can_say_that_it_only_reads():
    assert not may_destroy(make("tool", metadata={"readOnlyHint": True}))


def test_an_agent_asks_only_about_the_calls_that_may_destroy(drive, server):
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        replies = [load("select:reads", "silent"), call("reads"), call("silent"), "Done."]
        run = drive(ToolSearch(index, needs_approval=may_destroy), replies).run()
        assert run.asked == ["silent"]
        assert len(server.calls) == 1
        run.decide("approve")
        assert len(server.calls) == 2
