from deepagents import create_deep_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolsearch import DeepToolIndexMiddleware, ToolIndexMiddleware
from langchain_toolsearch.scripted import call

from ...agents import Driver, by_keyword, load
from ...samples import make

DELEGATE = call("task", description="Do it.", subagent_type="general-purpose")


def deep(mode, search, replies, kind=DeepToolIndexMiddleware, **options):
    run = Driver("agent", mode, search, replies)
    options |= {"middleware": [kind(search)], "checkpointer": InMemorySaver()}
    run.graph = create_deep_agent(run.model, **options)
    return run


def test_the_main_agent_and_its_subagent_each_search_the_catalog(mode, ran, caplog):
    search = by_keyword([make("mail", ran=ran), make("pay", ran=ran)])
    subagent = [load("pay"), call("pay"), "paid"]
    run = deep(mode, search, [load("mail"), DELEGATE, *subagent, call("mail"), "ok"]).run()
    assert ran == [("pay", {}), ("mail", {})] and caplog.text == ""
    found = [{"mail", "pay"} & {*request.names} for request in run.model.requests]
    assert found[2:] == [set(), {"pay"}, {"pay"}, {"mail"}, {"mail"}]


def test_both_kinds_of_guard_hold_in_the_subagent(mode, ran, twins):
    search = by_keyword(twins, needs_approval=lambda tool, _: tool.name == "wipe")
    subagent = [load("wipe", "alt_1_wipe"), call("alt_1_wipe"), call("wipe"), "wiped"]
    run = deep(mode, search, [DELEGATE, *subagent, "ok"], interrupt_on={"wipe": True}).run()
    assert run.asked == ["alt_1_wipe"] and ran == []
    assert run.decide("approve").asked == ["wipe"]
    assert run.decide("approve").asked == ["wipe"] and ran == [("alt_1_wipe", {})]
    assert run.decide("approve").output["messages"][-1].text == "ok" and len(ran) == 2


def test_it_still_does_the_job_of_the_middleware_that_it_replaces(mode):
    unanswered = AIMessage("", tool_calls=[{**call("mail"), "id": "1"}])
    run = deep(mode, by_keyword([make("mail")]), ["ok"])
    run.run({"messages": [("user", "Hi."), unanswered, ("user", "Never mind.")]})
    assert [result.tool_call_id for result in run.results] == ["1"]


def test_the_plain_middleware_says_that_the_subagent_has_no_catalog(caplog):
    deep("sync", by_keyword([make("mail")]), [], ToolIndexMiddleware)
    assert caplog.text.count("use DeepToolIndexMiddleware") == 1
