import asyncio
from contextlib import contextmanager

import pytest
from opentelemetry import baggage, context

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ...agents import Driver, load
from ...recording import SWITCH
from ...recording import otel as otel
from ...servers import connections, eventually, named, on_sdk_2, run
from ...servers.web import answer, on_calls

REQUESTS = "mcp.client.operation.duration"


@pytest.fixture
def watched(web):
    """A server that keeps the `_meta` of the last request of each method."""

    def watch(message, reply):
        server.meta[message["method"]] = (message.get("params") or {}).get("_meta", {})

    server = web(fault=watch)
    server.meta = {}
    return server


@contextmanager
def with_baggage():
    token = context.attach(baggage.set_baggage("customer", "acme"))
    try:
        yield
    finally:
        context.detach(token)


def test_an_agents_call_has_one_span_with_the_requests_attributes(otel, drive, web):
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(web()), index=index), otel.span("request"):
        drive(ToolSearch(index), [load("act"), call("act", city="Zanzibar"), "ok"]).run()
    [span] = [s for s in otel.spans() if s.attributes.get("mcp.method.name") == "tools/call"]
    assert span is otel.one("execute_tool act")
    assert otel.parent_of(span) == "request"
    assert span.attributes["toolsearch.server"] == "web"
    assert span.attributes["mcp.protocol.version"].startswith("202")
    assert otel.counts(REQUESTS, "gen_ai.tool.name")["act"] == 1
    assert otel.counts("gen_ai.execute_tool.duration", "gen_ai.tool.name")["act"] == 1
    assert "Zanzibar" not in otel.everything


@pytest.mark.parametrize("is_modern", [False, pytest.param(True, marks=on_sdk_2)])
async def test_the_server_gets_the_calls_span_and_no_baggage(otel, watched, mode, is_modern):
    watched.is_modern = is_modern
    with with_baggage(), otel.span("request"):
        async with MCPServers(connections(watched)) as servers:
            act = named(servers, "act")
            act.invoke({}) if mode == "sync" else await act.ainvoke({})
    span = otel.one("execute_tool act")
    ids = f"{span.context.trace_id:032x}-{span.context.span_id:016x}"
    assert ids in watched.meta["tools/call"]["traceparent"]
    assert otel.parent_of(span) == "request"
    assert span.attributes["mcp.protocol.version"].startswith("2026" if is_modern else "2025")
    assert "acme" not in str(watched.meta)


def test_with_no_sdk_a_request_has_no_trace_context_and_no_baggage(watched):
    with with_baggage(), MCPServers(connections(watched)) as servers:
        run(named(servers, "act"))
    assert watched.meta["tools/call"].keys() <= {"progressToken"}


def test_a_session_is_in_its_openers_trace_only_while_it_opens(otel, raw):
    server = raw("db", ["read"])
    with otel.span("first run"), MCPServers(connections(server)):
        server.set(["read", "write"])
        server.announce()
        eventually(lambda: len(otel.spans("index_tools")) == 2)
    assert otel.parent_of(otel.one("initialize")) == "first run"
    for name in ("tools/list", "index_tools"):
        assert otel.parent_of(otel.spans(name)[0]) == "first run"
        assert otel.parent_of(otel.spans(name)[1]) is None


def refusing(message, reply):
    return reply.send(200, answer(message, error={"code": -32602, "message": "No Zanzibar"}))


def failing(message, reply):
    result = {"content": [{"type": "text", "text": "No Zanzibar"}], "isError": True}
    return reply.send(200, answer(message, result=result))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (refusing, "-32602"),
        (failing, "tool_error"),
        (lambda message, reply: reply.send(500, b"No Zanzibar", "text/plain"), "500"),
        (lambda message, reply: True, "connection_error"),
    ],
)
def test_a_failed_call_has_its_cause_and_none_of_the_servers_words(otel, web, fault, cause):
    with MCPServers(connections(web(fault=on_calls(fault)))) as servers:
        run(named(servers, "act"), bad="Zanzibar")
    assert otel.errors("execute_tool act") == [cause]
    assert otel.counts(REQUESTS, "error.type")[cause] == 1
    assert "Zanzibar" not in otel.everything


def test_a_timeout_is_named(otel, drive, web):
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(web()), index=index, call_timeout=0.2):
        drive(ToolSearch(index), [load("act"), call("act", seconds=600), "ok"]).run()
        eventually(lambda: "timeout" in otel.counts(REQUESTS, "error.type"))
    assert otel.errors("execute_tool act") == ["timeout"]


