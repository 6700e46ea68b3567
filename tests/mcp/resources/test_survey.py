import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.resources import survey

from ...servers import connections, eventually, named, names, on_sdk_2, reached, run
from ...servers.web import answer
from .holdings import READER, holding, one_page, with_resources


def test_a_server_that_holds_nothing_gets_no_reader(sdk, caplog):
    with MCPServers({"s": sdk().connection}) as servers:
        assert READER not in names(servers)
    assert caplog.records == []


def test_a_server_that_declares_no_resources_is_not_asked(raw):
    server = raw("s", ["act"])
    with MCPServers(connections(server)):
        assert "resources/list" not in server.methods


@pytest.mark.parametrize("lacking", ["resources", "templates"])
def test_one_of_the_two_lists_is_enough(raw, lacking, caplog):
    spec = holding("a", templates=[{"uriTemplate": "docs://{page}", "name": "page"}])
    del spec[lacking]
    with MCPServers(connections(raw("s", **spec))) as servers:
        assert names(servers) == {READER}
    assert caplog.records == []


async def test_a_server_that_answers_404_for_its_tools_keeps_its_reader_and_session(web):
    server = with_resources(web(), one_page)
    usual, greet = server.fault, server.result
    error = {"code": -32601, "message": "Method not found"}
    server.result = lambda *request: greet(*request) | {"capabilities": {"resources": {}}}
    server.fault = lambda message, reply: (
        reply.send(400, answer(message, error=error))
        if message.get("method") == "tools/list"
        else usual(message, reply)
    )
    async with MCPServers({"s": server.connection}) as servers:
        await servers.refresh()
        assert names(servers) == {READER}
        assert server.requests.count("initialize") == 1


@on_sdk_2
def test_under_the_2026_protocol_a_404_means_that_the_list_is_not_implemented(web, caplog):
    def without_templates(message, reply):
        if "templates" not in message["method"]:
            return one_page(message, reply)
        return reply.send(404, answer(message, error={"code": -32601, "message": "Not found"}))

    server = with_resources(web(), without_templates)
    server.is_modern = True
    with MCPServers({"s": server.connection}) as servers:
        assert "docs://handbook" in run(named(servers, READER)).text
    assert caplog.records == []


def test_only_the_first_pages_of_an_endless_list_are_read(raw):
    server = raw("s", ["act"], **holding(endless_resources=True))
    with MCPServers(connections(server)) as servers:
        assert names(servers) == {"act", READER}
        assert server.methods.count("resources/list") == 5


async def test_a_list_that_hangs_is_asked_for_once_and_the_tools_work(raw, monkeypatch):
    monkeypatch.setattr(survey, "LONGEST_WAIT", 0.05)
    server = raw("s", ["act"], **holding("a", ignores=["resources/list"]))
    async with MCPServers(connections(server), list_timeout=3_000) as servers:
        await servers.refresh()
        assert reached(run(named(servers, "act"))) == ("s", "act")
        assert servers.errors == {}
        assert server.methods.count("resources/list") == 1


def test_a_slow_list_brings_the_reader_later(raw, monkeypatch):
    monkeypatch.setattr(survey, "LONGEST_WAIT", 0.01)
    with MCPServers(connections(raw("s", ["act"], **holding("a", resources_delay=0.5)))) as servers:
        assert eventually(lambda: READER in names(servers))


def test_a_list_that_fails_is_logged_once_and_tried_again(raw, monkeypatch, caplog):
    monkeypatch.setattr(survey, "_FIRST_BACKOFF", 0.05)
    server = raw("s", ["act"], **holding(resources="none"))
    with MCPServers(connections(server)) as servers:
        eventually(lambda: server.methods.count("resources/list") > 1)
        assert names(servers) == {"act"}
        assert servers.errors == {}
        server.set(["act"], **holding("a"))
        eventually(lambda: READER in names(servers))
    assert caplog.text.count("failed to list its resources") == 1


async def test_the_reader_stays_while_the_list_fails(raw):
    server = raw("s", **holding("a"))
    async with MCPServers(connections(server)) as servers:
        server.set(**holding("a", resources="none"))
        await servers.refresh()
        assert run(named(servers, READER), uri="docs://a").text == "About a."


def test_a_server_that_dies_of_the_request_is_not_asked_again(raw):
    server = raw("s", ["act"], **holding("a", dies_on="resources/list"))
    with MCPServers(connections(server)) as servers:
        eventually(lambda: server.methods.count("tools/list") == 2 and not servers.errors)
        assert reached(run(named(servers, "act"))) == ("s", "act")
        assert server.methods.count("resources/list") == 1


@pytest.mark.parametrize("status", [400, 401, 403, 404, 500])
def test_an_http_error_for_the_lists_costs_no_tool(web, status, caplog):
    server = with_resources(web(), lambda message, reply: reply.send(status))
    with MCPServers({"s": server.connection}) as servers:
        # A bare 404 says that the session has ended, so a second one is opened.
        eventually(lambda: server.requests.count("tools/list") >= 1 + (status == 404))
        assert reached(run(named(servers, "act"))) == ("web", "act")
    assert "will be retried" not in caplog.text


async def test_the_reader_comes_and_goes_with_the_resources(raw):
    server = raw("s", **holding())
    async with MCPServers(connections(server)) as servers:
        for held, expected in [(["a"], {READER}), ([], set()), (["b"], {READER})]:
            server.set(**holding(*held))
            await servers.refresh()
            assert names(servers) == expected


async def test_after_a_change_the_description_stays_while_the_list_is_current(raw):
    server = raw("s", **holding("apples"))
    async with MCPServers(connections(server)) as servers:
        for fruit in ("pears", "plums"):
            server.set(**holding(fruit))
            await servers.refresh()
            assert "pears" in named(servers, READER).description
        assert "plums" in run(named(servers, READER)).text


async def test_a_description_that_was_held_catches_up_by_itself(raw, monkeypatch):
    monkeypatch.setattr(survey, "STEADY_FOR", 1)
    server = raw("s", **holding("apples"))
    async with MCPServers(connections(server)) as servers:
        for fruit in ("pears", "plums"):
            server.set(**holding(fruit))
            await servers.refresh()
        assert eventually(lambda: "plums" in named(servers, READER).description)
