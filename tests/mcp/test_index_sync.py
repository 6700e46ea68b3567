"""Servers that share an index, or are late."""

import asyncio
import shutil

import pytest

from langchain_toolsearch import (
    ConfigError,
    MCPServers,
    NameResolver,
    ToolIndex,
    ToolSearch,
    origin,
)
from langchain_toolsearch.scripted import call

from ..agents import Driver, find, load
from ..samples import ROOT, Stalling, Watched, everyday, found, make
from ..servers import adapters_client, connections, eventually, names, on_sdk_1, reached, run


@pytest.fixture
def index():
    return ToolIndex(strategy="keyword")


@pytest.fixture
def staging_down(raw):
    return raw("staging", last_words="down"), raw("prod", ["run_sql", "deploy"])


def test_a_bare_name_is_held_back_while_an_earlier_server_may_own_it(
    drive, index, staging_down, caplog
):
    staging, prod = staging_down
    with MCPServers(connections(staging, prod), index=index) as servers:
        search = ToolSearch(index, always=["run_sql", "deploy"])
        assert "'staging/run_sql' or 'prod/run_sql'" in caplog.text
        early = drive(search, [call("run_sql"), load("prod/deploy"), "ok"]).run()
        assert "staging/run_sql or prod/run_sql" in early.results[0].text
        assert early.model.requests[2].tools[1]["description"].startswith("[prod] ")

        staging.set(["run_sql"])
        asyncio.run(servers.refresh())
        late = drive(search, [call("run_sql"), "ok"]).run()
        assert [(t["name"], t["description"]) for t in late.model.requests[0].tools[1:]] == [
            ("deploy", "The tool deploy.")
        ]
    assert prod.calls == []


def test_a_server_and_a_name_reach_that_server_when_it_comes(drive, index, staging_down):
    staging, prod = staging_down
    with MCPServers(connections(staging, prod), index=index) as servers:
        search = ToolSearch(index, always=["staging/run_sql", "prod/deploy"])
        assert drive(search, ["ok"]).run().bound == [["deploy"]]
        staging.set(["run_sql"])
        asyncio.run(servers.refresh())
        result = drive(search, [lambda request: call(request.names[1]), "ok"]).run()
    assert reached(result.results[0]) == ("staging", "run_sql")


@pytest.mark.parametrize("first_start", ["whole", "without staging"])
def test_a_memo_settles_a_bare_name_only_if_all_servers_had_their_turn(raw, tmp_path, first_start):
    def always_bound(staging):
        index = ToolIndex(strategy="keyword", resolver=NameResolver(path=tmp_path / "names.json"))
        with MCPServers(connections(staging, raw("prod", ["run_sql", "deploy"])), index=index):
            tools = ToolSearch(index, always=["run_sql", "deploy"]).tools_for({})
            return [origin(tool).path for tool in tools[1:]]

    if first_start == "without staging":
        assert always_bound(raw("staging", last_words="down")) == []
    expected = ["staging/run_sql", "prod/deploy"] if first_start == "whole" else ["prod/deploy"]
    assert always_bound(raw("staging", ["run_sql"])) == expected
    assert always_bound(raw("staging", last_words="down")) == ["prod/deploy"]


@pytest.mark.parametrize("keys", [("work", "work"), ("one", "two")])
@pytest.mark.parametrize("resolver", [lambda: None, NameResolver], ids=["shared", "their own"])
async def test_two_sets_of_servers_side_by_side_get_two_names(raw, keys, resolver):
    index = ToolIndex()
    both = [
        MCPServers({key: raw(label, ["work"]).connection}, index=index, resolver=resolver())
        for key, label in zip(keys, "ab", strict=True)
    ]
    await asyncio.gather(*(servers.__aenter__() for servers in both))
    try:
        await asyncio.gather(*(servers.refresh() for servers in both))
        assert {tool.name for tool in index} == {"work", "alt_1_work"}
        assert [reached(run(index.get(*names(each))))[0] for each in both] == ["a", "b"]
        await both[0].__aexit__()
        assert [reached(run(tool))[0] for tool in index] == ["b"]
    finally:
        await asyncio.gather(*(servers.__aexit__() for servers in both))


def test_the_index_remembers_names_from_one_opening_to_the_next(raw, index):
    index.set_server("own", [make("search")])
    for order in ("ab", "ba"):
        with MCPServers(connections(*(raw(each, ["search"]) for each in order)), index=index):
            assert reached(run(index.get("alt_2_search"))) == ("b", "search")


@on_sdk_1
async def test_the_adapters_tools_get_names_in_one_line(raw, index):
    client = adapters_client(connections(raw("a", ["search"]), raw("b", ["search"])))
    for server in "ab":
        index.set_server(server, await client.get_tools(server_name=server))
    replies = [find("search", server="b"), call("alt_1_search"), "ok"]
    result = await asyncio.to_thread(Driver("agent", "async", index, replies).run)
    assert reached(result.results[-1]) == ("b", "search")


@pytest.mark.parametrize("slow", ["query", "tool"])
async def test_servers_change_and_close_beside_a_slow_embedding(raw, slow, caplog):
    model, a, b = Stalling("slow"), raw("a", ["one"]), raw("b", ["two"])
    index = ToolIndex(everyday(), embeddings=model)
    async with MCPServers(connections(a, b), index=index):
        if slow == "tool":
            a.set(["slow"])
        work = a.announce if slow == "tool" else lambda: found(index, "slow")
        waiting = asyncio.create_task(asyncio.to_thread(work))
        assert await asyncio.to_thread(model.stalled.wait, 60)
        b.set(["three"])
        b.announce()
        await asyncio.to_thread(eventually, lambda: "three" in index, 30)
        assert found(index, "mail my boss")[0] == "send_email"
    assert len(index) == 25
    model.go_on.set()
    await waiting
    await asyncio.sleep(0.3)
    assert len(index) == 25 and not caplog.records


def test_the_index_and_the_memo_that_0_1_0_stored_for_twins_open(raw, tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/twins-1.tar.xz", tmp_path)
    model, memo = Watched(), NameResolver(path=tmp_path / "names.json")
    index = ToolIndex(path=tmp_path / "index", embeddings=model)
    started = connections(raw("b", ["wipe"]), raw("a", ["wipe", "look"]))
    with MCPServers(started, index=index, resolver=memo):
        assert reached(run(index.get("alt_1_wipe"))) == ("b", "wipe")
        assert found(index, "wipe", server="a")[0] == "wipe" and model.documents == []


@pytest.mark.parametrize("ending", ["remove", "close"])
def test_searches_stop_calling_a_refused_server_down_once_it_is_gone(raw, ending):
    def reply():
        return Driver("agent", "sync", index, [find("crm notes"), "ok"]).run().results[0].text

    index = ToolIndex(strategy="keyword")
    given = {"crm": ConfigError("no key"), **connections(raw("s", ["notes"]))}
    with MCPServers(given, index=index) as servers:
        assert "down" in reply()
        if ending == "remove":
            asyncio.run(servers.remove("crm"))
            assert "down" not in reply()
            assert index.get("notes").description == "The tool notes."
    assert "down" not in reply()
