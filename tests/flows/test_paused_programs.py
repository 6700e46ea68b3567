"""A paused program resumes wherever and however its thread does, and repeats no call."""

import asyncio

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy
from pydantic import ValidationError

from langchain_toolsearch import StoredDataError
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import BUILDERS, Driver, sub_agent
from ..neighbours import TitledAgent, TitledGraph, ask
from ..on_disk import yes_to
from ..programs import is_refund, program, shop

THREAD = {"configurable": {"thread_id": "1"}}
APPROVE = {"decisions": [{"type": "approve"}]}
TWO_REFUNDS = program("""
    await look(order=0)
    [await refund(order=1), await refund(order=2)]
""")
ALL = [("look", 0), ("refund", 1), ("refund", 2)]
RESULT = '[{"refunded": 1}, {"refunded": 2}]'


@pytest.fixture(params=["sync", "async", "exit"])
def durability(request):
    return request.param


@pytest.fixture
def refunds(drive, ran):
    """An agent that has not yet run, and whose program will pause twice."""
    schema = TitledAgent if drive.args[0] == "middleware" else TitledGraph
    return drive(shop(ran, needs_approval=is_refund), [TWO_REFUNDS, "ok"], state_schema=schema)


def orders_in(interrupts):
    return [each["args"]["order"] for one in interrupts for each in one.value["action_requests"]]


def as_a_subgraph(run, checkpointer=None):
    agent = run.graph.copy({"checkpointer": checkpointer})
    parent = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    run.graph = parent.compile(InMemorySaver())
    return run


@pytest.mark.parametrize("is_subgraph", [False, True], ids=["alone", "subgraph"])
def test_each_request_is_streamed_once_and_is_the_only_one_open(refunds, mode, ran, is_subgraph):
    graph = (as_a_subgraph(refunds) if is_subgraph else refunds).graph

    async def collect(request):
        return [each async for each in graph.astream(request, THREAD, stream_mode="updates")]

    request = {"messages": [("user", "Go.")]}
    for orders in ([1], [2], []):
        updates = graph.stream(request, THREAD, stream_mode="updates")
        updates = updates if mode == "sync" else asyncio.run(collect(request))
        streamed = [each for update in updates for each in update.get("__interrupt__", ())]
        assert orders_in(streamed) == orders
        assert list(graph.get_state(THREAD).interrupts) == streamed
        request = Command(resume=APPROVE)
    assert ran == ALL


@pytest.mark.parametrize("is_subgraph", [False, True], ids=["alone", "subgraph"])
def test_an_approval_is_not_kept_for_the_next_request(refunds, ran, durability, is_subgraph):
    run, options = as_a_subgraph(refunds) if is_subgraph else refunds, {"durability": durability}
    run.run(**options).decide("approve", **options).run(None, **options)
    assert (orders_in(run.output["__interrupt__"]), ran) == ([2], ALL[:2])


@pytest.mark.parametrize("is_subgraph", [False, True], ids=["alone", "subgraph"])
def test_an_answer_before_its_request_approves_nothing(refunds, ran, durability, is_subgraph):
    run, options = refunds, {"durability": durability}
    run.graph.interrupt_before_nodes = ["tools"]
    run = as_a_subgraph(run) if is_subgraph else run
    run.run(**options).decide("approve", **options).run(None, **options)
    assert (orders_in(run.output["__interrupt__"]), ran) == ([1], ALL[:1])


def test_an_answer_with_an_old_id_does_not_approve_the_next_request(refunds, ran):
    [first] = refunds.run().output["__interrupt__"]
    refunds.run(Command(resume={first.id: APPROVE})).run(Command(resume={first.id: APPROVE}))
    assert (orders_in(refunds.output["__interrupt__"]), ran) == ([2], ALL[:2])


