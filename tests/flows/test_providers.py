"""The real provider clients, against servers that enforce each provider's rules."""

import itertools
import json

import pytest
from hypothesis import given, settings
from langchain_core.messages import AIMessage, HumanMessage

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, origin
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, by_keyword, load, use
from ..providers.loopback import BINDING, Loopback
from ..samples import data_file, make
from ..schema_samples import AWKWARD, SCHEMAS
from ..servers import connections, listed

pytestmark = pytest.mark.parametrize("provider", BINDING)


def send(api, tools):
    """Send a request with all of these loaded, and check that none was dropped."""
    names = [tool.name for tool in tools]
    search = by_keyword(tools, always=names)
    api.model.bind_tools(search.tools_for({"messages": []})).invoke("Hi.")
    assert api.tools[-1] == ["search_tools", *names]


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_the_whole_flow(provider, kind, loading, raw):
    a, b, index = (
        raw("a", ["docs.search"]),
        raw("b", ["docs.search"]),
        ToolIndex(strategy="keyword"),
    )
    searches = [load("docs_search"), load("alt_1_docs_search")]
    replies = [
        searches,
        [use(loading, name, q="x") for name in ("alt_1_docs_search", "no_such_tool")],
        "Done.",
    ]
    with MCPServers(connections(a, b), index=index), Loopback(provider, replies) as api:
        graph = BUILDERS[kind](api.model, ToolSearch(index, loading=loading))
        output = graph.invoke({"messages": [("user", "Search b.")]})
    assert output["messages"][-1].text == "Done."
    assert (a.calls, b.calls) == ([], [{"server": "b", "tool": "docs.search", "args": {"q": "x"}}])
    if loading == "bind":
        assert api.tools[:2] == [
            ["search_tools"],
            ["search_tools", "docs_search", "alt_1_docs_search"],
        ]
    else:
        assert all(body["tools"] == api.bodies[0]["tools"] for body in api.bodies)


def test_the_loopback_server_rejects_what_the_provider_would(provider):
    unanswered = AIMessage("", tool_calls=[{**call("a"), "id": "1"}])
    with Loopback(provider, []) as api:
        with pytest.raises(Exception, match="must be unique"):
            api.model.bind_tools([make("a"), make("a")]).invoke("Hi.")
        with pytest.raises(Exception, match="directly follow"):
            api.model.invoke([HumanMessage("Hi."), unanswered, HumanMessage("And?")])


def test_m11_awkward_schemas_make_valid_requests(provider, raw):
    server = raw("s", [listed(name, "", inputSchema=schema) for name, schema in AWKWARD.items()])
    with MCPServers(connections(server)) as servers, Loopback(provider, ["ok"]) as api:
        assert len(servers.tools) == len(AWKWARD)
        send(api, servers.tools)


def test_any_schema_makes_a_valid_request(provider):
    with Loopback(provider, itertools.repeat("ok")) as api:

        @settings(max_examples=100)
        @given(SCHEMAS)
        def check(schema):
            send(api, [make("t", schema={"properties": {"x": schema}}), make("u", schema=schema)])

        check()


def test_all_livemcp_tools_make_valid_requests(provider, raw):
    records = [json.loads(line) for line in data_file("livemcp", "tools.jsonl").open()]
    server = raw("all", [record | {"name": record["id"]} for record in records])
    with MCPServers(connections(server)) as servers, Loopback(provider, ["ok"] * 6) as api:
        assert len({origin(tool) for tool in servers.tools}) == 527
        for start in range(0, 527, 100):
            send(api, servers.tools[start : start + 100])
