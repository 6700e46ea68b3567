"""Redirects and proxies."""

import pytest

from langchain_toolsearch import MCPServers

from ..servers import connections, eventually, free_port, reached, run


def redirecting(server, status, location):
    server.route = lambda reply: reply.path == "/mcp" and reply.send(status, Location=location)
    return server


@pytest.mark.parametrize("status", [301, 307, 308])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_redirect_within_the_origin_is_followed(web, status, is_absolute):
    server = web("s")
    redirecting(server, status, f"{server.connection['url']}/" if is_absolute else "/mcp/")
    with MCPServers({"s": server.connection | {"headers": {"X-Team": "a"}}}) as servers:
        assert reached(run(servers.tools[0])) == ("s", "act")
        eventually(lambda: server.listeners)
    assert [headers["X-Team"] for headers in server.call_headers] == ["a"]


def test_a_redirect_to_another_origin_is_named_and_not_followed(web):
    other = web()
    with MCPServers(connections(redirecting(web("s"), 307, other.connection["url"]))) as servers:
        assert f"redirects to {other.connection['url']}" in str(servers.errors["s"])
    assert other.requests == []


def test_a_loop_of_redirects_ends(web):
    with MCPServers(connections(redirecting(web("s"), 307, "/mcp"))) as servers:
        assert "redirects more than" in str(servers.errors["s"])


@pytest.mark.parametrize("status", [302, 303])
def test_a_call_is_not_sent_again_after_a_redirect_that_may_follow_its_work(web, status):
    server = web()
    with MCPServers(connections(server)) as servers:
        redirecting(server, status, "/mcp/")
        assert "may or may not" in run(servers.tools[0]).text
    assert server.calls == []


@pytest.fixture
def proxy(monkeypatch):
    def use(url):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, url)

    return use


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_no_proxy_is_used_for_a_server_on_this_machine(web, proxy, host):
    proxy(f"http://127.0.0.1:{free_port()}")
    url = web().connection["url"].replace("127.0.0.1", host)
    with MCPServers({"s": {"transport": "http", "url": url}}) as servers:
        assert servers.errors == {}


def test_the_proxy_is_used_for_any_other_server(web, proxy):
    proxy(web("the proxy").connection["url"].removesuffix("/mcp"))
    with MCPServers({"s": {"transport": "http", "url": "http://crm.invalid/mcp"}}) as servers:
        assert reached(run(servers.tools[0])) == ("the proxy", "act")
