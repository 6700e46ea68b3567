"""One request's failure is that request's alone, and a healthy server is left in peace."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.sdk import httpx
from langchain_toolsearch.mcp.transport import framing, reconnect

from ...servers import connections, eventually, free_port, names, run
from ...servers.web import answer, on_calls

CLOSED = {"code": -32000, "message": "Connection closed"}
EVENTS = "text/event-stream"


def text_result(message, raw):
    return b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"%s"}]}}' % (
        message["id"],
        raw,
    )


FAULTS = {
    "403": (lambda m, reply: reply.send(403), "HTTP 403"),
    "413": (lambda m, reply: reply.send(413), "too large"),
    "429": (lambda m, reply: reply.send(429), "too many"),
    "500": (lambda m, reply: reply.send(500), "may or may not"),
    "an error that reads closed": (
        lambda m, reply: reply.send(200, answer(m, error=CLOSED)),
        "refused the call: Connection closed",
    ),
    "half a character in an error": (
        lambda m, reply: reply.send(422, answer(m, error={"code": 1, "message": "caf\ud83d"})),
        "caf\ufffd",
    ),
    "a hang-up": (lambda m, reply: True, "may or may not"),
    "a cut stream": (lambda m, reply: reply.send(200, b'data: {"jsonrpc":', EVENTS), "s'"),
    "a cut body": (lambda m, reply: reply.send(200, b"{", Content_Length="99"), "s'"),
    "a page": (lambda m, reply: reply.send(200, b"<html>", "text/html"), "text/html"),
    "no JSON": (lambda m, reply: reply.send(200, b"oops"), "s'"),
    "no answer": (lambda m, reply: reply.send(202), "s'"),
    "too much": (lambda m, reply: reply.send(200, text_result(m, b"x" * 2**21)), "over the limit"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_call_that_fails_costs_no_other_call_and_not_the_session(web, name, monkeypatch):
    monkeypatch.setattr(framing, "MAX_MESSAGE", 2**20)
    fault, words = FAULTS[name]
    server = web("s", fault=on_calls(fault))
    with MCPServers(connections(server), call_timeout=60) as servers, ThreadPoolExecutor() as pool:
        [tool] = servers.tools
        other = pool.submit(run, tool, seconds=0.6)
        eventually(lambda: server.calls)
        failed = run(tool, bad=1)
        assert failed.status == "error" and words in failed.text and "timed out" not in failed.text
        assert other.result().status == run(tool).status == "success"
        assert servers.errors == {} and server.requests.count("initialize") == 1
    assert server.requests.count("tools/call") == 3


@pytest.mark.parametrize("kind", ["application/json", EVENTS])
def test_bad_bytes_and_half_characters_get_a_replacement_mark(web, kind):
    def garbled(message, reply):
        body = text_result(message, rb"caf" + b"\xe9" + rb" \ud83d \ud83d\ude00 \\ud83d")
        return reply.send(200, b"data: %s\n\n" % body if kind == EVENTS else body, kind)

    with MCPServers(connections(web(fault=on_calls(garbled)))) as servers:
        assert run(servers.tools[0], bad=1).text == "caf\ufffd \ufffd 😀 \\ud83d"


def test_nothing_is_sent_while_it_is_idle_or_works_on_a_call(web):
    server = web()
    with MCPServers(connections(server)) as servers:
        eventually(lambda: server.listeners)
        server.requests.clear()
        time.sleep(3)
        assert run(servers.tools[0], seconds=3).status == "success"
        assert server.requests == ["tools/call"]


def test_a_stream_of_notices_that_keeps_closing_is_opened_seldom(web):
    server = web()
    server.stream_life = 0.01
    with MCPServers(connections(server)):
        time.sleep(4)
        assert server.requests.count("GET") == 2


def test_a_change_in_the_gap_between_two_streams_is_not_missed(web, monkeypatch):
    monkeypatch.setattr(reconnect, "IDLE_GAP", 1.5)
    server = web()
    server.stream_life = 0.01
    with MCPServers(connections(server)) as servers:
        server.tools = ["new"]
        assert eventually(lambda: names(servers) == {"new"})


def test_retry_after_is_honoured(web):
    times = []

    def limited(message, reply):
        times.append(time.monotonic())
        return len(times) == 1 and reply.send(429, Retry_After="1")

    server = web(fault=on_calls(limited))
    with MCPServers(connections(server)) as servers:
        assert run(servers.tools[0], bad=1).status == "success"
    assert times[1] - times[0] >= 1 and len(server.calls) == 1


def test_a_wait_that_is_longer_than_the_call_has_is_reported_and_kept(web):
    server = web(fault=on_calls(lambda message, reply: reply.send(429, Retry_After="3600")))
    with MCPServers(connections(server)) as servers:
        for arguments in ({"bad": 1}, {}):
            assert "asks to wait" in run(servers.tools[0], **arguments).text
        assert server.requests.count("tools/call") == 1


def test_a_call_on_an_expired_session_is_sent_on_a_new_one(web):
    server = web()
    with MCPServers(connections(server)) as servers, ThreadPoolExecutor() as pool:
        [tool] = servers.tools
        running = pool.submit(run, tool, seconds=1)
        eventually(lambda: server.calls)
        server.sessions.clear()
        results = [*pool.map(lambda n: run(tool, n=n), range(3)), running.result()]
        assert [each.status for each in results] == ["success"] * 4 and servers.errors == {}
    assert len(server.calls) == 4 and server.requests.count("initialize") == 2


def test_a_server_is_told_of_a_call_that_timed_out(web):
    server = web()
    with MCPServers({"s": server.connection | {"call_timeout": 0.3}}) as servers:
        assert "timed out after 0.3 s" in run(servers.tools[0], seconds=60).text
        assert len(eventually(lambda: server.cancelled)) == 1


def test_no_read_timeout_cuts_a_long_call_or_a_quiet_stream_short(web):
    server, timeouts = web(), []

    def factory(**options):
        timeouts.append(options["timeout"])
        return httpx.AsyncClient(**options)

    connection = server.connection | {"httpx_client_factory": factory, "timeout": 0.2}
    with MCPServers({"s": connection}, call_timeout=600) as servers:
        assert run(servers.tools[0], seconds=1).status == "success"
        server.tools = ["new"]
        server.announce()
        eventually(lambda: names(servers) == {"new"})
    assert [(each.connect, each.read) for each in timeouts] == [(0.2, None)]


def test_a_person_who_is_signing_in_is_waited_for(web):
    started = []

    class SlowSignIn(httpx.Auth):
        async def async_auth_flow(self, request):
            if not started:
                started.append(1)
                await asyncio.sleep(1)
            yield request

    server = web()
    connection = server.connection | {"auth": SlowSignIn()}
    with MCPServers({"s": connection}, start_timeout=0.2) as servers:
        assert "still awaited" in str(servers.errors["s"])
        eventually(lambda: servers.tools and not servers.errors)
    assert server.requests.count("initialize") == 1


@pytest.mark.parametrize("transport", ["streamable_http", "sse"])
def test_an_error_at_the_start_says_what_is_wrong_and_what_to_do(web, transport):
    def answering(*arguments):
        server = web(fault=lambda message, reply: reply.send(*arguments))
        server.listen = lambda reply: reply.send(*arguments)
        return server.connection | {"transport": transport}

    future = web()
    future.version = "2099-01-01"
    expected = {
        "nothing answers at its URL": {
            "transport": transport,
            "url": f"http://127.0.0.1:{free_port()}",
        },
        "no MCP server at this URL. Check its path": answering(404),
        "HTTP 401 Unauthorized. The server wants credentials": answering(401),
        "text/html": answering(200, b"<html>", "text/html"),
        "no protocol in common with mcp": future.connection,
    }
    with MCPServers(expected) as servers:
        for words in expected:
            assert words in str(servers.errors[words])