def test_resuming_from_the_checkpoint_of_a_state_update_repeats_nothing(refunds, ran):
    refunds.run().decide("approve")
    refunds.run(None, config=dict(refunds.graph.update_state(THREAD, {"title": "New"})))
    assert (orders_in(refunds.output["__interrupt__"]), ran) == ([2], ALL[:2])
    assert (refunds.decide("approve").results[0].text, ran) == (RESULT, ALL)


def test_a_replay_of_the_checkpoint_starts_afresh_and_asks_again(refunds, ran):
    """A `checkpoint_id` without an answer is LangGraph's time travel."""
    refunds.run().decide("approve")
    refunds.run(None, config=dict(refunds.graph.get_state(THREAD).config))
    assert (orders_in(refunds.output["__interrupt__"]), ran[2:]) == ([1], ALL[:1])


@pytest.mark.parametrize("asking", ["batched", "per_call"])
def test_both_guards_ask_about_each_call_in_a_row(agent, side, ran, asking, durability):
    reviewer = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=asking)
    run = agent(shop(ran, needs_approval=is_refund), [TWO_REFUNDS, "ok"], **{side: [reviewer]})
    run.run(durability=durability)
    for done in (1, 1, 2, 2):
        assert ran == ALL[:done]
        [request] = run.graph.get_state(THREAD).interrupts
        run.run(Command(resume=yes_to(request.value)), durability=durability)
    assert (run.results[0].text, ran) == (RESULT, ALL)


@pytest.mark.parametrize("by_id", [False, True], ids=["plain", "by id"])
def test_a_malformed_answer_leaves_the_request_open(refunds, ran, by_id, durability):
    def send(answer):
        [request] = refunds.graph.get_state(THREAD).interrupts
        refunds.run(Command(resume={request.id: answer} if by_id else answer), **options)

    options = {"durability": durability}
    refunds.run(**options)
    for done in (1, 2):
        with pytest.raises(ValidationError):
            send({"decisions": [{"type": "maybe"}]})
        assert ran == ALL[:done]
        send(APPROVE)
    assert (refunds.results[0].text, ran) == (RESULT, ALL)


def test_a_malformed_answer_to_a_reviewer_leaves_the_request_open(agent, side, ran):
    reviewer = HumanInTheLoopMiddleware({"refund": True})
    run = agent(shop(ran), [TWO_REFUNDS, "ok"], **{side: [reviewer]}).run()
    with pytest.raises(ValueError, match="decisions"):
        run.decide("approve", "approve")
    run.decide("approve").decide("approve")
    assert (run.results[0].text, ran) == (RESULT, ALL)


def test_two_questions_in_one_batch_are_answered_by_id(drive, ran):
    code = "import asyncio\nsorted(await asyncio.gather(ask(), ask()))"
    run = drive(shop(ran, ask), [program(code), "ok"]).run()
    first, second = run.graph.get_state(THREAD).interrupts
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        run.run(Command(resume="either"))
    run.run(Command(resume={first.id: "a"}))
    assert run.graph.get_state(THREAD).interrupts == (second,)
    assert run.run(Command(resume="b")).results[0].text == '["heard a", "heard b"]'


@pytest.mark.parametrize("checkpointer", [None, True], ids=["for each call", "for the thread"])
def test_an_agent_that_is_a_subgraph(refunds, ran, checkpointer):
    run = as_a_subgraph(refunds, checkpointer).run().decide("approve").run(None)
    assert ran == ALL[:2]
    assert (run.decide("approve").results[0].text, ran) == (RESULT, ALL)


def test_a_subagent_of_a_deep_agent(mode, ran):
    from deepagents import create_deep_agent

    from langchain_toolsearch import ToolIndexMiddleware

    clerk = {
        "name": "clerk",
        "description": "Refunds orders.",
        "system_prompt": "Refund orders.",
        "model": ScriptedModel(replies=[TWO_REFUNDS, lambda request: request.messages[-1].text]),
        "middleware": [ToolIndexMiddleware(shop(ran, needs_approval=is_refund))],
    }
    run = Driver("agent", mode, [], [call("task", description="Go.", subagent_type="clerk"), "ok"])
    run.graph = create_deep_agent(run.model, subagents=[clerk], checkpointer=InMemorySaver())
    run.run().decide("approve").run(None)
    assert (orders_in(run.graph.get_state(THREAD).interrupts), ran) == ([2], ALL[:2])
    assert (run.decide("approve").results[0].text, ran) == (RESULT, ALL)


