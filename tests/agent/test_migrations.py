"""Threads that 0.1.0 stored while they were paused on a call of `alt_1_wipe`."""

import lzma

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, find, use
from ..samples import ROOT
from ..stored.threads import THREADS, agent, wipe


@pytest.fixture
def resume(tmp_path, ran):
    file = tmp_path / "threads.sqlite"
    file.write_bytes(lzma.decompress((ROOT / "tests/stored/threads-1.sqlite.xz").read_bytes()))

    def resume(thread, decision, model):
        with SqliteSaver.from_conn_string(str(file)) as saver:
            graph, config = (
                agent(thread, model, saver, ran),
                {"configurable": {"thread_id": thread}},
            )
            answer = decision if "per call" in thread else {"decisions": [decision]}
            is_asking = graph.get_state(config).interrupts
            return graph.invoke(Command(resume=answer) if is_asking else None, config)

    return resume


@pytest.mark.parametrize("thread", THREADS)
def test_it_resumes_on_the_right_tool_and_goes_on(resume, ran, thread):
    loading = thread.split(":")[0]
    model = ScriptedModel(replies=[use(loading, "alt_1_wipe", n=2), "ok"])
    resume(thread, {"type": "approve"}, model)
    assert ran[0] == ("b", 1) and "prepared" not in ran
    written = model.requests[0].messages[3].tool_calls[0]
    assert written == use(loading, "alt_1_wipe", n=1) | {"id": written["id"]}
    if "sub-agent" not in thread:
        assert len(ran) == 1
        assert resume(thread, {"type": "approve"}, model)["messages"][-1].text == "ok"
    assert ran == [("b", 1), ("b", 2)]


@pytest.mark.parametrize(
    "thread", [each for each in THREADS if "approval" in each or "guard" in each]
)
def test_an_edit_under_the_name_that_the_request_showed_reaches_the_same_tool(resume, ran, thread):
    shown = "wipe" if "guard" in thread else "alt_1_wipe"
    edit = {"type": "edit", "edited_action": {"name": shown, "args": {"n": 7}}}
    resume(thread, edit, ScriptedModel(replies=["ok"]))
    assert ran == [("b", 7)]


def test_the_upgrade_step_resumes_a_thread_that_stopped_at_a_step_that_is_gone(ran):
    tools = [wipe("wipe", "a", ran), wipe("alt_1_wipe", "b", ran)]
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    options = {"before": [HumanInTheLoopMiddleware({"wipe": True})], "checkpointer": saver}
    # A policy that never asks gives the graph the step that 0.1.0 always had.
    search = by_keyword(tools, needs_approval=lambda tool, runtime: False)
    replies = [find("alt_1_wipe"), call("alt_1_wipe", n=1)]
    old = Driver("middleware", "sync", search, replies, **options)
    step = ["ToolIndexMiddleware.after_model"]
    old.run(interrupt_before=step).run(None, interrupt_before=step)
    new = Driver("middleware", "sync", by_keyword(tools), ["ok"], **options)
    assert new.graph.get_state(config).next == ()
    new.graph.update_state(config, None, as_node="model")
    assert new.run(None).output["__interrupt__"] and ran == []
    new.decide("approve")
    assert ran == [("b", 1)]
