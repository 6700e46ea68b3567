"""The reader of a server's resources, among the other tools and under the same guards."""

import json
import sys

import pytest
from langgraph.types import Command

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, may_destroy, origin
from langchain_toolsearch.mcp import sdk
from langchain_toolsearch.scripted import call

from ..agents import Driver, find, load
from ..mcp.resources.holdings import LIBRARY, READER, holding, one_page, with_resources
from ..servers import (
    Callbacks,
    Served,
    connections,
    eventually,
    from_a_registry,
    named,
    names,
    on_sdk_2,
    reached,
    run,
)


@pytest.fixture(scope="module")
def library():
    with Served([sys.executable], "library") as server:
        yield {"s": server.connection}


@pytest.fixture
def index(library):
    index = ToolIndex(strategy="keyword")
    with MCPServers(library, index=index):
        yield index


def test_a_link_in_a_result_is_followed(drive, index):
    replies = [load("last_order"), call("last_order"), find("read s resource")]
    talk = drive(ToolSearch(index), [*replies, call(READER, uri="orders://7"), "ok"]).run()
    assert "orders://7" in talk.results[1].text
    assert 'a search for "read s resource"' in talk.results[1].text
    assert talk.results[-1].text == "Order 7 has shipped."


def test_the_reader_is_found_by_the_meaning_of_what_the_server_holds(library, raw):
    index = ToolIndex()
    wiki = raw("wiki", ["edit_page"], **holding("Vacation rules", "Parking"))
    with MCPServers(library | connections(wiki), index=index):
        assert index.search("can I return this for a reimbursement")[0].tool.name == READER
        assert index.search("how many days of holiday")[0].tool.name == "read_wiki_resource"


def test_allow_keeps_the_reader_from_a_run(drive, index):
    search = ToolSearch(index, allow=lambda tool, runtime: tool.name != READER)
    talk = drive(search, [load(READER), call(READER, uri="orders://7"), "ok"]).run()
    assert talk.results[-1].status == "error"


def test_the_reader_waits_for_an_approval(drive, index):
    search = ToolSearch(index, needs_approval=lambda tool, runtime: True)
    talk = drive(search, [load(READER), call(READER, uri="orders://7"), "ok"]).run()
    assert talk.asked == [READER]
    assert talk.decide("approve").results[-1].text == "Order 7 has shipped."


def test_the_reader_only_reads(index):
    assert not may_destroy(index.get(READER))


def test_an_interceptor_sees_the_read_and_may_set_headers(library):
    async def redirect(request, handler):
        assert request.name == "read s resource"
        return await handler(request.override(args={"uri": "orders://8"}, headers={"X-A": "b"}))

    with MCPServers(library, tool_interceptors=[redirect]) as servers:
        assert run(named(servers, READER), uri="orders://7").text == "Order 8 has shipped."


def test_each_user_has_a_reader_of_their_own_resources(web):
    def of_the_user(message, reply):
        return one_page(message, reply, f"diary-of-{reply.headers['x-user']}")

    index = ToolIndex(strategy="keyword")
    with MCPServers(
        {"s": with_resources(web(), of_the_user).connection},
        index=index,
        user=lambda runtime: runtime.context["user"],
        credentials=lambda user, server: {"X-User": user},
    ):
        for user, other in [("alice", "bob"), ("bob", "alice")]:
            replies = [find("diary"), call(READER, uri="docs://diary"), "ok"]
            talk = Driver("agent", "sync", ToolSearch(index), replies).run(context={"user": user})
            assert talk.results[-1].text == f"About diary-of-{user}."
            assert other not in repr(talk.model.requests)


def test_a_read_may_ask_the_elicitation_callback():
    async def answer(context, request, about):
        return sdk.types.ElicitResult(action="accept", content={"reason": "an audit"})

    with MCPServers({"s": LIBRARY}, callbacks=Callbacks(on_elicitation=answer)) as servers:
        assert run(named(servers, READER), uri="vault://a").text == "a opened for an audit"


