import asyncio

import pytest

from langchain_toolsearch import MCPServers, ServerStatus
from langchain_toolsearch.errors import ConfigError

from ..agents import load
from ..servers import connections, eventually, named, run
from ..servers.database import Database
from .users import loaded_and_called, opened, talk


def states(servers):
    return {name: each.state for name, each in servers.status().items()}


def test_status_has_every_server_in_order_and_sends_nothing(web):
    good = web("good", ["a", "b"])
    locked = web("locked", fault=lambda message, reply: reply.send(401))
    dead = web("dead")
    dead.stop()
    servers = MCPServers({"bad": ConfigError("No key."), **connections(good, dead, locked)})
    assert [*states(servers).values()] == ["failed", "starting", "starting", "starting"]
    with servers:
        sent = [each for each in good.requests if each != "GET"]
        status = servers.status()
        assert [each for each in good.requests if each != "GET"] == sent
    assert [*status] == ["bad", "good", "dead", "locked"]
    assert status["bad"] == ServerStatus("failed", 0, "No key.")
    assert status["good"] == ServerStatus("ready", 2, None)
    assert status["dead"].state == "failed"
    assert "nothing answers" in status["dead"].error
    assert status["locked"].state == "needs_sign_in"
    assert "ready" not in states(servers).values()


def test_a_server_that_died_is_failed_and_keeps_its_last_error_when_it_is_back(raw):
    server = raw("files", ["read"])
    with MCPServers(connections(server)) as servers:
        server.kill()
        eventually(lambda: servers.status()["files"].error)
        eventually(lambda: states(servers) == {"files": "ready"})
        assert "process ended" in servers.status()["files"].error
        assert servers.errors == {}


@pytest.mark.parametrize(
    ("fault", "state"),
    [(401, "needs_sign_in"), (502, "failed"), ("hangs", "failed"), ("stops", "failed")],
)
def test_a_failed_call_shows_that_a_server_is_not_ready(web, fault, state):
    server = web(kind=Database)
    with MCPServers(connections(server), call_timeout=1, list_timeout=2) as servers:
        if fault == "stops":
            server.stop()
        elif fault == "hangs":
            server.hangs.add("*")
        else:
            server.fault = lambda message, reply: reply.send(fault)
        assert run(named(servers, "drop_table")).status == "error"
        eventually(lambda: states(servers) == {"db": state})
        assert servers.status()["db"].tool_count == 2
        server.stop()


def test_an_error_in_the_status_holds_no_secret(web):
    server = web(fault=lambda _, reply: reply.send(500, reply.headers["x-api-key"].encode()))
    with MCPServers({"s": {**server.connection, "headers": {"X-Api-Key": "hunter22"}}}) as servers:
        assert "***" in servers.status()["s"].error
        assert "hunter22" not in repr(servers.status())


def test_a_server_that_is_reached_as_each_user_shows_what_their_runs_met(web):
    server = web(kind=Database)
    server.revoked.add("Bearer token-bob-1")
    with opened(connections=connections(server)) as servers:
        assert servers.status() == {"db": ServerStatus("starting", per_user=True)}
        talk(servers, "bob", load("drop_table"))
        assert states(servers) == {"db": "needs_sign_in"}
        talk(servers, "ann", load("drop_table"))
        asyncio.run(servers.disconnect("bob"))
        talk(servers, "bob", load("drop_table"))
        assert servers.status() == {"db": ServerStatus("ready", 2, per_user=True)}
        server.stop()
        talk(servers, "cy", *loaded_and_called("drop_table"))
        for user in ("ann", "bob", "cy"):
            asyncio.run(servers.disconnect(user))
        assert states(servers) == {"db": "failed"}
        assert [*servers.errors] == ["db"]
