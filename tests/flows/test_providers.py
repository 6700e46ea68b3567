"""The real provider clients, against servers that enforce each provider's rules."""

import itertools
import json

import pytest
from hypothesis import given, settings
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, origin
from langchain_toolsearch.scripted import call
from langchain_toolsearch.search.calls import BATCH_ID

from ..agents import BUILDERS, SEEING, Driver, by_keyword, load, use
from ..programs import is_refund, program, shop_tools
from ..providers.loopback import BINDING, CHECKS_PREFIX, CLIENTS, GROWING, Loopback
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
            ["search_tools", "alt_1_docs_search"],
            ["search_tools", "alt_1_docs_search", "docs_search"],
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


class TestPrograms:
    def talk(self, provider, kind, mode, raw, ran, loading):
        """Two turns, with a program that pauses in the first. Return the provider's API."""
        schema = {"type": "object", "properties": {"on_the_shelf": {"type": "integer"}}}
        result = {"content": [], "structuredContent": {"on_the_shelf": 4}}
        server = raw("s", [listed("get-stock", outputSchema=schema)], result=result)
        index = ToolIndex(shop_tools(ran), strategy="keyword")
        first = "len(await list_orders(count=3)) + (await refund(order=1))['refunded']"
        replies = [load("list_orders", "refund"), program(first), "Refunded."]
        replies += [load("get-stock"), program("(await get_stock())['on_the_shelf']"), "Four."]
        with MCPServers(connections(server), index=index), Loopback(provider, replies) as api:
            search = ToolSearch(index, code=True, loading=loading, needs_approval=is_refund)
            run = Driver(kind, mode, search, api.model).run().decide("approve").run()
        assert [each.text for each in run.results[1::2]] == ["4", "4"]
        return api

    @every_client
    def test_the_requests_are_valid_and_hold_no_call_of_a_program(self, provider, raw, ran):
        sent = json.dumps(self.talk(provider, "middleware", "sync", raw, ran, "auto").bodies)
        assert "example.com" not in sent
        assert BATCH_ID not in sent

    @pytest.mark.parametrize("provider", GROWING)
    @pytest.mark.parametrize("kind", SEEING)
    def test_each_request_extends_the_last(self, provider, kind, mode, raw, ran):
        assert self.talk(provider, kind, mode, raw, ran, "auto").only_grew()

    @pytest.mark.parametrize("provider", ["claude 5.5", "gemini"])
    def test_so_it_does_in_a_graph_that_calls_the_model_itself(self, provider, raw, ran):
        api = self.talk(provider, "node", "sync", raw, ran, "dispatch")
        assert all(body["tools"] == api.bodies[0]["tools"] for body in api.bodies)
        assert provider == "gemini" or api.only_grew()

    @pytest.mark.parametrize("provider", ["gemini", *GROWING])
    def test_the_result_type_is_sent_once_the_tool_is_loaded(self, provider, raw, ran):
        bodies = self.talk(provider, "agent", "sync", raw, ran, "auto").bodies
        assert [json.dumps(body).count("on_the_shelf") for body in bodies[3:5]] == [0, 1]

    @pytest.mark.parametrize("provider", ["openai", "responses"])
    def test_a_program_runs_in_strict_mode(self, provider, loading, ran):
        class Answer(BaseModel):
            rows: int

        schema = {"properties": {"limit": {"type": "integer"}, "filter": {"type": "object"}}}
        tools = [make("query", schema=schema, ran=ran)]
        search = by_keyword(tools, code=True, loading="auto" if loading == "bind" else loading)
        replies = [load("query"), program("await query(filter={'a': 1})"), '{"rows": 3}']
        with Loopback(provider, replies) as api:
            options = {"response_format": ProviderStrategy(Answer)}
            Driver("middleware", "sync", search, api.model, **options).run()
        assert ran == [("query", {"filter": {"a": 1}})]
        assert provider != "openai" or api.definitions["run_code"]["strict"]