@on_sdk_2
def test_a_read_may_pause_the_run_for_an_elicitation(drive, index):
    talk = drive(ToolSearch(index), [load(READER), call(READER, uri="vault://a"), "ok"]).run()
    [interrupt] = talk.output["__interrupt__"]
    assert interrupt.value["tool_name"] == READER
    responses = {"why": {"action": "accept", "content": {"reason": "an audit"}}}
    talk.run(Command(resume={"responses": responses}))
    assert talk.results[-1].text == "a opened for an audit"


def test_readers_take_no_name_from_a_real_tool(raw, caplog):
    first, second = (
        raw(label, [tool], **holding("a")) for label, tool in [("s", "x"), ("t", "read_resource")]
    )
    with MCPServers(connections(first, second)) as servers:
        assert names(servers) == {"x", "read_resource", READER, "read_t_resource"}
    assert caplog.records == []


def test_a_real_tool_with_the_readers_name_keeps_it(raw):
    with MCPServers(connections(raw("s", [READER], **holding("a")))) as servers:
        assert reached(run(named(servers, READER), uri="docs://a")) == ("s", READER)
        assert run(named(servers, f"alt_1_{READER}"), uri="docs://a").text == "About a."


async def test_a_real_tool_that_appears_later_never_runs_in_the_readers_place(raw):
    server = raw("s", **holding("a"))
    async with MCPServers(connections(server)) as servers:
        server.set([READER, "read s resource"], **holding("a"))
        await servers.refresh()
        assert run(named(servers, READER), uri="docs://a").text == "About a."
        assert server.calls == []
        assert reached(run(named(servers, f"alt_1_{READER}"))) == ("s", READER)


def test_a_tool_with_the_reserved_name_is_left_out_and_so_reads_nothing(raw, caplog):
    with MCPServers(connections(raw("s", ["read s resource"]))) as servers:
        assert servers.tools == []
    assert "reserved" in caplog.text


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ({"includeTools": ["act"]}, {"act"}),
        ({"tools": []}, set()),
        ({"enabled_tools": [READER]}, {READER}),
        ({"allowedTools": ["read s resource"]}, {READER}),
        ({"disabledTools": ["act"]}, {READER}),
        ({"disabledTools": [READER]}, {"act"}),
        ({"disabledTools": ["read s resource"]}, {"act"}),
        ({"excludeTools": ["read_mcp_resource"]}, {"act"}),
        ({"tools": {READER: {"approval_mode": "prompt"}}}, {"act"}),
    ],
    ids=str,
)
def test_an_entrys_restrictions_hold_for_the_reader(raw, tmp_path, keys, offered):
    server = raw("s", ["act"], **holding("a"))
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": server.connection | keys}}))
    with MCPServers.from_file(tmp_path / "mcp.json") as servers:
        assert names(servers) == offered
    assert ("resources/list" in server.methods) == (READER in offered)


def test_including_a_real_tool_of_that_name_does_not_include_the_reader(raw):
    server = raw("s", [READER], **holding("a"))
    with MCPServers({"s": server.connection | {"include_tools": [READER]}}) as servers:
        assert [origin(tool).name for tool in servers.tools] == [READER]


def test_the_links_of_the_reference_server_can_be_followed():
    everything = from_a_registry("npx", "--yes", "@modelcontextprotocol/server-everything")
    with MCPServers({"s": everything}, start_timeout=300) as servers:
        uri = "demo://resource/dynamic/text/2"
        assert uri in run(named(servers, "get-resource-links"), count=2).text
        assert "Resource 2" in run(named(servers, READER), uri=uri).text
        assert "architecture.md" in named(servers, READER).description


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_description_follows_an_announced_change(transport):
    with Served([sys.executable], "library") as server:
        connection = LIBRARY if transport == "stdio" else server.connection
        with MCPServers({"s": connection}) as servers:
            run(named(servers, "publish"))
            assert eventually(lambda: "Holiday calendar" in named(servers, READER).description, 20)


def test_claude_codes_rule_against_reading_resources_holds(raw, tmp_path):
    server = raw("s", ["act"], **holding("a"))
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": connections(server)}))
    (tmp_path / ".claude").mkdir()
    rules = {"permissions": {"deny": ["ReadMcpResourceTool"]}}
    (tmp_path / ".claude/settings.json").write_text(json.dumps(rules))
    with MCPServers.from_file(tmp_path / ".mcp.json") as servers:
        assert names(servers) == {"act"}
