"""A turn is cut short by a state update, a new message, a cancelled run or a restart."""

import asyncio
import threading
import time

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from langchain_toolsearch import MCPServers, SearchState, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, SEEING, Driver, by_keyword, load, sub_agent, use
from ..neighbours import TitledAgent, TitledGraph, ask, is_pay
from ..on_disk import yes_to
from ..providers.loopback import Loopback
from ..samples import make
from ..servers import eventually, on_sdk_2

THREAD = {"configurable": {"thread_id": "1"}}
NEVER_MIND = {"messages": [("user", "Never mind.")]}
THANKS = {"messages": [("user", "Thanks.")]}
PAID_ONCE = [("pay", {})]
# One client for each API and each loading mode.
PROVIDERS = ["openai", "anthropic", "gemini", "claude 5.5", "responses", "claude elsewhere"]


def finish(run):
    """Resume the run, and say yes to all that it asks, until it ends."""
    run.run(None)
    for _ in range(5):
        for request in run.output.get("__interrupt__", ())[:1]:
            run.run(Command(resume={request.id: yes_to(request.value)}))
    assert "__interrupt__" not in run.output
    return run


@pytest.fixture(params=BUILDERS)
def titled(request, mode):
    """Like `drive`, with a `title` in the state."""
    schema = TitledAgent if request.param == "middleware" else TitledGraph
    return lambda *arguments: Driver(request.param, mode, *arguments, state_schema=schema)


@pytest.mark.parametrize("policy", [None, is_pay], ids=["unasked", "approved"])
@pytest.mark.parametrize("sibling", ["a tool", "a sub-agent"])
def test_a_state_update_does_not_repeat_a_finished_call(titled, loading, ran, policy, sibling):
    waiting = ask if sibling == "a tool" else sub_agent("ask", [])
    search = by_keyword([make("pay", ran=ran), waiting], loading=loading, needs_approval=policy)
    turn = [use(loading, "pay"), use(loading, "ask")]
    run = titled(search, [load("pay", "ask"), turn, "ok"]).run()
    if policy:
        run.decide("approve")
    assert ran == PAID_ONCE
    finish(run.update_state({"title": "A payment"}))
    assert ran == PAID_ONCE
    paid, asked = run.model.requests[-1].messages[-2:]
    assert paid.text == "pay ran"
    assert asked.text.endswith("heard yes")
    assert run.state["title"] == "A payment"


@pytest.mark.parametrize("resumes_between", [False, True])
def test_several_state_updates_do_not_repeat_a_finished_call(titled, ran, resumes_between):
    search = by_keyword([make("pay", ran=ran), ask], always=["pay", "ask"])
    run = titled(search, [[call("pay"), call("ask")], "ok"]).run()
    for title in ("One", "Two", "Three"):
        run.update_state({"title": title})
        if resumes_between:
            run.run(None)
    assert [each.text for each in finish(run).results] == ["pay ran", "heard yes"]
    assert ran == PAID_ONCE


def test_the_same_call_in_the_next_turn_runs_after_a_state_update(titled, ran):
    """Some models use the same call ids in every turn."""
    search = by_keyword([make("pay", ran=ran), ask], always=["pay", "ask"])
    turn = [call("pay") | {"id": "call_0"}, call("ask") | {"id": "call_1"}]
    run = titled(search, [turn, "ok", turn, "ok"]).run()
    finish(run.update_state({"title": "One"})).run(THANKS)
    finish(run.update_state({"title": "Two"}))
    assert ran == PAID_ONCE * 2


def failing_after_the_payment(ran):
    attempts = []

    @tool
    def flaky() -> str:
        """Fail the first time."""
        attempts.append(eventually(lambda: ran))
        if len(attempts) == 1:
            # The graph needs a moment to save the result of the other call.
            time.sleep(0.2)
            raise ConnectionError
        return "worked"

    return flaky


def test_a_state_update_after_a_failure_does_not_repeat_a_finished_call(titled, ran):
    tools = [make("pay", ran=ran), failing_after_the_payment(ran)]
    run = titled(by_keyword(tools, always=tools), [[call("pay"), call("flaky")], "ok"])
    with pytest.raises(ConnectionError):
        run.run()
    finish(run.update_state({"title": "A payment"}))
    assert ran == PAID_ONCE
    assert [each.text for each in run.results] == ["pay ran", "worked"]