def test_a_sub_agent_that_pauses_inside_a_program(drive, ran, durability):
    code = "[await helper(), await refund(order=1), await helper()]"
    search = shop(ran, sub_agent("helper", ran), needs_approval=is_refund)
    run = drive(search, [program(code), "ok"]).run(durability=durability)
    for answer in ("a", APPROVE, "b"):
        run.run(None, durability=durability).run(Command(resume=answer), durability=durability)
    assert run.results[0].text == '["helper heard a", {"refunded": 1}, "helper heard b"]'
    assert ran == [("helper prepared", {}), ("refund", 1), ("helper prepared", {})]


def test_a_sub_agent_whose_own_program_pauses_inside_a_program(drive, ran):
    inner = BUILDERS[drive.args[0]](
        ScriptedModel(replies=[TWO_REFUNDS, "Refunded."]), shop(ran, needs_approval=is_refund)
    )

    @tool
    def clerk():
        """Hand the refunds to another agent."""
        return inner.invoke({"messages": [("user", "Go.")]})["messages"][-1].text

    run = drive(shop(ran, clerk), [program("await look(order=9)\nawait clerk()"), "ok"]).run()
    run.decide("approve").run(None)
    assert ran[1:] == ALL[:2]
    assert (run.decide("approve").results[0].text, ran) == ("Refunded.", [("look", 9), *ALL])


def test_a_retry_of_the_node_repeats_no_call_and_reuses_no_approval(mode, ran, durability):
    failures = [ConnectionError("down")] * 2

    @tool
    def flaky():
        """Fail twice."""
        if failures:
            raise failures.pop()

    code = "await look(order=0)\nawait refund(order=1)\nawait flaky()\nawait refund(order=2)"
    retry = RetryPolicy(initial_interval=0, jitter=False)
    search, options = shop(ran, flaky, needs_approval=is_refund), {"durability": durability}
    run = Driver("node", mode, search, [program(code), "ok"], retry=retry)
    run.run(**options).decide("approve", **options)
    assert (orders_in(run.output["__interrupt__"]), ran) == ([2], ALL[:2])
    assert (run.decide("approve", **options).results[0].status, ran) == ("success", ALL)


def test_a_new_message_in_place_of_an_approval_ends_the_program(seeing, ran):
    replies = [TWO_REFUNDS, program("await refund(order=3)"), "ok"]
    run = seeing(shop(ran, needs_approval=is_refund), replies).run().decide("approve")
    run.run({"messages": [("user", "No, only order 3.")]})
    assert orders_in(run.graph.get_state(THREAD).interrupts) == [3]
    assert "may or may not have taken effect" in run.model.requests[1].messages[2].text
    run.decide("approve")
    assert ran == [*ALL[:2], ("refund", 3)]


@pytest.mark.parametrize("updates", [0, 1], ids=["at once", "after a state update"])
def test_a_program_that_a_later_release_paused_is_refused(refunds, ran, monkeypatch, updates):
    keys = map(str, range(1, 100))
    with monkeypatch.context() as patch:
        patch.setattr("langchain_toolsearch.agent.programs.journal.FORMAT", 2)
        # That release may give its entries other keys, so that we would never ask for them.
        patch.setattr("langchain_toolsearch.agent.programs.journal.digest", lambda *_: next(keys))
        refunds.run()
    for _ in range(updates):
        refunds.update_state({"title": "New"})
    with pytest.raises(StoredDataError, match="Upgrade to resume it"):
        refunds.decide("approve")
    assert ran == ALL[:1]
