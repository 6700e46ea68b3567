"""Naming and lifetime, against real server processes."""

import asyncio
import json
import random
import re

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver

from langchain_toolsearch import (
    ConfigError,
    IndexUnavailableError,
    MCPServers,
    NameResolver,
    ToolIndex,
    ToolSearch,
    origin,
)
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, Driver, find, load
from ..samples import VALID_NAME, Watched, data_file, everyday, found, make
from ..servers import (
    adapters_client,
    connections,
    eventually,
    listed,
    named,
    names,
    on_sdk_1,
    reached,
    run,
    running_servers,
)


@pytest.fixture
def index():
    return ToolIndex(strategy="keyword")


def test_the_flow_over_two_servers_that_share_a_name(drive, raw):
    tool = listed("search", "Search the documents.")
    index = ToolIndex(everyday())
    with MCPServers(connections(raw("wiki", [tool]), raw("legal", [tool])), index=index):
        replies = [find("search the legal documents"), lambda r: call(r.names[1], q="x"), "ok"]
        result = drive(ToolSearch(index), replies).run()
    assert reached(result.results[-1]) == ("legal", "search")
    descriptions = [tool["description"] for tool in result.model.requests[1].tools[1:3]]
    assert descriptions == ["[legal] Search the documents.", "[wiki] Search the documents."]
    assert len(index) == 25


async def test_names_hold_through_a_hundred_refreshes(raw, index, caplog):
    # The first in the dict answers last.
    a, b = raw("a", ["search"], start_delay=0.3), raw("b", ["search"])
    shuffle = random.Random(0)
    async with MCPServers(connections(a, b), index=index) as servers:
        for _ in range(100):
            for server in (a, b):
                tools = shuffle.sample(["search", f"only_{server.label}"], 2)
                server.set(tools, list_delay=shuffle.random() / 200)
            await servers.refresh()
            assert reached(run(index.get("search"))) == ("a", "search")
            assert reached(run(index.get("alt_1_search"))) == ("b", "search")
    assert len(caplog.records) == 1


def test_hostile_names_are_valid_and_distinct_and_reach_their_own_tool(raw):
    originals = [
        "a.b",
        "a/b",
        "a_b",
        "21st_dev",
        "x" * 99 + "1",
        "x" * 99 + "2",
        "search_tools",
        "天气",
    ]
    with MCPServers(connections(raw("s", originals))) as servers:
        assert len(names(servers) - {"search_tools"}) == len(originals)
        assert all(re.fullmatch(VALID_NAME, name) for name in names(servers))
        assert [reached(run(tool))[1] for tool in servers.tools] == originals
        assert origin(named(servers, "a_b")) == ("s", "a_b")


async def test_a_name_is_never_given_to_a_second_tool(raw, index):
    a, c = raw("a", ["search", "keep"]), raw("c", ["search", "keep"])
    async with MCPServers(connections(a), index=index) as servers:
        a.set(["keep"])
        await servers.refresh()
        await servers.add("c", c.connection)
        assert {tool.name for tool in index} == {"keep", "alt_1_keep", "alt_1_search"}
        assert index.get("keep").description == "[a] The tool keep."
        stale = index.get("keep")
        await servers.remove("a")
        assert names(servers) == {"alt_1_keep", "alt_1_search"} and len(running_servers()) == 1
        assert "not sent" in run(stale).text
        await servers.add("a", a.connection)
        assert reached(run(index.get("keep"))) == ("a", "keep")
        with pytest.raises(ValueError, match="already"):
            await servers.add("a", a.connection)
        with pytest.raises(ValueError, match="no server 'z'"):
            await servers.remove("z")


async def test_no_server_takes_or_removes_a_local_tool(raw, index):
    early, late = make("early"), make("late")
    index.add([early])
    async with MCPServers(connections(raw("s", ["early", "late"])), index=index) as servers:
        index.add([late])
        await servers.refresh()
        assert names(servers) == {"alt_1_early", "alt_1_late"}
    assert list(index) == [early, late]


async def test_only_changed_tools_are_embedded_again(raw):
    model, server = Watched(), raw("s", ["a", "b", "c"])
    async with MCPServers(connections(server), index=ToolIndex(embeddings=model)) as servers:
        model.documents.clear()
        server.set(["c", listed("b", "Changed."), "a"])
        await servers.refresh()
    assert model.documents == ["b: Changed. s"]


async def test_an_embedding_outage_keeps_the_old_list_and_is_retried(raw):
    model, server = Watched(), raw("s", ["a"])
    index = ToolIndex(embeddings=model)
    async with MCPServers(connections(server), index=index) as servers:
        model.down = True
        server.set(["b"])
        await servers.refresh()
        assert "embedding model" in str(servers.errors["s"]) and names(servers) == {"a"}
        model.down = False
        eventually(lambda: "b" in index and not servers.errors)


def test_an_index_that_cannot_work_fails_the_start_and_leaves_no_process(raw):
    model = Watched()
    model.down = True
    servers = MCPServers(connections(raw("s", ["a"])), index=ToolIndex(embeddings=model))
    with pytest.raises(IndexUnavailableError), servers:
        pass


