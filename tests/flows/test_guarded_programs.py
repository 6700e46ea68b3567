"""A call from a program passes every guard, and a paused program repeats nothing."""

import operator
from textwrap import dedent
from typing import Annotated

import pytest
from langchain.agents import AgentState
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    after_model,
)
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import add_messages
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from langchain_toolsearch import LoadedTools, SearchState
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, load
from ..neighbours import TitledAgent, TitledGraph, ask
from ..programs import is_refund, program, programs_running, shop, shop_tools
from ..samples import make

ONE_BY_ONE = """
    print("start")
    await look(order=0)
    for order in (1, 2):
        await refund(order=order)
    "done"
"""
TOGETHER = """
    import asyncio
    async def attempt(order):
        try:
            return await refund(order=order)
        except RuntimeError as error:
            return str(error)
    await asyncio.gather(attempt(1), look(order=0), attempt(2))
"""


@pytest.fixture(params=["node", "agent", "middleware", "reviewer before", "reviewer after"])
def guarded(request, mode, ran):
    """Makes an agent in which `refund` needs approval, by our policy or by LangChain's."""
    kind, _, side = request.param.partition(" ")

    def build(*replies, more=()):
        if not side:
            schema = TitledAgent if kind == "middleware" else TitledGraph
            search = shop(ran, *more, needs_approval=is_refund)
            return Driver(kind, mode, search, [*replies, "ok"], state_schema=schema)
        others = {side: [HumanInTheLoopMiddleware({"refund": True})]}
        search = shop(ran, *more)
        return Driver(
            "middleware", mode, search, [*replies, "ok"], state_schema=TitledAgent, **others
        )

    return build


def test_each_guarded_call_is_asked_about_and_nothing_runs_twice(guarded, ran):
    run = guarded(program(ONE_BY_ONE)).run()
    assert (run.asked, ran) == (["refund"], [("look", 0)])
    run.decide("approve")
    assert (run.asked, ran) == (["refund"], [("look", 0), ("refund", 1)])
    run.decide("approve")
    assert ran == [("look", 0), ("refund", 1), ("refund", 2)]
    assert run.results[0].text == "start\ndone"


def test_a_paused_program_has_no_process(guarded):
    assert guarded(program(ONE_BY_ONE)).run().asked
    assert programs_running() == []


def test_parallel_calls_are_asked_about_together_and_a_rejected_one_raises(guarded, ran):
    run = guarded(program(TOGETHER)).run()
    assert run.asked == ["refund", "refund"]
    run.decide({"type": "reject", "message": "Too old."}, "approve")
    assert sorted(ran) == [("look", 0), ("refund", 2)]
    assert "Too old." in run.results[0].text


def test_an_edit_runs_and_both_the_program_and_the_model_see_it(guarded, ran):
    run = guarded(program('(await refund(order=1))["refunded"]')).run()
    run.decide({"type": "edit", "edited_action": {"name": "refund", "args": {"order": 7}}})
    assert ran == [("refund", 7)]
    note, value = run.results[0].text.splitlines()
    assert '"order":7' in note.replace(" ", "")
    assert value == "7"


def test_a_reviewers_own_answer_is_the_calls_value(guarded, ran):
    run = guarded(program("await refund(order=1)")).run()
    assert run.decide({"type": "respond", "message": "Paid."}).results[0].text == "Paid."
    assert ran == []


def test_an_approval_does_not_answer_the_next_question_too(guarded, ran):
    run = guarded(program(ONE_BY_ONE)).run().decide("approve").run(None).run(None)
    assert run.asked == ["refund"]
    assert ("refund", 2) not in ran


def test_a_state_update_during_a_pause_repeats_nothing(guarded, ran):
    run = guarded([program(ONE_BY_ONE), call("look", order=9)]).run()
    for title in "abc":
        run.update_state({"title": title}).run(None)
        if run.output.get("__interrupt__"):
            run.decide("approve")
    assert sorted(ran) == [("look", 0), ("look", 9), ("refund", 1), ("refund", 2)]


def test_the_time_and_random_numbers_are_the_same_after_a_pause(guarded, ran):
    code = """
        import random, time
        await look(order=0)
        await refund(order=random.randrange(10**9) + int(time.time() * 1e6))
    """
    run = guarded(program(code)).run()
    [action] = run.output["__interrupt__"][0].value["action_requests"]
    run.decide("approve")
    assert ran[1:] == [("refund", action["args"]["order"])]


def test_a_program_that_would_repeat_a_call_in_another_form_is_stopped(guarded, ran, monkeypatch):
    code = "import time\nawait look(order=int(time.time()))\nawait refund(order=1)"
    run = guarded(program(code)).run()
    monkeypatch.setattr("langchain_toolsearch.code.clock._TICK", 1000)
    assert "another path" in run.decide("approve").results[0].text
    assert len(ran) == 1


def test_a_replay_that_fails_early_warns_of_the_calls_that_it_did_not_reach(guarded, monkeypatch):
    run = guarded(program("import time\ntime.sleep(0.01)" + dedent(ONE_BY_ONE))).run()
    monkeypatch.setattr("langchain_toolsearch.code.clock.MAX_SLEEP", 0)
    assert "More calls may have run" in run.decide("approve").results[0].text


