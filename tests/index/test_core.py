import asyncio
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolsearch import Strategy, ToolIndex, ToolSearch, create_search_agent
from langchain_toolsearch.index import core
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.index.user_catalog import Definition
from langchain_toolsearch.scripted import ScriptedModel

from ..agents import find, with_middleware
from ..samples import Stalling, Watched, everyday, found, make
from ..servers import on_posix
from .test_tool_index import Everything, every_strategy


def finishing(work):
    """Run work in a daemon thread, so that a deadlock fails one test and does not hang the rest."""
    results = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    thread.join(60)
    assert results, "It hung or raised."
    return results[0]


CHANGES = {
    "set_server": lambda index: index.set_server("garden", [make("water", "Water the cactus.")]),
    "add": lambda index: index.add([make("water", "Water the cactus.")]),
    "remove": lambda index: index.remove("run_sql"),
}


@pytest.mark.parametrize("build", [create_search_agent, with_middleware])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("arguments", [{}, {"server": "mail"}], ids=["all", "one server"])
def test_a_change_on_the_event_loop_finishes_during_a_search_with_an_async_allow(
    build, change, arguments
):
    index = ToolIndex(everyday(), strategy="keyword")
    index.set_server("mail", [make(f"post_{n}", "Stamp it.") for n in range(12)])

    async def allow(tool, runtime):
        await asyncio.sleep(0)
        change(index)
        index.add([make("run_sql")])
        return tool.name != "post_0"

    model = ScriptedModel(replies=[find("stamp", max_results=2, **arguments), "ok"])
    agent = build(model, ToolSearch(index, allow=allow))
    output = finishing(lambda: asyncio.run(agent.ainvoke({"messages": [("user", "hi")]})))
    reply = output["messages"][2]
    assert [hit["name"] for hit in reply.artifact["hits"]] == ["post_1", "post_2"]
    assert "post_0" not in reply.text


@every_strategy
def test_a_search_ends_and_obeys_an_allow_that_replaces_the_tools_at_each_call(strategy):
    index = ToolIndex(strategy=strategy)

    def allow(tool=None):
        index.set_server("s", [make(name, "Paint a fence.") for name in ("open", "secret")])
        return tool and tool.name == "open"

    allow()
    assert finishing(lambda: found(index, "fence", allow=allow)) == ["open"]


@pytest.mark.parametrize("strategy", ["hybrid", "vector", "keyword"])
def test_a_search_that_a_change_overtakes_sees_the_new_tools_and_asks_about_each_once(strategy):
    index, asked = ToolIndex([make(n, "Paint a fence.") for n in "abc"], strategy=strategy), []

    def allow(tool):
        if not asked:
            index.update(add=[make("d", "Paint a fence.")], remove="b")
        asked.append(tool.name)
        return True

    assert sorted(finishing(lambda: found(index, "fence", allow=allow))) == ["a", "c", "d"]
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize(
    "read",
    [
        lambda catalog, allow: catalog.has_server("s", allow),
        lambda catalog, allow: catalog.servers(allow),
        lambda catalog, allow: list(catalog.tools_of("s", allow)),
    ],
    ids=["has_server", "servers", "tools_of"],
)
def test_allow_may_change_the_index_while_a_servers_tools_are_read(read):
    index, numbers = ToolIndex(strategy="keyword"), itertools.count()
    index.set_server("s", [make("a"), make("b")])

    def allow(tool):
        index.add([make(f"new_{next(numbers)}", server=server) for server in ("s", "t")])
        return tool.name == "b"

    assert finishing(lambda: read(core_of(index).catalog, allow))


def test_a_strategy_without_state_ranks_and_explains_under_no_lock():
    class Changing(Strategy):
        def rank(self, query, scope, k):
            index.update(add=[make("c")], remove="b")
            return [(each, 1.0) for each in scope]

        def explain(self, query, document):
            index.remove("c")
            return "it is there"

    index = ToolIndex([make("a"), make("b")], strategy=Changing())
    hits = finishing(lambda: index.search("?"))
    assert [hit.tool.name for hit in hits] == ["a", "b"]
    assert finishing(lambda: index.explain("?", hits[0])) == "it is there"


