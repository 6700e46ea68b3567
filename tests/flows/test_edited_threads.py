"""A paused thread in SQLite is edited by hand, or taken back to an earlier checkpoint."""

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from langchain_toolsearch import DeepToolIndexMiddleware
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, Driver, by_keyword, load
from ..neighbours import TitledAgent, TitledGraph, ask, is_pay
from ..on_disk import OnDisk
from ..providers.loopback import Loopback
from ..samples import make

PAID_ONCE = [("pay", {})]
PAY, ASK = call("pay") | {"id": "pay_1"}, call("ask") | {"id": "ask_1"}
LOOK = call("look") | {"id": "look_1"}
TITLE = {"title": "A payment"}
PAY_ONE = {"type": "edit", "edited_action": {"name": "pay", "args": {"n": 1}}}
with_middleware = pytest.mark.parametrize("kind", ["middleware", "deep"])


class Titles(AgentMiddleware):
    state_schema = TitledAgent


@pytest.fixture(params=[*BUILDERS, "deep"])
def kind(request):
    return request.param


@pytest.fixture
def build(kind, mode, tmp_path, ran):
    """Build an agent that always has `pay`, `ask` and `look`, and can find `refund`."""

    def build(replies, *, pay=None, durability=None, others=(), **options):
        tools = [pay or make("pay", ran=ran), ask, make("look"), make("refund")]
        search = by_keyword(tools, always=["pay", "ask", "look"], **options)
        if kind == "deep":
            run = Driver("agent", mode, search, replies)
            middleware = [DeepToolIndexMiddleware(search), Titles(), *others]
            run.graph = create_deep_agent(run.model, middleware=middleware)
        elif kind == "middleware":
            run = Driver(kind, mode, search, replies, state_schema=TitledAgent, after=others)
        else:
            run = Driver(kind, mode, search, replies, state_schema=TitledGraph)
        return OnDisk(run, tmp_path / "threads.sqlite", durability=durability)

    return build


def sent_results(run):
    return sorted(each.text for each in run.model.requests[-1].messages if each.type == "tool")


def edited(message, **changes):
    return {"messages": [message.model_copy(update=changes)]}


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("as_node", [None, "model"])
def test_state_updates_do_not_repeat_an_approved_call(build, ran, durability, as_node):
    run = build([[PAY, ASK], "ok"], durability=durability, needs_approval=is_pay)
    run.run().decide("approve").update_state({"title": "One"}, as_node).run(None)
    run.update_state({"title": "Two"}, as_node).finish()
    assert ran == PAID_ONCE
    assert sent_results(run) == ["heard yes", "pay ran"]


def test_an_answer_straight_after_a_state_update_does_not_repeat_a_finished_call(build, ran):
    run = build([[PAY, ASK], "ok"]).run().update_state(TITLE).run(Command(resume="yes"))
    assert sent_results(run.finish(resume=False)) == ["heard yes", "pay ran"]
    assert ran == PAID_ONCE


def test_two_updates_of_one_snapshot_do_not_repeat_a_finished_call(build, ran):
    run = build([[PAY, ASK], "ok"]).run()
    paused = run.snapshot.config
    run.update_state({"title": "One"}, at=paused).update_state({"title": "Two"}, at=paused).finish()
    assert ran == PAID_ONCE


@pytest.mark.parametrize("mode", ["sync"])
def test_many_state_updates_do_not_repeat_a_finished_call(build, ran):
    run = build([[PAY, ASK], "ok"]).run()
    for number in range(40):
        run.update_state({"title": str(number)}, "model")
    run.finish()
    assert ran == PAID_ONCE


def test_an_update_of_a_subgraphs_own_state_does_not_repeat_a_finished_call(build, ran):
    run = build([[PAY, ASK], "ok"])
    agent = run.graph.copy({"checkpointer": None})
    run.graph = StateGraph(TitledGraph).add_node("a", agent).add_edge(START, "a").compile()
    [task] = run.run().snapshot.tasks
    run.update_state(TITLE, at=task.state).run(None).finish()
    assert ran == PAID_ONCE
    assert sent_results(run) == ["heard yes", "pay ran"]


def test_what_a_finished_search_found_outlasts_a_state_update(build):
    run = build([[load("refund"), ASK], call("refund"), "ok"]).run().update_state(TITLE).finish()
    assert run.results[-1].text == "refund ran"


def test_a_state_update_does_not_repeat_a_call_whose_arguments_were_converted(build, ran):
    pay = make("pay", ran=ran, schema={"type": "object", "properties": {"n": {"type": "integer"}}})
    build([[PAY | {"args": {"n": "1"}}, ASK], "ok"], pay=pay).run().update_state(TITLE).finish()
    assert ran == [("pay", {"n": 1})]


def test_a_state_update_does_not_repeat_a_call_that_was_edited_in_its_approval(build, ran):
    run = build([[PAY, ASK], "ok"], needs_approval=is_pay).run().decide(PAY_ONE)
    run.update_state(TITLE).finish()
    assert ran == [("pay", {"n": 1})]


@with_middleware
@pytest.mark.parametrize("asking", ["batched", "per_call"])
@pytest.mark.parametrize("as_node", [None, "model"])
def test_a_state_update_does_not_repeat_a_call_that_a_reviewer_edited(build, ran, asking, as_node):
    guard = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=asking)
    run = build([[PAY, ASK], "ok"], others=[guard]).run()
    [request] = [each for each in run.output["__interrupt__"] if isinstance(each.value, dict)]
    answer = PAY_ONE if asking == "per_call" else {"decisions": [PAY_ONE]}
    run.run(Command(resume={request.id: answer})).update_state(TITLE, as_node).finish()
    assert ran == [("pay", {"n": 1})]


