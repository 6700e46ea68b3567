"""A call is sent once, and the model reads what the server said about it."""

import pytest

from langchain_toolsearch import MCPServers

from ..servers import connections, listed, named, names, on_sdk_2, run
from ..servers.web import answer, on_calls

COMPLETE = {"code": -32000, "message": "Checkout session cs_1 is already complete"}
NOT_INITIALIZED = {"code": -32000, "message": "Bad Request: Server not initialized"}
PAGE = "https://crm.test/connect?id=7"


@pytest.mark.parametrize(
    "respond",
    [
        lambda m, reply: reply.send(400, answer(m, error=COMPLETE)),
        lambda m, reply: reply.send(404, answer(m, error=COMPLETE)),
        lambda m, reply: reply.send(400, {"jsonrpc": "2.0", "id": None, "error": COMPLETE}),
        lambda m, reply: reply.send(400, COMPLETE["message"].encode(), "text/plain"),
    ],
    ids=["400", "404", "no id", "text"],
)
def test_an_error_that_mentions_a_session_is_sent_once_and_keeps_the_session(web, respond):
    server = web(fault=on_calls(respond))
    with MCPServers(connections(server)) as servers:
        said = run(servers.tools[0], bad=1).text
    assert COMPLETE["message"] in said
    assert "not sent" not in said
    assert server.requests.count("tools/call") == 1
    assert server.requests.count("initialize") == 1


def restarted(server, respond):
    """Make the server forget its sessions, and answer requests in them this way."""

    def fault(message, reply):
        is_lost = reply.headers.get("mcp-session-id") not in (None, *server.sessions)
        return is_lost and "id" in message and respond(message, reply)

    server.sessions.clear()
    server.fault = fault


@pytest.mark.parametrize(
    "respond",
    [
        lambda m, reply: reply.send(400, answer({"id": None}, error=NOT_INITIALIZED)),
        lambda m, reply: reply.send(400, answer(m, error=NOT_INITIALIZED)),
        lambda m, reply: reply.send(400, b"Server not initialized", "text/plain"),
    ],
    ids=["JSON-RPC", "the call's id", "text"],
)
def test_after_a_restart_that_shows_as_400_the_next_call_gets_a_new_session(web, respond):
    server = web()
    with MCPServers(connections(server)) as servers:
        restarted(server, respond)
        assert "not initialized" in run(servers.tools[0], n=1).text
        assert run(servers.tools[0], n=2).status == "success"
        assert servers.errors == {}
    assert server.calls == [{"n": 2}]


def test_a_404_for_the_calls_own_id_is_sent_again_if_the_session_is_really_gone(web):
    server = web()
    with MCPServers(connections(server)) as servers:
        restarted(server, lambda m, reply: reply.send(404, answer(m, error=NOT_INITIALIZED)))
        assert run(servers.tools[0]).status == "success"
    assert len(server.calls) == 1


WITH_DATA = {"code": -32602, "message": "Bad date", "data": {"field": "día"}}
VISIT = {
    "code": -32042,
    "message": "Connect first",
    "data": {"elicitations": [{"mode": "url", "url": PAGE, "elicitationId": "1", "message": "Go"}]},
}
HTML = b"<html><style>p {}</style><h1>Blocked</h1><p>Your country &amp; ours</p>"
REASONS = {
    "Your trial has ended": lambda m, reply: reply.send(403, {"detail": "Your trial has ended"}),
    f"Pay at {PAGE}": lambda m, reply: reply.send(403, f"Pay at {PAGE}".encode(), "text/plain"),
    "Forbidden. Blocked Your country & ours": lambda m, reply: reply.send(403, HTML, "text/html"),
    "Not in this team": lambda m, reply: reply.send(
        403, WWW_Authenticate='Bearer error="x", error_description="Not in this team"'
    ),
    'Bad date {"field": "día"}': lambda m, reply: reply.send(200, answer(m, error=WITH_DATA)),
    'Request. Bad date {"field"': lambda m, reply: reply.send(400, answer(m, error=WITH_DATA)),
    f"open {PAGE} (Go)": lambda m, reply: reply.send(200, answer(m, error=VISIT)),
}


@pytest.mark.parametrize("method", ["initialize", "tools/list", "tools/call"])
@pytest.mark.parametrize("reason", REASONS)
def test_the_servers_reason_reaches_errors_or_the_model(web, reason, method):
    server = web("s", fault=lambda m, reply: m["method"] == method and REASONS[reason](m, reply))
    with MCPServers(connections(server)) as servers:
        assert reason in (run(servers.tools[0]).text if servers.tools else str(servers.errors["s"]))


def test_a_reason_is_cut_short_only_after_its_secrets_are_hidden(web):
    def echo(message, reply):
        body = f"Cannot POST {reply.path} " + reply.headers["X-Key"] * 500
        return reply.send(403, body.encode(), "text/plain")

    server = web(fault=on_calls(echo))
    url = f"{server.connection['url']}/s/private-path"
    with MCPServers({"s": server.connection | {"url": url, "headers": {"X-Key": "hunter-2"}}}) as s:
        said = run(s.tools[0], bad=1).text
    assert "Cannot POST *** ***" in said
    assert "hun" not in said
    assert len(said) < 2_500


def marked(name, header):
    region = {"type": "string", "x-mcp-header": header}
    return listed(name, inputSchema={"type": "object", "properties": {"region": region}})


@on_sdk_2
@pytest.mark.parametrize("headers", [None, {"X-Trace": "1"}], ids=["shared", "own session"])
def test_a_marked_argument_is_sent_as_a_header_beside_a_malformed_tool(web, headers):
    async def intercept(request, handler):
        return await handler(request.override(headers=headers))

    tools = [listed("bare", inputSchema={}), marked("query", "Region"), marked("bad", "a b")]
    server = web(tools=tools)
    server.is_modern = True
    with MCPServers(connections(server), tool_interceptors=[intercept]) as servers:
        assert names(servers) == {"bare", "query"}
        run(named(servers, "query"), region="eu")
    assert [each["Mcp-Param-Region"] for each in server.call_headers] == ["eu"]
