import json

import pytest

from langchain_toolsearch import ConfigError, origin
from langchain_toolsearch.files.definitions import read_definitions

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
MCP = {"name": "find", "description": "Find.", "inputSchema": SCHEMA}
SAVED = MCP | {"server": "a", "original_name": "find", "name": "alt_2_find"}


def read(tmp_path, *values):
    (tmp_path / "tools").write_text("\n".join(map(json.dumps, values)))
    return read_definitions(tmp_path / "tools")


@pytest.mark.parametrize(
    "value",
    [
        MCP,
        [MCP],
        {"jsonrpc": "2.0", "result": {"tools": [MCP]}},
        {"tools": [{"name": "find", "description": "Find.", "input_schema": SCHEMA}]},
        [
            {
                "type": "function",
                "function": {"name": "find", "description": "Find.", "parameters": SCHEMA},
            }
        ],
    ],
)
def test_each_providers_form(tmp_path, value):
    [tool] = read(tmp_path, value)
    assert (tool.name, tool.description, tool.args_schema) == ("find", "Find.", SCHEMA)


def test_servers_are_named_as_live_ones_would_be(tmp_path):
    tools = read(tmp_path, MCP | {"server": "a"}, MCP)
    assert {tool.name: origin(tool).server for tool in tools} == {"alt_1_find": "a", "find": None}


def test_a_saved_tool_keeps_its_name_beside_tools_that_need_one(tmp_path):
    tools = read(tmp_path, *(MCP | {"server": server} for server in "bcd"), SAVED)
    assert [tool.name for tool in tools] == ["find", "alt_1_find", "alt_3_find", "alt_2_find"]


def test_annotations_cannot_set_hints_or_an_origin(tmp_path):
    annotations = {"readOnlyHint": True, "search_hints": ["x"], "mcp": {"server": {"name": "b"}}}
    [tool] = read(tmp_path, MCP | {"annotations": annotations})
    assert tool.metadata == {"readOnlyHint": True}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "no tools"),
        ([MCP, {"title": "x"}], 'tool 2 has no "name"'),
        ([MCP | {"inputSchema": "{}"}], "schema must be a JSON object"),
        ([MCP, MCP | {"description": "Other."}], "two different tools"),
        ([MCP | {"annotations": ["readOnlyHint"]}], "annotations must be a JSON object"),
        (
            [{"server": "a", "original_name": "find", "name": "find"}],
            "only names.*tools FILE --json",
        ),
        ([SAVED, SAVED | {"server": "b"}], "'alt_2_find' to both a/find and b/find"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, values, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, *values)