@pytest.mark.parametrize("form", [ToolMessage, dict])
def test_a_finished_calls_command_is_applied_after_a_state_update(build, ran, form):
    @tool
    def pay(runtime: ToolRuntime) -> Command:
        """Pay."""
        ran.append(("pay", {}))
        result = form(type="tool", content="paid", tool_call_id=runtime.tool_call_id)
        return Command(update={"title": "Paid", "messages": [result]})

    run = build([[PAY, ASK], "ok"], pay=pay).run().update_state(TITLE).finish()
    assert ran == PAID_ONCE
    assert sent_results(run) == ["heard yes", "paid"]
    assert run.state["title"] == "Paid"


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"content": "Paying."}, id="its text"),
        pytest.param({"tool_calls": [LOOK, PAY]}, id="the waiting call replaced"),
        pytest.param({"tool_calls": [PAY]}, id="the waiting call removed"),
        pytest.param({"tool_calls": [LOOK, PAY, ASK]}, id="a call added, in another order"),
    ],
)
def test_an_edit_of_the_reply_does_not_repeat_a_finished_call(build, ran, changes):
    run = build([[ASK, PAY], "ok"]).run()
    [reply] = [each for each in run.state["messages"] if each.type == "ai"]
    run.update_state(edited(reply, **changes)).finish()
    assert ran == PAID_ONCE
    assert "pay ran" in sent_results(run)


def test_a_hand_written_result_for_the_waiting_call_does_not_repeat_a_finished_one(build, ran):
    run = build([[PAY, ASK], "ok"]).run()
    run.update_state({"messages": [ToolMessage("by hand", tool_call_id="ask_1")]}, "tools").finish()
    assert ran == PAID_ONCE
    assert "by hand" in sent_results(run)


def test_a_hand_written_result_in_place_of_an_approval_is_all_that_the_model_gets(build, ran):
    run = build([PAY, "ok"], needs_approval=is_pay).run()
    run.update_state({"messages": [ToolMessage("by hand", tool_call_id="pay_1")]}, "tools").finish()
    assert ran == []
    assert sent_results(run) == ["by hand"]


@pytest.mark.parametrize("as_node", [None, "model"])
def test_a_users_message_that_is_written_into_the_state_approves_nothing(build, ran, as_node):
    run = build([PAY, "ok"], needs_approval=is_pay).run()
    run.update_state({"messages": [HumanMessage("Never mind.")]}, as_node).run(None)
    assert ran == []


@pytest.mark.parametrize("kind", ["agent", "middleware"])
@pytest.mark.parametrize("provider", ["openai", "claude 5.5"])
@pytest.mark.parametrize("texts", [["paid"], ["paid", "paid again"]], ids=["once", "twice"])
def test_a_hand_written_result_after_a_new_message_is_sent_once_beside_its_call(
    build, provider, texts
):
    with Loopback(provider, [PAY, "ok"]) as api:
        run = build(api.model, needs_approval=is_pay).run()
        [made] = run.output["messages"][-1].tool_calls
        results = [ToolMessage(text, tool_call_id=made["id"]) for text in texts]
        run.run({"messages": [HumanMessage("I did it myself."), *results]})
    assert str(api.bodies[-1]["messages"]).count("paid") == 1


@pytest.mark.parametrize("way_back", ["replay", "fork"])
def test_going_back_to_an_approval_asks_again(build, ran, way_back):
    run = build([PAY, "ok", "ok"], needs_approval=is_pay).run()
    paused = run.snapshot.config
    run.decide("approve")
    if way_back == "replay":
        run.run(None, at=paused)
    else:
        run.update_state(TITLE, at=paused).run(None)
    assert run.asked == ["pay"]
    run.decide("reject")
    assert ran == PAID_ONCE


def test_a_fork_of_a_finished_turn_runs_its_calls_afresh(build, ran):
    run = build([[PAY | {"id": "pay_0"}, PAY], "ok", "ok"]).run()
    before = next(each for each in run.history if each.next[:1] == ("tools",))
    run.update_state(TITLE, "model", at=before.config).run(None)
    assert ran == PAID_ONCE * 4


def test_a_fork_after_an_approval_does_not_run_the_call_with_other_arguments(build, ran):
    run = build([PAY, "ok", "ok"], needs_approval=is_pay).run().decide("approve")
    before = next(each for each in run.history if each.next == ("tools",))
    dearer = edited(before.values["messages"][-1], tool_calls=[PAY | {"args": {"n": 9}}])
    run.update_state(dearer, at=before.config).run(None)
    assert ran == PAID_ONCE


def test_going_back_to_before_the_reply_asks_about_the_new_one(build, ran):
    """The new reply has the same call ids, and the old turn's `pay` had finished."""
    run = build([[PAY, ASK], [PAY, ASK], "ok"], needs_approval=is_pay).run().decide("approve")
    [before] = [each for each in run.history if each.next == ("model",)]
    run.update_state(TITLE).run(None, at=before.config)
    assert run.asked == ["pay"]
    assert ran == PAID_ONCE


@pytest.mark.parametrize("provider", ["openai", "responses"])
def test_a_wrong_name_beside_a_pause_is_not_sent_back_after_a_state_update(build, ran, provider):
    with Loopback(provider, [[call("functions.pay"), ASK], "ok", "Welcome."]) as api:
        run = build(api.model).run().update_state(TITLE).finish().run()
    assert run.output["messages"][-1].text == "Welcome."
    assert ran == []
