"""Whatever the model sends, the tool gets what was meant or the model gets an error."""

import json
from enum import IntEnum

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import SEEING, Driver, by_keyword, load, use
from ..providers.loopback import BINDING, CLIENTS, Loopback
from ..samples import make
from ..schema_samples import AWKWARD, TEXT, with_property
from ..servers import connections, listed

INTEGER = {"type": "integer"}
LIST = {"type": "array", "items": INTEGER}
REFUSED, LEFT_OUT = object(), object()
VALUES = [
    (INTEGER, "250", 250),
    (INTEGER, 250.0, 250),
    (INTEGER, "2.5", REFUSED),
    (INTEGER, "01234", REFUSED),
    (INTEGER, None, LEFT_OUT),
    ({"type": "number"}, "NaN", REFUSED),
    ({"type": "boolean"}, "false", False),
    (LIST, '[1, "2"]', [1, 2]),
    (LIST, "1, 2", REFUSED),
    (with_property(INTEGER), {"x": None}, {}),
    ({"type": "number"}, json.loads("1e999"), REFUSED),
    ({"type": "array"}, "[1e999]", REFUSED),
    (TEXT, 48213, "48213"),
    (TEXT | {"oneOf": [{"pattern": "^[0-9]+$"}, {"pattern": "^[a-z]+$"}]}, "12", "12"),
    (TEXT | {"not": {"pattern": "^/"}}, "a/b", "a/b"),
    (TEXT | {"not": {"pattern": "^/"}}, "/a", REFUSED),
    (TEXT, "01234", "01234"),
    (TEXT, '{"a": 1}', '{"a": 1}'),
    ({"anyOf": [LIST, TEXT]}, "[1]", "[1]"),
    ({}, "250", "250"),
    ({"enum": [1, 2]}, 7, REFUSED),
    ({"enum": [1, 2]}, "2", 2),
    ({"type": "array", "enum": ["a", "b"]}, ["a"], ["a"]),
    ({"type": "number", "multipleOf": 0.01}, 19.99, 19.99),
    ({"type": "number", "multipleOf": 0.01}, 19.995, REFUSED),
    ({"type": "string", "nullable": True}, None, None),
    ({"type": ["integer", "null"]}, None, None),
    ({"type": "integer", "not": {"const": 0}}, 0, REFUSED),
    ({"type": "integer", "required": True}, "x", REFUSED),
    ({"$ref": "http://127.0.0.1:9/remote.json"}, 1, 1),
]


@pytest.mark.parametrize("kind", SEEING)
def test_a_server_gets_the_value_that_was_meant_or_no_call(kind, loading, raw):
    tools = [listed(f"t{at}", inputSchema=with_property(row[0])) for at, row in enumerate(VALUES)]
    server, index = raw("s", tools), ToolIndex(strategy="keyword")
    calls = [use(loading, f"t{at}", x=sent) for at, (_, sent, _) in enumerate(VALUES)]
    with MCPServers(connections(server), index=index):
        search = ToolSearch(index, loading=loading, max_loaded=50)
        run = Driver(kind, "sync", search, [load(*(t["name"] for t in tools)), calls, "ok"]).run()
    received = {each["tool"]: json.dumps(each["args"]) for each in server.calls}
    for at, (_, _, meant) in enumerate(VALUES):
        expected = (
            None if meant is REFUSED else json.dumps({} if meant is LEFT_OUT else {"x": meant})
        )
        assert received.get(f"t{at}") == expected, VALUES[at]
        assert (run.results[1 + at].status == "error") == (meant is REFUSED)


def test_a_python_tool_gets_what_was_meant_and_no_argument_is_dropped(drive, ran):
    @tool
    def tag(ids: list[int], colour: str = "red") -> str:
        """Tag rows."""
        ran.append((ids, colour))
        return "done"

    replies = [call("tag", ids="[1, 2]", colour=None), call("tag", ids=[3], color="blue"), "ok"]
    run = drive(by_keyword([tag], always="tag"), replies).run()
    assert ran == [([1, 2], "red")] and "no argument 'color'" in run.results[1].text


def test_guards_and_reviewers_see_the_value_that_will_be_used(side, ran):
    @wrap_tool_call
    def note(request, handler):
        ran.append(request.tool_call["args"])
        return handler(request)

    tools = [make("wipe", schema=with_property({"type": "boolean"}))]
    search = by_keyword(tools, always="wipe", needs_approval=lambda *_: True)
    run = Driver("middleware", "sync", search, [call("wipe", x="true"), "ok"], **{side: [note]})
    [action] = run.run().output["__interrupt__"][0].value["action_requests"]
    assert run.decide("approve").results[0].text == "wipe ran"
    assert ran == [action["args"]] == [{"x": True}]


@pytest.mark.parametrize("more", [{"folder": "tmp"}, {"parameters": {"folder": "tmp"}}])
def test_arguments_beside_the_name_in_call_tool_are_not_lost(drive, ran, more):
    search = by_keyword([make("clear_cache", ran=ran)], always="clear_cache", loading="dispatch")
    run = drive(search, [call("call_tool", name="clear_cache", **more), "ok"]).run()
    assert ran == [] and "`arguments`" in run.results[0].text