async def test_closing_from_another_task(raw):
    servers = MCPServers(connections(raw("s", ["a"])))
    await asyncio.create_task(servers.__aenter__())
    [tool] = servers.tools
    await asyncio.create_task(servers.__aexit__())
    assert running_servers() == [] and "closed" in run(tool).text
    async with servers:
        assert reached(run(servers.tools[0])) == ("s", "a")


@pytest.mark.parametrize("start_delay", [0, 600], ids=["while running", "while starting"])
async def test_cancelling_leaves_no_process(raw, start_delay):
    async def use():
        async with MCPServers(connections(raw("a", ["t"]), raw("b", start_delay=start_delay))):
            await asyncio.Event().wait()

    task = asyncio.create_task(use())
    await asyncio.to_thread(eventually, lambda: len(running_servers()) == 2)
    await asyncio.sleep(0.3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert running_servers() == []


def test_one_interrupt_for_the_turn(drive, raw, index):
    a, b = raw("a", ["wipe", "look"]), raw("b", ["wipe"])
    search = ToolSearch(index, needs_approval=lambda tool, runtime: origin(tool).name == "wipe")
    turn = [call("wipe"), call("alt_1_wipe"), call("look")]
    with MCPServers(connections(a, b), index=index):
        result = drive(search, [load("wipe", "alt_1_wipe", "look"), turn, "ok"]).run()
        assert result.asked == ["wipe", "alt_1_wipe"] and a.calls == []
        assert "__interrupt__" not in result.decide("approve", "reject").output
    assert sorted(each["tool"] for each in a.calls) == ["look", "wipe"] and b.calls == []


@pytest.mark.parametrize("style", ["alt", "prefix"])
def test_langchains_guard_covers_a_renamed_tool(mode, raw, index, style):
    a, b = raw("a", ["wipe"]), raw("b", ["wipe"])
    name = "alt_1_wipe" if style == "alt" else "b_wipe"
    with MCPServers(connections(a, b), index=index, resolver=NameResolver(style=style)):
        guard = HumanInTheLoopMiddleware({"wipe": True})
        result = Driver("middleware", mode, index, [load(name), call(name), "ok"], after=[guard])
        assert result.run().asked == [name] and b.calls == []
        result.decide("approve")
    assert (len(a.calls), len(b.calls)) == (0, 1)


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("memo", [False, True], ids=["no memo", "memo"])
@pytest.mark.parametrize("always", [[], ["wipe"]], ids=["found", "always"])
def test_a_waiting_call_never_reaches_another_server_after_a_restart(
    raw, tmp_path, kind, memo, always
):
    a, b = raw("a", ["wipe"]), raw("b", ["wipe"])

    def process(replies, act):
        index = ToolIndex(strategy="keyword")
        resolver = NameResolver(path=tmp_path / "names.json" if memo else None)
        with (
            MCPServers(connections(a, b), index=index, resolver=resolver),
            SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver,
        ):
            search = ToolSearch(index, always=always, needs_approval=lambda tool, runtime: True)
            return act(Driver(kind, "sync", search, replies, checkpointer=saver))

    first = [call("wipe")] if always else [load("wipe"), call("wipe")]
    assert process(first, Driver.run).asked == ["wipe"]
    a.set(last_words="down")
    resumed = process([call("wipe"), "ok"], lambda driver: driver.decide("approve"))
    for result in resumed.results[-2:]:
        assert result.status == "error" and "search_tools" in result.text
    assert a.calls == b.calls == []


def test_all_livemcp_tools_load_and_can_be_found_and_called(raw):
    records = [json.loads(line) for line in data_file("livemcp", "tools.jsonl").open()]
    by_server = {}
    for record in records:
        by_server.setdefault(record["server"], []).append(record)
    index = ToolIndex()
    started = connections(*(raw(name, tools) for name, tools in by_server.items()))
    with MCPServers(started, index=index) as servers:
        assert len(index) == len(names(servers)) == 527
        assert all(re.fullmatch(VALID_NAME, name) for name in names(servers))
        replies = [step for tool in index for step in (load(tool.name), call(tool.name))]
        for start in range(0, len(replies), 40):
            result = Driver("agent", "sync", index, [*replies[start : start + 40], "ok"])
            result.run(config={"recursion_limit": 100})
            for message in result.results[1::2]:
                assert reached(message) == origin(index.get(message.name))
        assert all(tool.name in found(index, origin(tool).name) for tool in index)


@pytest.mark.parametrize(
    "connection", [{"command": "x"}, {"transport": "stdio"}, {"transport": "http"}, "text"]
)
def test_a_connection_that_can_never_work_raises(connection):
    with pytest.raises(ConfigError, match="Server 's'"):
        MCPServers({"s": connection})


async def test_using_servers_that_are_not_open_raises():
    with pytest.raises(RuntimeError, match="Open the servers first"):
        await MCPServers({}).refresh()


@on_sdk_1
def test_the_adapters_client_and_its_option_are_refused_with_the_fix():
    with pytest.raises(TypeError, match=r"client\.connections"):
        MCPServers(adapters_client({}))
    with pytest.raises(TypeError, match='style="prefix"'):
        MCPServers({}, tool_name_prefix=True)