def test_a_call_that_was_not_sent_is_no_request(otel, web):
    with MCPServers(connections(web())) as servers:
        act = named(servers, "act")
    run(act)
    assert otel.errors("execute_tool act") == ["not_sent"]
    assert "tools/call" not in otel.counts(REQUESTS, "mcp.method.name")


async def test_a_cancelled_call_is_no_error(otel, web, caplog):
    server = web()
    async with MCPServers(connections(server)) as servers:
        calling = asyncio.create_task(named(servers, "act").ainvoke({"seconds": 600}))
        await asyncio.to_thread(eventually, lambda: server.calls)
        calling.cancel()
        await asyncio.wait([calling])
    assert otel.one("execute_tool act").attributes["toolsearch.stopped_by"] == "CancelledError"
    assert otel.errors("execute_tool act") == [None]
    assert "ended span" not in caplog.text


def test_a_server_that_dies_in_its_handshake_leaves_a_failed_span(otel, raw):
    with MCPServers(connections(raw("db", dies_on="initialize"))):
        eventually(lambda: otel.spans("initialize"))
    assert otel.errors("initialize")[0] == "no_answer"


def test_the_switch_shows_the_arguments_and_no_secret(otel, web, monkeypatch):
    monkeypatch.setenv(SWITCH, "SPAN_ONLY")
    server = web(fault=on_calls(refusing))
    keyed = {"url": f"{server.connection['url']}?key=hunter22", "headers": {"Token": "hunter22"}}
    with MCPServers({"web": server.connection | keyed}) as servers:
        run(named(servers, "act"), bad="Oslo")
    assert "Oslo" in otel.one("execute_tool").attributes["gen_ai.tool.call.arguments"]
    assert "hunter22" not in otel.everything
    assert "Zanzibar" not in otel.everything


@pytest.mark.parametrize("switch", ["NO_CONTENT", "SPAN_ONLY"])
async def test_other_requests_have_spans_and_a_uri_is_content(otel, web, monkeypatch, switch):
    def serve(message, reply):
        result = {"contents": [], "messages": []}
        is_ours = message["method"] in ("resources/read", "prompts/get")
        return is_ours and reply.send(200, answer(message, result=result))

    monkeypatch.setenv(SWITCH, switch)
    async with MCPServers(connections(web(fault=serve))) as servers:
        with otel.span("request"):
            await servers.get_resources("web", "file:///Zanzibar")
            await servers.get_prompt("web", "review", {"code": "Atlantis"})
    assert otel.parent_of(otel.one("resources/read")) == "request"
    assert otel.one("prompts/get review").attributes["gen_ai.prompt.name"] == "review"
    assert ("Zanzibar" in otel.everything) == (switch == "SPAN_ONLY")
    assert "Atlantis" not in otel.everything


@on_sdk_2
async def test_the_applications_own_client_keeps_the_sdks_spans(otel, web):
    from mcp import Client

    server = web()
    async with MCPServers(connections(server)):
        assert otel.spans("MCP send") == []
        async with Client(server.connection["url"]) as client:
            await client.list_tools()
    assert otel.spans("MCP send tools/list")


def test_a_users_session_does_not_keep_her_first_runs_trace(otel, web):
    server, index = web(), ToolIndex(strategy="keyword")
    options = {"user": lambda runtime: "ann", "credentials": lambda *_: {"Token": "hunter22"}}
    with MCPServers(connections(server), index=index, **options):
        for name in ("first run", "second run"):
            with otel.span(name):
                Driver("agent", "async", ToolSearch(index), [load("act"), call("act"), "ok"]).run()
        with otel.span("afterwards") as marker:
            server.tools.append("rest")
            eventually(lambda: server.listeners)
            server.announce()
            eventually(lambda: any(s.start_time > marker.start_time for s in otel.spans("tools/")))
    assert list(map(otel.parent_of, otel.spans("execute_tool act"))) == ["first run", "second run"]
    assert otel.parent_of(otel.spans("tools/list")[-1]) is None
    assert "hunter22" not in otel.everything


def test_each_request_names_its_server(otel, web):
    with MCPServers(connections(web("crm"))) as servers:
        run(named(servers, "act"))
    assert otel.counts(REQUESTS, "toolsearch.server").keys() == {"crm"}
    assert otel.one("execute_tool act").attributes["server.address"] == "127.0.0.1"
    assert otel.one("initialize").attributes["network.transport"] == "tcp"