def test_one_users_stalled_embedding_does_not_hold_up_another_for_good(monkeypatch):
    monkeypatch.setattr(core, "_SECONDS_FOR_OTHER_USERS", 0.05)
    index = core_of(ToolIndex(embeddings=(model := Stalling("slow"))))
    source = index.register("hr", None, is_personal=True)

    def list_tool(name):
        listing = {name: Definition(name, lambda: make(name))}
        return list(index.index_for_user({source: listing})[source].by_name)

    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(list_tool, "slow")
        assert model.stalled.wait(60)
        assert list_tool("quick") == ["quick"]
        assert not stalled.done()
        model.go_on.set()


@every_strategy
@pytest.mark.parametrize("allow", [None, lambda tool: time.sleep(0.0002) or True])
def test_a_search_sees_a_change_whole_or_not_at_all(strategy, allow):
    lists = [[make(f"{side}{n}", "Paint a fence.") for n in range(4)] for side in "ab"]
    index, done = ToolIndex(lists[0], strategy=strategy), threading.Event()

    def swap():
        try:
            for turn in range(1, 40):
                old = [tool.name for tool in lists[(turn + 1) % 2]]
                index.update(add=lists[turn % 2], remove=old)
        finally:
            done.set()

    threading.Thread(target=swap).start()
    seen = {tuple(sorted(found(index, "fence", k=8, allow=allow)))}
    while not done.is_set():
        seen.add(tuple(sorted(found(index, "fence", k=8, allow=allow))))
    assert seen <= {("a0", "a1", "a2", "a3"), ("b0", "b1", "b2", "b3")}
    assert sorted(tool.name for tool in index) == ["b0", "b1", "b2", "b3"]


def test_a_strategy_that_fails_to_update_leaves_the_index_as_it_was():
    index = ToolIndex([make("a"), make("b")], strategy=Everything())
    core_of(index).strategy.on_update = lambda: 1 / 0
    for change in (
        lambda: index.update(add=[make("c")], remove="a"),
        lambda: index.set_server("s", [make("c")]),
    ):
        with pytest.raises(ZeroDivisionError):
            change()
        assert found(index, "?") == [tool.name for tool in index] == ["a", "b"]
    core_of(index).strategy.on_update = lambda: None
    index.set_server("s", [make("c")])
    assert found(index, "?") == ["a", "b", "c"]


@on_posix
def test_ctrl_c_in_the_middle_of_a_change_lets_it_finish(ctrl_c):
    def press():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)

    index = ToolIndex([make("a")], strategy=Everything())
    core_of(index).strategy.on_update = press
    with pytest.raises(KeyboardInterrupt):
        index.update(add=[make("b")], remove="a")
    assert found(index, "?") == [tool.name for tool in index] == ["b"]


def test_ctrl_c_while_embedding_changes_nothing():
    def press(vector):
        raise KeyboardInterrupt

    model = Watched()
    index = ToolIndex(everyday(), embeddings=model)
    model.alter, kept = press, model.alter
    with pytest.raises(KeyboardInterrupt):
        index.update(add=[make("b")], remove="run_sql")
    model.alter = kept
    assert "b" not in index and found(index, "query the database")[0] == "run_sql"


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "slow",
    [
        lambda index: found(index, "slow cactus")[0] == "water",
        lambda index: index.add([make("slow")]) or "slow" in index,
        lambda index: index.set_server("s", [make("slow")]) or "slow" in index,
    ],
    ids=["search", "add", "set_server"],
)
def test_searches_and_changes_go_on_beside_a_slow_embedding(slow, stored, tmp_path):
    model = Stalling("slow")
    index = ToolIndex(everyday(), embeddings=model, path=tmp_path if stored else None)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slow, index)
        assert model.stalled.wait(60)
        index.set_server("garden", [make("water", "Water the cactus.")])
        assert found(index, "mail my boss")[0] == "send_email" and not waiting.done()
        model.go_on.set()
        assert waiting.result() and "water" in index


def test_a_slow_strategy_and_a_waiting_change_do_not_stop_other_searches():
    ranking, go_on = threading.Event(), threading.Event()

    class Slow(Everything):
        def rank(self, query, scope, k):
            if query == "slow":
                ranking.set()
                go_on.wait(60)
            return super().rank(query, scope, k)

    index = ToolIndex([make("a")], strategy=Slow())
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(found, index, "slow")
        assert ranking.wait(60)
        pool.submit(index.add, [make("b")])
        time.sleep(0.1)
        assert found(index, "quick") == ["a"] and not slow.done()
        go_on.set()
    assert len(index) == 2
