"""What a running program does when its token is refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolsearch import MCPServers

from ....servers import eventually, named, run
from ....servers.guarded import GuardedServer

LOGIN = "langchain-toolsearch login FILE crm"
DRIVE = "https://apis.test/auth/drive"


@pytest.mark.parametrize("entry", [{}, {"oauth": {"scopes": ["read"]}}], ids=["found", "given"])
def test_the_next_login_asks_for_a_missing_scope_beside_the_earlier_ones(person, service, entry):
    service.resource["scopes_supported"] = ["read"]
    person.has(crm=entry)
    person.logs_in()
    service.resource["scopes_supported"] = []
    with MCPServers.from_file(person.file) as servers:
        for scope in ("write", DRIVE):
            service.call_scope = scope
            said = run(servers.tools[0]).text
            assert f"needs the scope {scope}" in said
            assert LOGIN in said
            person.logs_in()
            assert run(servers.tools[0]).text == "ann"
    assert service.authorizations[-1]["scope"] == f"read write {DRIVE}"


def test_claude_codes_scopes_are_a_limit_that_a_server_cannot_widen(person, service):
    service.call_scope = "admin"
    person.has(".mcp.json", crm={"oauth": {"scopes": "read"}})
    person.logs_in()
    assert "oauth.scopes" in person.is_known_as()["crm"]
    person.logs_in()
    assert service.authorizations[-1]["scope"] == "read"


def test_a_scope_that_was_granted_and_still_refused_does_not_name_login(person, service):
    service.call_scope, service.issued = "admin", {"scope": "admin"}
    person.logs_in()
    said = person.is_known_as()["crm"]
    assert "scope admin" in said
    assert LOGIN not in said


def test_a_403_for_another_reason_gives_that_reason_and_does_not_name_login(person, service):
    person.logs_in()
    service.fault = lambda message, reply: (
        message["method"] == "tools/call" and reply.send(403, {"message": "Trial ended"})
    )
    said = person.is_known_as()["crm"]
    assert "Trial ended" in said
    assert LOGIN not in said


@pytest.mark.parametrize("status", [200, 400, 401, 403])
def test_a_dead_refresh_token_names_login(person, service, status):
    person.logs_in()
    service.access.clear()
    service.on_refresh = lambda reply: reply.send(status, {"error": "bad_refresh_token"})
    assert LOGIN in person.is_known_as()["crm"]


@pytest.mark.parametrize("status", [200, 429, 503])
def test_an_outage_gives_the_services_reason_and_loses_no_token(person, service, status):
    person.logs_in()
    service.access.clear()
    body = {"error": "temporarily_unavailable", "error_description": "Back at noon, refresh-1"}
    service.on_refresh = lambda reply: reply.send(status, body)
    said = person.is_known_as()["crm"]
    assert "Back at noon, ***" in said
    assert LOGIN not in said
    service.on_refresh = None
    assert person.is_known_as() == {"crm": "ann"}


def test_a_token_service_that_hangs_holds_up_no_other_server(person, service):
    other, released = GuardedServer(), threading.Event()
    person.has(crm={}, other={"url": other.connection["url"]})
    person.logs_in("crm")
    person.logs_in("other")
    with MCPServers.from_file(person.file) as servers, ThreadPoolExecutor(40) as pool:
        service.access.clear()
        service.on_refresh = lambda reply: not released.wait(60)
        stuck = [pool.submit(run, named(servers, "whoami")) for _ in range(40)]
        eventually(lambda: len(service.token_forms) > 1)
        answers = [run(named(servers, "alt_1_whoami")).text for _ in range(10)]
        had_ended = [call.done() for call in stuck]
        released.set()
        assert answers == ["ann"] * 10
        assert not any(had_ended)
        assert {call.result().text for call in stuck} == {"ann"}
    assert len(service.token_forms) == 2
    other.stop()