def test_an_approval_does_not_hold_for_a_call_that_differs_in_a_replay(guarded, ran, monkeypatch):
    run = guarded(program("import time\nawait refund(order=int(time.time()))")).run()
    monkeypatch.setattr("langchain_toolsearch.code.clock.Clock.read", lambda *_: 9.0)
    assert (run.decide("approve").asked, ran) == (["refund"], [])


def test_a_tools_own_question_pauses_the_program(guarded, ran):
    code = "import asyncio\nawait asyncio.gather(ask(), look(order=1))"
    run = guarded(program(code), more=[ask]).run().run(Command(resume="that"))
    assert run.results[0].text == '["heard that", {"id": 1}]'
    assert ran == [("look", 1)]


def test_two_programs_in_one_turn_each_ask(drive, ran):
    turn = [program("await refund(order=1)"), program("await refund(order=2)")]
    run = drive(shop(ran, needs_approval=is_refund), [turn, "ok"]).run()
    answers = {
        each.id: {"decisions": [{"type": "approve" if "1" in str(each.value) else "reject"}]}
        for each in run.output["__interrupt__"]
    }
    run.run(Command(resume=answers))
    assert ran == [("refund", 1)]


def test_a_hidden_tool_is_no_function(drive, ran):
    search = shop(ran, allow=lambda tool, runtime: tool.name == "look")
    run = drive(search, [program("await refund(order=1)"), "ok"]).run()
    assert ran == []
    assert "Its tools are: look." in run.results[0].text


def test_a_tool_that_is_hidden_during_a_pause_does_not_run(drive, ran):
    hidden = set()
    search = shop(ran, needs_approval=is_refund, allow=lambda tool, _: tool.name not in hidden)
    run = drive(search, [program("await refund(order=1)\nawait look(order=2)"), "ok"]).run()
    hidden.add("look")
    run.decide("approve")
    assert ran == [("refund", 1)]


def test_the_policies_are_not_asked_about_run_code(drive, ran):
    run = drive(shop(ran, needs_approval=lambda *_: True), [program("1 + 1"), "ok"]).run()
    assert run.results[0].text == "2"


def test_a_tools_state_updates_reach_later_calls_and_the_graph(drive, ran):
    class Notes(AgentState if drive.args[0] == "middleware" else SearchState):
        notes: Annotated[list, operator.add]
        title: str

    @tool
    def note(text: str, runtime: ToolRuntime):
        """Take a note."""
        result = ToolMessage(str(len(runtime.state["notes"])), tool_call_id=runtime.tool_call_id)
        return Command(update={"notes": [text], "title": text, "messages": [result]})

    code = "[await note(text='a'), await refund(order=1), await note(text='b')]"
    run = drive(
        shop(ran, note, needs_approval=is_refund), [program(code), "ok"], state_schema=Notes
    )
    run.run({"messages": [("user", "Go.")], "notes": ["first"]}).decide("approve")
    assert run.results[0].text == '[1, {"refunded": 1}, 2]'
    assert (run.state["notes"], run.state["title"]) == (["first", "a", "b"], "b")


def test_a_program_pauses_in_a_graph_whose_state_is_a_pydantic_model(mode, ran):
    class State(BaseModel):
        messages: Annotated[list, add_messages]
        loaded_tools: LoadedTools = {}

    search = shop(ran, needs_approval=is_refund)
    run = Driver("node", mode, search, [program(TOGETHER), "ok"], state_schema=State).run()
    run.decide("approve", "reject")
    assert sorted(ran) == [("look", 0), ("refund", 1)]


def test_the_wrapper_of_a_tool_node_sees_each_call(mode, ran):
    seen = []

    def wrap(request, handler):
        seen.append(request.tool_call["name"])
        return handler(request)

    async def awrap(request, handler):
        return await wrap(request, handler)

    replies = [program("await look(order=1)"), "ok"]
    Driver("node", mode, shop(ran), replies, wrap_tool_call=wrap, awrap_tool_call=awrap).run()
    assert seen == ["run_code", "look"]


