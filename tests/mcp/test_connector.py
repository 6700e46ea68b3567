"""A URL with no type is reached on whichever transport it has."""

import json

import pytest

from langchain_toolsearch import MCPServers

from ..servers import eventually, named, run


def opened(folder, url, file="mcp.json", **entry):
    (folder / file).write_text(json.dumps({"mcpServers": {"s": {"url": url, **entry}}}))
    return MCPServers.from_file(folder / file)


@pytest.mark.parametrize("file", ["mcp.json", "cline_mcp_settings.json"])
@pytest.mark.parametrize(
    ("transport", "path"), [("sse", "/events"), ("sse", "/mcp"), ("streamable_http", "/sse")]
)
def test_the_path_does_not_decide_the_transport(sdk, tmp_path, file, transport, path):
    with opened(tmp_path, sdk(transport, path).connection["url"], file) as servers:
        assert servers.errors == {}
        assert run(named(servers, "count")).text == "1"


def test_an_sse_server_with_no_type_is_reached_again_after_a_restart(sdk, tmp_path):
    server = sdk("sse", "/events")
    with opened(tmp_path, server.connection["url"]) as servers:
        server.stop()
        server.start()
        assert eventually(lambda: run(named(servers, "count")).text == "1")


def test_a_server_that_opens_its_event_stream_for_a_post_too_is_tried_as_sse(web, tmp_path):
    def stream(message, reply):
        return reply.send(200, b"event: endpoint\r\ndata: /messages\r\n\r\n", "text/event-stream")

    server = web(fault=stream)
    server.listen = lambda reply: reply.send(401)
    with opened(tmp_path, server.connection["url"]) as servers:
        assert "login" in str(servers.errors["s"])


@pytest.mark.parametrize(("entry", "status"), [({"type": "http"}, 405), ({}, 401), ({}, 503)])
def test_sse_is_not_tried_against_a_stated_type_or_for_another_fault(web, tmp_path, entry, status):
    server = web(fault=lambda message, reply: reply.send(status))
    with opened(tmp_path, server.connection["url"], **entry) as servers:
        assert f"HTTP {status}" in str(servers.errors["s"])
    assert "GET" not in server.requests


def test_if_neither_transport_works_the_first_reason_is_given(web, tmp_path):
    server = web(fault=lambda message, reply: reply.send(403, b"Wrong region", "text/plain"))
    server.listen = lambda reply: reply.send(405)
    with opened(tmp_path, server.connection["url"]) as servers:
        assert "Wrong region" in str(servers.errors["s"])
