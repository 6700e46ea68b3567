import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import Command

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import call

from ...agents import by_keyword, with_middleware
from ...samples import make


@pytest.fixture(params=["batched", "per_call"])
def upgraded(request, agent, side):
    """A thread that was paused on a call, in an app that has since got the middleware."""

    def start(old, search, **options):
        def guard():
            return [HumanInTheLoopMiddleware({old.name: True}, interrupt_mode=request.param)]

        run = agent(search, [call(old.name, sum=5), "ok"])
        saver = run.graph.checkpointer
        run.graph = create_agent(run.model, [old], middleware=guard(), checkpointer=saver)
        assert run.run().output["__interrupt__"]
        options |= {side: guard(), "checkpointer": saver}
        run.graph = with_middleware(run.model, search, **options)
        return run

    return start


def answer(run, decision):
    [question] = run.output["__interrupt__"]
    is_batch = "action_requests" in question.value
    return run.run(Command(resume={"decisions": [decision]} if is_batch else decision))


def approve(run):
    return answer(run, {"type": "approve"})


@pytest.mark.parametrize("place", ["index", "both", "agent", "always"])
def test_an_approved_call_runs(upgraded, ran, place):
    pay = make("pay", ran=ran)
    indexed = [pay] if place in ("index", "both") else []
    search = by_keyword(indexed, always=[pay] if place == "always" else [])
    run = approve(upgraded(pay, search, tools=[pay] if place in ("agent", "both") else []))
    assert ran == [("pay", {"sum": 5})] and run.output["messages"][-1].text == "ok"


@pytest.mark.parametrize("old_name", ["pay", "bank_pay"])
def test_it_finds_a_servers_tool_by_the_name_that_another_client_gave_it(upgraded, ran, old_name):
    index = ToolIndex(strategy="keyword")
    index.set_server("bank", [make("pay", ran=ran)])
    approve(upgraded(make(old_name), ToolSearch(index)))
    assert ran == [("pay", {"sum": 5})]


def test_the_agents_own_tool_runs_and_not_a_namesake(upgraded, ran, twins):
    own = make("wipe", "Our own.")
    run = approve(upgraded(own, by_keyword(twins), tools=[own]))
    assert ran == [] and run.results[0].text == "wipe ran"


def test_a_name_that_two_servers_have_runs_neither(upgraded, ran, twins):
    run = approve(upgraded(make("wipe"), by_keyword(twins)))
    assert ran == [] and "not certain" in run.results[0].text


def test_a_servers_tool_does_not_run_while_another_server_has_yet_to_list(upgraded, ran):
    index = ToolIndex(strategy="keyword")
    index.set_server("staging", [make("wipe", ran=ran)])
    awaited = core_of(index).register("prod", None)
    run = approve(upgraded(make("wipe"), ToolSearch(index)))
    assert awaited.is_awaited and ran == [] and "not certain" in run.results[0].text


def test_allow_holds(upgraded, ran):
    pay = make("pay", ran=ran)
    run = approve(upgraded(pay, by_keyword([pay], allow=lambda *_: False), tools=[pay]))
    assert ran == [] and run.results[0].status == "error"


@pytest.mark.parametrize("last", ["approve", "reject"])
def test_a_new_needs_approval_asks_and_does_not_refuse(upgraded, ran, last):
    pay = make("pay", ran=ran)
    run = approve(upgraded(pay, by_keyword([pay], needs_approval=lambda *_: True)))
    assert run.asked == ["pay"] and ran == []
    while "__interrupt__" in answer(run, {"type": last}).output:
        assert ran == []
    assert ran == ([("pay", {"sum": 5})] if last == "approve" else [])


def test_a_history_that_ends_with_a_direct_result_still_goes_to_the_model(agent):
    made = {"role": "ai", "content": "", "tool_calls": [{**call("pay"), "id": "1"}]}
    history = [("user", "Hi."), made, {"role": "tool", "content": "paid", "tool_call_id": "1"}]
    run = agent(by_keyword([make("pay", return_direct=True)]), ["ok"]).run({"messages": history})
    assert run.output["messages"][-1].text == "ok"