def assert_goes_on(run):
    """The loopback server answers 400 to a request in which a call has no result."""
    assert run.run(NEVER_MIND).output["messages"][-1].text == "Fine."
    assert run.run(THANKS).output["messages"][-1].text == "Welcome."


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_new_message_in_place_of_an_approval(seeing, provider, ran):
    search = by_keyword([make("pay", ran=ran), make("look", ran=ran)], needs_approval=is_pay)
    replies = [load("pay", "look"), [call("pay"), call("look")], "Fine.", "Welcome."]
    with Loopback(provider, replies) as api:
        run = seeing(search, api.model).run()
        assert run.asked == ["pay"]
        assert_goes_on(run)
    assert ran == []
    if provider in ("claude 5.5", "responses", "claude elsewhere"):
        assert api.only_grew()


@pytest.mark.parametrize("asking", ["batched", "per_call"])
def test_a_new_message_in_place_of_a_reviewers_decision(agent, side, loading, ran, asking):
    guard = {side: [HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=asking)]}
    search = by_keyword([make("pay", ran=ran)], loading=loading)
    with Loopback("openai", [load("pay"), call("pay"), "Fine.", "Welcome."]) as api:
        run = agent(search, api.model, **guard).run()
        assert "__interrupt__" in run.output
        assert_goes_on(run)
    assert ran == []


@pytest.mark.parametrize("provider", ["openai", "claude 5.5"])
def test_a_new_message_in_place_of_an_answer_after_a_sibling_has_finished(seeing, provider, ran):
    replies = [load("pay", "ask"), [call("pay"), call("ask")], "Fine.", "Welcome."]
    with Loopback(provider, replies) as api:
        assert_goes_on(seeing(by_keyword([make("pay", ran=ran), ask]), api.model).run())
    assert ran == PAID_ONCE


def test_the_model_is_not_told_that_a_finished_call_did_not_run(seeing, loading, ran):
    """The model would pay again."""
    search = by_keyword([make("pay", ran=ran), ask], loading=loading)
    turn = [use(loading, "pay") | {"id": "paid"}, use(loading, "ask")]
    run = seeing(search, [load("pay", "ask"), turn, "Fine."]).run().run(NEVER_MIND)
    sent = run.model.requests[-1].messages
    results = {each.tool_call_id: each.text for each in sent if isinstance(each, ToolMessage)}
    assert "paid" in results
    assert "did not run" not in results["paid"]
    assert ran == PAID_ONCE


def test_an_approval_that_comes_after_a_new_message_runs_nothing(drive, ran):
    search = by_keyword([make("pay", ran=ran)], always="pay", needs_approval=is_pay)
    run = drive(search, [call("pay"), "Fine."]).run().run(NEVER_MIND).decide("approve")
    assert ran == []
    assert run.output["messages"][-1].text == "Fine."


def test_an_approval_does_not_outlast_a_new_message(drive, ran):
    search = by_keyword([make("pay", ran=ran), ask], always=["pay", "ask"], needs_approval=is_pay)
    turn = [call("pay") | {"id": "call_0"}, call("ask") | {"id": "call_1"}]
    run = drive(search, [turn, turn]).run().decide("approve").run(NEVER_MIND)
    assert run.asked == ["pay"]
    assert ran == PAID_ONCE


def test_an_unanswered_call_gets_a_result_though_a_later_call_has_its_id(seeing, ran):
    search = by_keyword([make("pay", ran=ran)], always="pay", needs_approval=is_pay)
    pay = call("pay") | {"id": "call_0"}
    run = seeing(search, [pay, pay, "ok"]).run().run(NEVER_MIND).decide("approve")
    kinds = [each.type for each in run.model.requests[-1].messages]
    assert kinds == ["human", "ai", "tool", "human", "ai", "tool"]
    assert ran == PAID_ONCE


def test_a_new_message_after_a_run_that_stopped_before_its_tools(seeing, loading, ran):
    search = by_keyword([make("pay", ran=ran)], always="pay", loading=loading)
    with Loopback("anthropic", [[call("pay"), load("pay")], "Fine.", "Welcome."]) as api:
        assert_goes_on(seeing(search, api.model).run(interrupt_before=["tools"]))
    assert ran == []


def test_a_new_message_after_a_tool_has_raised(seeing, ran):
    tools = [make("pay", ran=ran), failing_after_the_payment(ran)]
    with Loopback("openai", [[call("pay"), call("flaky")], "Fine.", "Welcome."]) as api:
        run = seeing(by_keyword(tools, always=tools), api.model)
        with pytest.raises(ConnectionError):
            run.run()
        assert_goes_on(run)
    assert ran == PAID_ONCE


