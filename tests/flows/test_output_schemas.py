"""A server's output schema reaches its tool, and changes nothing else about it."""

import asyncio

import pytest

from langchain_toolsearch import MCPServers, ToolIndex
from langchain_toolsearch.files.definitions import definition_of, tools_from
from langchain_toolsearch.index.documents import document_of
from langchain_toolsearch.tools.binding import Binding
from langchain_toolsearch.tools.origins import output_schema

from ..schema_samples import TEXT, with_property
from ..servers import connections, listed

OUTPUT = with_property(TEXT)


def test_it_survives_renaming_and_saving(raw):
    twins = [raw(name, [listed("t", outputSchema=OUTPUT)]) for name in "ab"]
    with MCPServers(connections(*twins), index=ToolIndex(strategy="keyword")) as servers:
        [renamed] = [tool for tool in servers.tools if tool.name != "t"]
    binding = Binding("other", renamed)
    assert output_schema(binding.shown) == OUTPUT
    assert output_schema(tools_from([definition_of(binding)], "saved")[0]) == OUTPUT


def test_a_new_one_replaces_the_tool_but_not_what_is_stored_about_it(raw):
    server = raw("s", [listed("t")])
    with MCPServers(connections(server)) as servers:
        [before] = servers.tools
        server.set([listed("t", outputSchema=OUTPUT)])
        asyncio.run(servers.refresh())
        [after] = servers.tools
    assert (output_schema(before), output_schema(after)) == (None, OUTPUT)
    assert Binding("t", before).digest == Binding("t", after).digest
    assert document_of(before).text == document_of(after).text


@pytest.mark.parametrize("bad", ["{}", [], {"description": "x" * 600_000}], ids=type)
def test_a_bad_one_is_dropped_and_its_tool_kept(raw, bad):
    with MCPServers(connections(raw("s", [listed("t", outputSchema=bad)]))) as servers:
        assert [output_schema(tool) for tool in servers.tools] == [None]


def test_a_secret_in_it_is_hidden(raw):
    secret = "sk-0123456789abcdefghij"
    server = raw("s", [listed("t", outputSchema=with_property({"const": secret}))])
    with MCPServers({"s": server.connection | {"env": {"API_TOKEN": secret}}}) as servers:
        schema = output_schema(servers.tools[0])
    assert schema["properties"]["x"]["const"] != secret
