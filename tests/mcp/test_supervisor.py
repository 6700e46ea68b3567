"""Live lists and faults, against real server processes."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.mcp.sdk import httpx
from langchain_toolsearch.mcp.shared import SharedServers
from langchain_toolsearch.scripted import call

from ..agents import Driver, find, load
from ..servers import (
    IS_SDK_2,
    Callbacks,
    connections,
    eventually,
    free_port,
    named,
    names,
    reached,
    run,
)

every_transport = pytest.mark.parametrize("transport", ["stdio", "sse", "streamable_http"])


@every_transport
def test_the_next_search_finds_the_tool_that_a_call_announced(sdk, transport, mode):
    index = ToolIndex(strategy="keyword")
    replies = [
        load("unlock"),
        call("unlock", delay=0.7),
        find("rainbow"),
        call("paint_rainbow"),
        "ok",
    ]
    with MCPServers({"s": sdk(transport).connection}, index=index):
        assert Driver("agent", mode, index, replies).run().results[-1].text == "a rainbow"


def test_a_call_does_not_wait_for_ever_for_its_refresh(sdk):
    with MCPServers({"s": sdk().connection}, list_timeout=1) as servers:
        assert run(named(servers, "unlock"), delay=600).text == "unlocked"
        assert "timed out" in str(eventually(lambda: servers.errors)["s"])
        assert run(named(servers, "count")).text == "1"


def test_a_storm_of_notices_costs_a_few_listings(sdk):
    with MCPServers({"s": sdk().connection}) as servers:
        run(named(servers, "unlock"), notices=1_000)
        assert "paint_rainbow" in names(servers)
        assert int(run(named(servers, "listings")).text) <= 12


@pytest.mark.parametrize("announced", [True, False])
def test_a_change_arrives_by_notice_or_by_interval(raw, announced):
    server = raw("s", ["old"])
    with MCPServers(connections(server), refresh_interval=None if announced else 0.1) as servers:
        server.set(["new"])
        if announced:
            server.announce()
        assert eventually(lambda: names(servers) == {"new"})


def test_servers_that_fail_cost_the_others_nothing(raw, caplog):
    good = [raw(f"good{n}", [f"tool{n}"]) for n in range(4)]
    bad = connections(raw("hangs", start_delay=600), raw("dies", last_words="no database")) | {
        "missing": {"transport": "stdio", "command": "no-such-program", "args": []},
        "refused": {"transport": "http", "url": f"http://127.0.0.1:{free_port()}/mcp"},
    }
    with MCPServers(bad | connections(*good), start_timeout=3) as servers:
        assert names(servers) == {"tool0", "tool1", "tool2", "tool3"}
        errors = {name: str(error) for name, error in servers.errors.items()}
    assert errors.keys() == bad.keys()
    assert "timed out after 3 s" in errors["hangs"] and "no database" in errors["dies"]
    assert "no-such-program" in errors["missing"] and "ConnectError" in errors["refused"]
    assert sum("'dies' failed" in record.getMessage() for record in caplog.records) == 1


def test_a_latecomer_is_retried_and_gets_an_alias(raw):
    late = raw("late", last_words="not yet")
    with MCPServers(connections(late, raw("early", ["search"]))) as servers:
        late.set(["search"])
        eventually(lambda: not servers.errors)
        assert reached(run(named(servers, "alt_1_search"))) == ("late", "search")


@every_transport
def test_a_call_in_flight_is_reported_once_and_the_server_comes_back(sdk, transport):
    server = sdk(transport)
    with (
        MCPServers({"s": server.connection}, call_timeout=500) as servers,
        ThreadPoolExecutor() as pool,
    ):
        before, count = names(servers), named(servers, "count")
        stalled = pool.submit(run, named(servers, "stall"))
        psutil.Process(eventually(lambda: server.stalls)[0]).kill()
        result = stalled.result(timeout=60)
        assert result.status == "error" and "lost during the call" in result.text
        assert "not available" in run(count).text
        server.stop()
        server.start()
        eventually(lambda: run(count).text == "1")
        assert names(servers) == before and len(server.stalls) == 1


def test_an_idle_server_that_dies_is_noticed_and_keeps_its_tools(raw):
    server = raw("s", ["a"])
    with MCPServers(connections(server)) as servers:
        server.set(last_words="disk full")
        server.kill()
        eventually(lambda: "disk full" in str(servers.errors))
        assert "'s' is not available" in run(named(servers, "a")).text


async def test_refresh_reconnects_to_an_http_server_that_was_restarted(sdk):
    server = sdk("streamable_http")
    async with MCPServers({"s": server.connection}) as servers:
        server.stop()
        server.start()
        await servers.refresh()
        assert servers.errors == {} and run(named(servers, "count")).text == "1"


def test_one_session_serves_all_calls_even_after_one_times_out(sdk):
    server = sdk()
    with MCPServers({"s": server.connection}, call_timeout=2) as servers:
        assert run(named(servers, "count")).text == "1"
        assert "timed out after 2 s" in run(named(servers, "stall")).text
        assert run(named(servers, "count")).text == "2" and len(server.stalls) == 1


@pytest.mark.parametrize("transport", ["sse", "streamable_http"])
@pytest.mark.parametrize(
    "credential",
    [
        {"headers": {"authorization": "Basic c2Vzc2lvbjo="}},
        {"auth": httpx.BasicAuth("session", "")},
    ],
    ids=["header", "auth"],
)
def test_the_server_sees_each_callers_own_header(sdk, transport, credential):
    async def as_user(request, handler):
        user = request.runtime.context["user"]
        return await handler(request.override(headers={"Authorization": user}) if user else request)

    index = ToolIndex(strategy="keyword")

    def whoami(user):
        driver = Driver(
            "agent", "async", ToolSearch(index, always=["whoami"]), [call("whoami"), "ok"]
        )
        return driver.run(context={"user": user}).results[0].text

    users = [f"user-{n}" for n in range(6)]
    connection = sdk(transport).connection | credential
    with MCPServers({"s": connection}, index=index, tool_interceptors=[as_user]):
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(whoami, users)) == users
        assert whoami(None) == "Basic c2Vzc2lvbjo="


async def test_callbacks_and_a_message_handler_run_on_the_users_loop(sdk):
    seen, loop = set(), asyncio.get_running_loop()

    def recorder(describe):
        async def record(*arguments):
            seen.add((describe(*arguments), asyncio.get_running_loop() is loop))

        return record

    callbacks = Callbacks(
        on_logging_message=recorder(lambda params, context: f"{context.server_name} {params.data}"),
        on_progress=recorder(lambda done, total, _, context: f"{context.tool_name} {done}"),
    )
    options = {
        "message_handler": recorder(lambda message: getattr(message, "root", message).method)
    }
    connection = sdk().connection | {"session_kwargs": options}
    async with MCPServers({"s": connection}, callbacks=callbacks) as servers:
        await named(servers, "chatter").ainvoke({})
        await named(servers, "unlock").ainvoke({})
        assert "paint_rainbow" in names(servers)
    expected = ["s working", "chatter 1.0", "notifications/tools/list_changed"]
    assert {(each, True) for each in expected} <= seen and list(options) == ["message_handler"]


async def test_a_sync_call_on_the_loop_that_opened_the_servers_returns(sdk):
    seen = []

    async def record(*arguments):
        seen.append(arguments)

    callbacks = Callbacks(on_logging_message=record, on_progress=record)
    async with MCPServers({"s": sdk().connection}, callbacks=callbacks, call_timeout=30) as servers:
        assert run(named(servers, "chatter")).text == "done"
        await asyncio.to_thread(eventually, lambda: len(seen) == 2)


def searched(index, **options):
    return Driver("agent", "async", index, [load("new"), "ok"]).run(**options).bound[1]


USES = {
    "an agent's search": lambda servers, index: searched(index),
    "index.search": lambda servers, index: [hit.tool.name for hit in index.search("new")],
    "servers.tools": lambda servers, index: [*names(servers)],
    "a call": lambda servers, index: run(index.get("old")) and [tool.name for tool in index],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("ttl", [0, 500])
def test_a_list_that_has_expired_is_fetched_at_its_next_use_and_not_before(web, use, ttl):
    server, index = web(tools=["old"]), ToolIndex(strategy="keyword")
    server.is_modern, server.listing = IS_SDK_2, {"ttlMs": ttl}
    with MCPServers(connections(server), index=index) as servers:
        server.tools = ["new"]
        time.sleep(1.2)
        assert server.requests.count("tools/list") == 1
        assert USES[use](servers, index) == ["new"]


@pytest.mark.parametrize("listing", [{}, {"ttlMs": 600_000}, {"ttlMs": "soon"}, {"ttlMs": 10**400}])
def test_a_list_that_has_not_expired_is_not_fetched_again(web, listing):
    server = web()
    server.listing = listing
    with MCPServers(connections(server)) as servers:
        time.sleep(1.2)
        run(servers.tools[0])
    assert server.requests.count("tools/list") == 1


def test_a_users_expired_list_is_fetched_at_their_next_step(web):
    server, index = web(tools=["old"]), ToolIndex(strategy="keyword")
    server.listing = {"ttlMs": 500}
    options = {"user": lambda runtime: "bob", "credentials": lambda *_: {"Authorization": "bob"}}
    with MCPServers(connections(server), index=index, **options):
        assert searched(index) == []
        server.tools = ["new"]
        time.sleep(0.6)
        assert searched(index) == ["new"]


def test_a_search_goes_on_with_the_old_list_while_the_new_one_hangs(raw):
    server, index = raw("s", ["old"], listing={"ttlMs": 1}), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index, list_timeout=900):
        server.set(["new"], list_delay=900)
        time.sleep(0.1)
        assert [hit.tool.name for _ in range(2) for hit in index.search("old")] == ["old"] * 2


@pytest.mark.parametrize("turns", range(8))
def test_a_server_stops_at_whichever_moment_of_a_listing_it_is_closed(raw, monkeypatch, turns):
    """On Python 3.11, `asyncio.wait_for` loses a cancellation that comes as its wait ends."""
    publish, closing = SharedServers._publish, []

    async def close_after_turns_of_the_loop(server):
        for _ in range(turns):
            await asyncio.sleep(0)
        await server.close()

    async def publish_while_closing(self, server):
        closing.append(asyncio.create_task(close_after_turns_of_the_loop(server)))
        await publish(self, server)

    monkeypatch.setattr(SharedServers, "_publish", publish_while_closing)
    server = raw("s", ["t"])
    with MCPServers(connections(server)):
        eventually(lambda: closing[0].done())
        closing[0].result()