@pytest.mark.parametrize("kind", SEEING)
@pytest.mark.parametrize("provider", ["openai", "claude 5.5"])
def test_a_new_message_after_a_cancelled_run(kind, provider, ran):
    has_begun = threading.Event()

    @tool
    async def slow() -> str:
        """Never finish."""
        has_begun.set()
        await asyncio.Event().wait()

    async def cancel(graph):
        task = asyncio.create_task(graph.ainvoke({"messages": "Pay."}, THREAD))
        await asyncio.to_thread(eventually, lambda: ran and has_begun.is_set())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    replies = [load("pay", "slow"), [call("pay"), call("slow")], "Fine.", "Welcome."]
    with Loopback(provider, replies) as api:
        run = Driver(kind, "async", by_keyword([make("pay", ran=ran), slow]), api.model)
        asyncio.run(cancel(run.graph))
        assert_goes_on(run)
    assert ran == PAID_ONCE


def test_a_history_in_which_only_some_calls_have_results(seeing):
    calls = [call("look") | {"id": each} for each in ("call_0", "call_1", "call_2")]
    made = {"role": "ai", "content": "", "tool_calls": calls}
    history = [("user", "Look."), made, ToolMessage("seen", tool_call_id="call_1"), ("user", "So?")]
    with Loopback("anthropic", ["ok"]) as api:
        seeing(by_keyword([make("look")]), api.model).run({"messages": history})
    assert str(api.bodies[0]["messages"]).count("'seen'") == 1


@pytest.fixture
def booking(team, ran):
    """A search over `pay` and a server whose `book` reserves a seat and then asks a question."""
    index = ToolIndex([make("pay", ran=ran)], strategy="keyword")
    connection = {**team.connection, "headers": {"Authorization": "Bearer token-bob-1"}}
    with MCPServers({"hr": connection}, index=index):
        yield ToolSearch(index)


@on_sdk_2
def test_a_new_message_in_place_of_an_answer_to_a_server(seeing, booking, team, ran):
    replies = [load("pay", "book"), [call("pay"), call("book")], "Fine.", "Welcome."]
    with Loopback("openai", replies) as api:
        run = seeing(booking, api.model).run()
        assert "__interrupt__" in run.output
        assert_goes_on(run)
    assert ran == PAID_ONCE
    assert team.control()["ran"] == [["bob", "reserved"]]


@on_sdk_2
def test_a_state_update_while_a_server_waits_does_not_repeat_a_finished_call(titled, booking, ran):
    run = titled(booking, [load("pay", "book"), [call("pay"), call("book")], "ok"]).run()
    [question] = run.update_state({"title": "A trip"}).run(None).output["__interrupt__"]
    answer = {"responses": {"seat": {"action": "accept", "content": {"row": 7}}}}
    assert run.run(Command(resume={question.id: answer})).output["messages"][-1].text == "ok"
    assert ran == PAID_ONCE


def two_agents(kind, mode, saver, replies, *, share):
    """Build what a new process would: agent `a`, then agent `b`, in one parent graph."""
    first = ToolIndex([make("lookup"), make("a_only")], strategy="keyword")
    second = first if share else ToolIndex([make("lookup"), make("b_only")], strategy="keyword")
    a = Driver(kind, mode, ToolSearch(first), replies, checkpointer=None)
    b = Driver(kind, mode, ToolSearch(second), [call("lookup"), "ok"], checkpointer=None)
    parent = StateGraph(SearchState).add_sequence([("a", a.graph), ("b", b.graph)])
    b.graph = parent.add_edge(START, "a").compile(saver)
    return b


@pytest.mark.parametrize("kind", BUILDERS | SEEING)
@pytest.mark.parametrize("share", [True, False], ids=["one index", "two indexes"])
def test_a_restart_between_two_agents_does_not_change_the_seconds_tools(kind, mode, share):
    replies, saver = [load("lookup"), "ok"], InMemorySaver()
    unbroken = two_agents(kind, mode, InMemorySaver(), replies, share=share).run()
    two_agents(kind, mode, saver, replies, share=share).run(interrupt_before=["b"])
    restarted = two_agents(kind, mode, saver, [], share=share).run(None)
    assert restarted.bound == unbroken.bound
    assert restarted.results[-1].text == unbroken.results[-1].text
    if kind != "middleware":
        # The middleware's state is private, so it never reaches the parent graph.
        assert restarted.bound[0] == (["lookup"] if share else [])


def test_sending_the_same_message_object_again_does_not_repeat_a_finished_call(titled, ran):
    search = by_keyword([make("pay", ran=ran), ask], always=["pay", "ask"])
    start = {"messages": [HumanMessage("Pay.", id="question")]}
    run = titled(search, [[call("pay"), call("ask")], "ok"]).run(start)
    run.update_state({"title": "One"}).run(Command(update=start))
    assert ran == PAID_ONCE