@pytest.mark.parametrize("provider", CLIENTS)
@pytest.mark.parametrize("source", ["MCPServers", "set_server"])
def test_keys_that_providers_reject_are_explained_and_restored(provider, source, raw, ran):
    ranges = [{"type": "object", "properties": {key: INTEGER}} for key in ("$lt", "$gt", "eq")]
    schema = {"properties": {"城市": TEXT, "日期": TEXT, "age": {"anyOf": ranges}}}
    server, index = raw("s", [listed("t", inputSchema=schema)]), ToolIndex(strategy="keyword")

    def fill_in(api):
        shown = ToolSearch(index, always="t").tools_for({})[1].args
        city = next(key for key in shown if "城市" in shown[key].get("description", ""))
        [above] = shown["age"]["anyOf"][1]["properties"]
        sent = json.dumps(api.definitions, ensure_ascii=False)
        assert "城市" in sent or "call_tool" in sent
        return call("t", **{city: "北京", "age": {above: 3}})

    with (
        MCPServers(connections(server), index=index if source == "MCPServers" else None),
        Loopback(provider, [load("t"), fill_in, "ok"]) as api,
    ):
        if source == "set_server":
            index.set_server("s", [make("t", schema=schema, ran=ran)])
        Driver("middleware", "sync", index, api.model).run()
    [received] = [each["args"] for each in server.calls] + [arguments for _, arguments in ran]
    assert received == {"城市": "北京", "age": {"$gt": 3}}


@pytest.mark.parametrize("provider", BINDING)
def test_a_python_tools_numeric_choices_reach_every_provider(provider, ran):
    class Level(IntEnum):
        LOW = 1
        HIGH = 2

    class Arguments(BaseModel):
        level: Level = Field(description="How urgent.")

    alert = tool("alert", args_schema=Arguments, description="Alert.")(lambda level: level.name)
    with Loopback(provider, [call("alert", level=2), "ok"]) as api:
        run = Driver("agent", "sync", by_keyword([alert], always="alert"), api.model).run()
    assert "How urgent. One of: 1, 2." in str(api.bodies[0]) and run.results[0].text == "HIGH"


@pytest.mark.parametrize("provider", ["openai", "responses"])
@pytest.mark.parametrize("name", ["write_file", "search_tools"])
@pytest.mark.parametrize("output_version", [None, "v1"])
def test_a_call_that_is_not_json_is_answered_and_the_run_goes_on(
    seeing, provider, name, output_version, ran
):
    search = by_keyword([make("write_file", ran=ran)], always="write_file")
    replies = [{"name": name, "args": "{path: 'a'}"}, call("write_file", path="a"), "ok"]
    with Loopback(provider, replies, output_version=output_version) as api:
        run = seeing(search, api.model).run()
    assert "valid JSON" in run.results[0].text and ran == [("write_file", {"path": "a"})]
    assert run.output["messages"][-1].text == "ok"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock", "ollama"])
@pytest.mark.parametrize("kind", ["node", "agent", "middleware"])
def test_an_infinite_number_is_refused_and_does_not_end_the_thread(kind, provider, ran):
    loading = "dispatch" if provider == "bedrock" else "bind"
    search = by_keyword([make("pay", ran=ran)], always="pay", loading=loading)
    with Loopback(provider, [[call("pay", x=float("inf")), call("pay", x=1)], "ok"]) as api:
        run = Driver(kind, "sync", search, api.model).run()
    assert ran == [("pay", {"x": 1})]
    assert run.output["messages"][-1].text == "ok"


def test_a_streamed_call_that_the_token_limit_cut_off_does_not_run(seeing, ran):
    search = by_keyword([make("delete", ran=ran)], always="delete")
    with Loopback(
        "openai", [{"name": "delete", "args": '{"path": "/ho', "cut": True}, "ok"]
    ) as api:
        seeing(search, api.model).stream("messages")
    assert ran == [] and "cut off" in str(api.bodies[1])


def test_the_node_answers_a_broken_call_beside_a_good_one(mode, ran):
    replies = [[{"name": "look", "args": "{oops"}, call("look")], "ok"]
    with Loopback("openai", replies) as api:
        run = Driver("node", mode, by_keyword([make("look", ran=ran)], always="look"), api.model)
        assert [each.status for each in run.run().results] == ["success", "error"]


class Answer(BaseModel):
    rows: int


@pytest.mark.parametrize("provider", ["openai", "responses"])
@pytest.mark.parametrize("response_format", [Answer, ProviderStrategy(Answer)])
def test_in_strict_mode_what_is_optional_stays_so(provider, response_format, loading, ran):
    schema = {"properties": {"q": TEXT, "limit": INTEGER | {"default": 9}, "o": {"type": "object"}}}
    awkward = [make(name, schema=each) for name, each in AWKWARD.items()]
    tools = [make("query", schema=schema | {"required": ["q"]}, ran=ran), *awkward]
    search = by_keyword(tools, loading="auto" if loading == "bind" else loading, always=AWKWARD)
    replies = [
        call("search_tools", query="query", max_results=None, server=None),
        call("query", q="x", limit=None, o='{"a": 1}'),
        '{"rows": 3}',
    ]
    with Loopback(provider, replies) as api:
        run = Driver("middleware", "sync", search, api.model, response_format=response_format).run()
    assert run.output["structured_response"] == Answer(rows=3)
    assert ran == [("query", {"q": "x", "o": {"a": 1}})]
    searcher = api.definitions["search_tools"]
    assert {"type": "null"} in searcher["parameters"]["properties"]["server"]["anyOf"]
    assert bool(searcher.get("strict")) == (provider == "openai")
