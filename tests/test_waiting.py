import asyncio
import threading
from contextvars import ContextVar

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

from langchain_toolsearch import SearchState, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.waiting import start_in_thread

from .agents import by_keyword, load
from .samples import make


def test_async_policies_read_an_async_store(drive, ran):
    store = InMemoryStore()
    store.put(("rights",), "read", {"ask": False})
    store.put(("rights",), "pay", {"ask": True})

    async def allow(tool, runtime):
        return await runtime.store.aget(("rights",), tool.name) is not None

    async def asks(tool, runtime):
        return (await runtime.store.aget(("rights",), tool.name)).value["ask"]

    tools = [make(name, ran=ran) for name in ("read", "pay", "wipe")]
    # Nothing about a lambda shows that it is async.
    search = by_keyword(tools, allow=lambda *given: allow(*given), needs_approval=asks)
    calls = [call("read"), call("pay"), call("wipe")]
    run = drive(search, [load("read", "pay", "wipe"), calls, "ok"], store=store).run()
    assert run.asked == ["pay"] and ran == [] and run.bound[1] == ["read", "pay"]
    run.decide({"type": "edit", "edited_action": {"name": "pay", "args": {"sum": 1}}})
    assert sorted(ran) == [("pay", {"sum": 1}), ("read", {})]


def test_an_error_in_an_async_policy_is_raised(drive):
    async def allow(tool, runtime):
        raise LookupError("the database is down")

    with pytest.raises(LookupError, match="database"):
        drive(by_keyword([make("read_file")], allow=allow), ["ok"]).run()


async def test_many_runs_wait_on_the_graphs_own_loop_for_policies_that_need_threads(ran):
    loops = set()

    async def allow(tool, runtime):
        loops.add(asyncio.get_running_loop())
        return await asyncio.to_thread(bool, True)

    search = by_keyword([make("read_file", ran=ran)], allow=allow, prefetch=2)
    agents = [
        create_search_agent(
            ScriptedModel(replies=[load("read_file"), call("read_file"), "ok"]), search
        )
        for _ in range(60)
    ]
    await asyncio.gather(*(each.ainvoke({"messages": [("user", "read file")]}) for each in agents))
    assert len(ran) == 60 and loops == {asyncio.get_running_loop()}


async def test_an_async_node_is_told_to_use_atools_for():
    async def allow(tool, runtime):
        return tool.name == "read"

    search = by_keyword([make("read"), make("wipe")], always=["read", "wipe"], allow=allow)

    async def model(state: SearchState, runtime):
        with pytest.raises(TypeError, match="atools_for"):
            search.tools_for(state, runtime)
        return {"messages": [("ai", (await search.atools_for(state, runtime))[-1].name)]}

    graph = StateGraph(SearchState).add_node(model).add_edge(START, "model").compile()
    output = await graph.ainvoke({"messages": []})
    assert output["messages"][0].text == "read" and [*output["loaded_tools"]["offered"]] == ["read"]


def test_a_coroutine_in_its_own_thread_has_the_callers_context_and_the_thread_then_ends():
    async def work():
        return threading.current_thread(), user.get()

    (user := ContextVar("user")).set("ann")
    thread, seen = start_in_thread(work()).result(60)
    assert seen == "ann"
    thread.join(60)
    assert not thread.is_alive()


def test_a_cancelled_coroutine_can_still_await_while_it_cleans_up():
    started, cleaned = threading.Event(), threading.Event()

    async def work():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.set()

    future = start_in_thread(work())
    assert started.wait(60)
    future.cancel()
    assert cleaned.wait(60)


@pytest.mark.parametrize("error", [LookupError, SystemExit])
def test_what_a_coroutine_raises_in_its_thread_reaches_the_caller(error):
    async def work():
        raise error

    with pytest.raises(error):
        start_in_thread(work()).result(60)
