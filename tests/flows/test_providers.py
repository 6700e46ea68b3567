"""The real provider clients, against servers that enforce each provider's rules."""

import itertools
import json

import pytest
from hypothesis import given, settings
from langchain_core.messages import AIMessage, HumanMessage

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, origin
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, Driver, by_keyword, load, use
from ..providers.loopback import BINDING, CHECKS_PREFIX, CLIENTS, Loopback
from ..samples import data_file, make
from ..schema_samples import AWKWARD, SCHEMAS
from ..servers import connections, listed

every_client = pytest.mark.parametrize("provider", CLIENTS)
binding_clients = pytest.mark.parametrize("provider", BINDING)


def send(api, tools):
    """Send a request with all of these loaded, and check that none was dropped."""
    names = [tool.name for tool in tools]
    search = by_keyword(tools, always=names)
    api.model.bind_tools(search.tools_for({"messages": []})).invoke("Hi.")
    assert api.tools[-1] == ["search_tools", *names]


@binding_clients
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


@every_client
@pytest.mark.parametrize("kind", BUILDERS)
def test_a_thread_searches_calls_and_searches_again(provider, kind, mode, raw):
    server, index = raw("s", ["docs.search", "mail"]), ToolIndex(strategy="keyword")
    first = [load("docs_search"), [call("docs_search", q="x"), call("no_such_tool")], "Found."]
    second = [load("mail"), call("mail"), "Sent."]
    # A graph that calls the model itself has to choose the loading mode itself.
    loading = "dispatch" if kind == "node" and provider in CHECKS_PREFIX else "auto"
    with MCPServers(connections(server), index=index), Loopback(provider, first + second) as api:
        run = Driver(kind, mode, ToolSearch(index, loading=loading), api.model).run().run()
    assert [(each["tool"], each["args"]) for each in server.calls] == [
        ("docs.search", {"q": "x"}),
        ("mail", {}),
    ]
    assert run.output["messages"][-1].text == "Sent."
    assert api.only_grew() or provider not in CHECKS_PREFIX


@pytest.mark.parametrize("provider", [name for name in CLIENTS if name not in ("gemini", "ollama")])
@pytest.mark.parametrize("kind", ["agent", "middleware"])
def test_a_streamed_thread_searches_and_calls(provider, kind, mode, ran):
    with Loopback(provider, [load("mail"), call("mail", to="Ann"), "Sent."]) as api:
        run = Driver(kind, mode, by_keyword([make("mail", ran=ran)]), api.model)
        run.stream("messages")
    assert ran == [("mail", {"to": "Ann"})]
    assert run.state["messages"][-1].text == "Sent."


@binding_clients
def test_the_loopback_server_rejects_what_the_provider_would(provider):
    unanswered = AIMessage("", tool_calls=[{**call("a"), "id": "1"}])
    with Loopback(provider, []) as api:
        with pytest.raises(Exception, match="must be unique"):
            api.model.bind_tools([make("a"), make("a")]).invoke("Hi.")
        with pytest.raises(Exception, match="directly follow"):
            api.model.invoke([HumanMessage("Hi."), unanswered, HumanMessage("And?")])


@every_client
def test_awkward_schemas_make_valid_requests(provider, raw):
    server = raw("s", [listed(name, "", inputSchema=schema) for name, schema in AWKWARD.items()])
    with MCPServers(connections(server)) as servers, Loopback(provider, ["ok"]) as api:
        assert len(servers.tools) == len(AWKWARD)
        send(api, servers.tools)


@binding_clients
def test_any_schema_makes_a_valid_request(provider):
    with Loopback(provider, itertools.repeat("ok")) as api:

        @settings(max_examples=100)
        @given(SCHEMAS)
        def check(schema):
            send(api, [make("t", schema={"properties": {"x": schema}}), make("u", schema=schema)])

        check()


@pytest.mark.parametrize("provider", [*BINDING, "converse", "openrouter"])
def test_all_livemcp_tools_make_valid_requests(provider, raw):
    records = [json.loads(line) for line in data_file("livemcp", "tools.jsonl").open()]
    server = raw("all", [record | {"name": record["id"]} for record in records])
    with MCPServers(connections(server)) as servers, Loopback(provider, ["ok"] * 6) as api:
        assert len({origin(tool) for tool in servers.tools}) == 527
        for start in range(0, 527, 100):
            send(api, servers.tools[start : start + 100])