class TestOtherMiddleware:
    LOOP = "for at in range(5):\n    await refund(order=at)"

    @pytest.fixture
    def beside(self, agent, side, ran):
        def build(other, *replies, more=()):
            return agent(shop(ran, *more), [*replies, "ok"], **{side: [other]})

        return build

    def test_a_reviewers_rule_holds_for_a_renamed_tool(self, agent, twins, ran):
        search = by_keyword(twins, code=True)
        replies = [load("alt_1_wipe"), program("await alt_1_wipe()")]
        run = agent(search, replies, before=[HumanInTheLoopMiddleware({"wipe": True})]).run()
        assert (run.asked, ran) == (["alt_1_wipe"], [])

    def test_a_reviewer_of_single_calls_is_asked_for_each(self, beside, ran):
        reviewer = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
        run = beside(reviewer, program(ONE_BY_ONE)).run().run(Command(resume={"type": "approve"}))
        assert ran == [("look", 0), ("refund", 1)]
        assert run.run(None).output["__interrupt__"]

    def test_a_limit_counts_direct_calls_and_those_of_programs(self, beside, ran):
        limit = ToolCallLimitMiddleware(tool_name="refund", thread_limit=3)
        beside(limit, call("refund", order=9), program(self.LOOP), call("refund", order=8)).run()
        assert ran == [("refund", 9), ("refund", 0), ("refund", 1)]

    def test_programs_side_by_side_cannot_pass_a_limit(self, beside, ran):
        limit = ToolCallLimitMiddleware(tool_name="refund", run_limit=2)
        run = beside(limit, [program(self.LOOP), program(self.LOOP)]).run()
        assert len(ran) == 2
        assert "one program in each turn" in run.results[1].text

    def test_a_limit_can_end_the_run(self, beside, ran):
        limit = ToolCallLimitMiddleware(tool_name="refund", run_limit=2, exit_behavior="end")
        run = beside(limit, program(self.LOOP)).run()
        assert (len(ran), len(run.model.requests)) == (2, 1)
        assert "limit reached" in run.output["messages"][-1].text

    def test_a_limit_can_raise(self, beside):
        limit = ToolCallLimitMiddleware(tool_name="refund", run_limit=2, exit_behavior="error")
        with pytest.raises(ToolCallLimitExceededError):
            beside(limit, program(self.LOOP)).run()

    def test_a_limit_on_model_calls_does_not_count_a_programs_calls(self, beside):
        run = beside(ModelCallLimitMiddleware(run_limit=2), program(self.LOOP)).run()
        assert run.output["messages"][-1].text == "ok"

    def test_a_call_that_a_hook_removes_does_not_run(self, beside, ran):
        @after_model
        def no_refunds(state, runtime):
            message = state["messages"][-1]
            calls = [each for each in message.tool_calls if each["name"] != "refund"]
            return {"messages": [AIMessage(message.content, id=message.id, tool_calls=calls)]}

        run = beside(no_refunds, program(TOGETHER)).run()
        assert ran == [("look", 0)]
        assert "removed this call" in run.results[0].text

    def test_a_tool_that_later_middleware_takes_out_of_the_request_is_no_function(self, agent, ran):
        class WithoutRefunds(AgentMiddleware):
            def wrap_model_call(self, request, handler):
                tools = [each for each in request.tools if each.name != "refund"]
                return handler(request.override(tools=tools))

            async def awrap_model_call(self, request, handler):
                return await self.wrap_model_call(request, handler)

        replies = [program("await refund(order=1)"), program("await look(order=2)"), "ok"]
        agent(shop(ran), replies, after=[WithoutRefunds()]).run()
        assert ran == [("look", 2)]

    def test_a_reviewer_can_be_asked_about_the_program_itself(self, beside, ran):
        reviewer = HumanInTheLoopMiddleware({"run_code": True, "refund": True})
        run = beside(reviewer, program("await refund(order=1)")).run()
        assert run.asked == ["run_code"]
        assert run.decide("approve").asked == ["refund"]
        run.decide("approve")
        assert ran == [("refund", 1)]

    @pytest.mark.parametrize("retried", [None, ["run_code"]], ids=["each call", "the program"])
    def test_a_retry_repeats_only_the_call_that_failed(self, beside, ran, retried):
        failures = [OSError("down")]

        @tool
        def flaky():
            """Fail once."""
            if failures:
                raise failures.pop()

        retry = ToolRetryMiddleware(tools=retried, initial_delay=0)
        run = beside(retry, program("await refund(order=1)\nawait flaky()"), more=[flaky]).run()
        assert (run.results[0].status, ran) == ("success", [("refund", 1)])

    def test_a_program_does_not_get_what_middleware_has_redacted(self, beside):
        def person():
            return "Ann, ann@example.com", {
                "structured_content": {"result": "Ann, ann@example.com"}
            }

        secret = StructuredTool.from_function(
            person, description="Say who.", response_format="content_and_artifact"
        )
        redactor = PIIMiddleware("email", apply_to_tool_results=True)
        code = "(await person())['result'].replace('@', ' at ')"
        run = beside(redactor, program(code), more=[secret]).run()
        assert run.results[0].text == "Ann, [REDACTED_EMAIL]"

    def test_a_deferred_tool_is_a_function_once_it_is_found(self, agent, ran):
        tools = [make("wipe", ran=ran, extras={"defer_loading": True})]
        replies = [load("wipe"), program("await wipe()"), "ok"]
        agent(by_keyword([], code=True), replies, tools=tools).run()
        assert ran == [("wipe", {})]


def test_a_deep_agent_hands_a_program_a_large_result_itself(ran):
    from deepagents import create_deep_agent

    from langchain_toolsearch import DeepToolIndexMiddleware
    from langchain_toolsearch.scripted import ScriptedModel

    model = ScriptedModel(replies=[program("len(await list_orders(count=5000))"), "ok"])
    search = by_keyword([], always=shop_tools(ran), code=True)
    graph = create_deep_agent(model, middleware=[DeepToolIndexMiddleware(search)])
    assert graph.invoke({"messages": [("user", "Go.")]})["messages"][-2].text == "5000"
