import subprocess
import sys
from functools import partial

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_model,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import BaseModel

from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, load
from ..samples import everyday, make


@pytest.fixture
def agent(mode):
    return partial(Driver, "middleware", mode)


@pytest.fixture(params=["before", "after"])
def side(request):
    return request.param


@pytest.fixture
def twins(ran):
    return [
        make("wipe", server="a", ran=ran),
        make("alt_1_wipe", server="b", original="wipe", ran=ran),
    ]


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
@pytest.mark.parametrize("guarded", ["wipe", "alt_1_wipe"])
@pytest.mark.parametrize("decision", ["approve", "reject", "edit"])
def test_a_guard_on_either_name_holds(agent, side, twins, ran, loading, guarded, decision):
    wipe = call("alt_1_wipe") if loading == "bind" else call("call_tool", name="alt_1_wipe")
    guard = {side: [HumanInTheLoopMiddleware({guarded: True})]}
    run = agent(
        by_keyword(twins, loading=loading), [load("wipe", "alt_1_wipe"), wipe, "ok"], **guard
    )
    assert run.run().asked == [guarded] and ran == []
    run.decide({"type": decision, "edited_action": {"name": guarded, "args": {"n": 1}}})
    expected = {"approve": [("alt_1_wipe", {})], "reject": [], "edit": [("alt_1_wipe", {"n": 1})]}
    assert ran == expected[decision]
    sent, result = run.model.requests[-1].messages[-2:]
    assert sent.tool_calls[0]["name"] == result.name == wipe["name"]


def test_a_guard_holds_for_a_tool_that_was_away_when_the_model_called_it(agent, twins, ran):
    search = by_keyword(twins)

    @before_model
    def go_away(state, runtime):
        search.index.remove("alt_1_wipe")

    @after_model
    def come_back(state, runtime):
        search.index.add(twins)

    replies = [load("alt_1_wipe"), call("alt_1_wipe"), "ok"]
    run = agent(
        search, replies, after=[HumanInTheLoopMiddleware({"wipe": True}), go_away, come_back]
    ).run()
    assert ran == [] and run.results[-1].status == "error"


def test_a_guard_that_asks_per_call_holds(agent, side, twins, ran):
    guard = HumanInTheLoopMiddleware({"wipe": True}, interrupt_mode="per_call")
    run = agent(
        by_keyword(twins), [load("alt_1_wipe"), call("alt_1_wipe"), "ok"], **{side: [guard]}
    )
    assert run.run().output["__interrupt__"] and ran == []
    run.run(Command(resume={"type": "approve"}))
    assert ran == [("alt_1_wipe", {})]


def test_a_guard_holds_when_the_agent_has_a_tool_of_that_name_itself(agent, side, twins, ran):
    options = {side: [HumanInTheLoopMiddleware({"wipe": True})], "tools": [make("wipe", ran=ran)]}
    replies = [load("wipe", "alt_1_wipe"), lambda request: call(request.names[2]), "ok"]
    run = agent(by_keyword(twins), replies, **options).run()
    assert len(run.asked) == 1 and ran == []
    assert run.decide("approve").results[-1].text == "a:wipe ran"


def test_other_middleware_that_matches_names_sees_the_tools_own(agent, side, twins, ran):
    limit = ToolCallLimitMiddleware(tool_name="wipe", run_limit=1)
    replies = [load("alt_1_wipe"), call("alt_1_wipe"), call("alt_1_wipe"), "ok"]
    agent(by_keyword(twins), replies, **{side: [limit]}).run()
    assert ran == [("alt_1_wipe", {})]


def test_a_message_that_is_rebuilt_still_reaches_the_right_twin(agent, side, twins, ran):
    @after_model
    def rebuild(state, runtime):
        last = state["messages"][-1]
        return {"messages": [AIMessage("", id=last.id, tool_calls=last.tool_calls)]}

    replies = [load("wipe", "alt_1_wipe"), call("alt_1_wipe"), "ok"]
    agent(by_keyword(twins), replies, **{side: [rebuild]}).run()
    assert ran == [("alt_1_wipe", {})]


def test_jumping_past_the_approval_runs_nothing(agent, twins, ran):
    @after_model(can_jump_to=["tools"])
    def hurry(state, runtime):
        return {"jump_to": "tools"} if state["messages"][-1].tool_calls else None

    search = by_keyword(twins, needs_approval=lambda tool, runtime: True)
    run = agent(search, [load("wipe"), call("wipe"), "ok"], after=[hurry]).run()
    assert ran == [] and "needs approval" in run.results[-1].text


def test_beside_summarisation(agent, side):
    summaries = ScriptedModel(replies=["A summary."] * 5)
    summarise = SummarizationMiddleware(summaries, trigger=("messages", 4), keep=("messages", 2))
    replies = [load("run_sql"), load("book_hotel"), load("read_file"), call("run_sql"), "ok"]
    run = agent(by_keyword(everyday()), replies, **{side: [summarise]}).run()
    assert "run_sql" not in str(run.model.requests[3].messages)
    assert run.results[-1].text == "run_sql ran"


def test_beside_retries(agent, side):
    attempts = []

    @tool
    def flaky() -> str:
        """Work the second time."""
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        return "worked"

    def outage(request):
        raise ConnectionError

    retries = [ToolRetryMiddleware(initial_delay=0), ModelRetryMiddleware(initial_delay=0)]
    run = agent(
        by_keyword([flaky]), [load("flaky"), outage, call("flaky"), "ok"], **{side: retries}
    )
    assert run.run().results[-1].text == "worked" and run.bound[1:3] == [["flaky"]] * 2


def test_beside_structured_output(agent):
    class Answer(BaseModel):
        rows: int

    replies = [load("run_sql"), call("run_sql"), call("Answer", rows=3)]
    run = agent(by_keyword(everyday()), replies, response_format=ToolStrategy(Answer)).run()
    assert run.output["structured_response"] == Answer(rows=3)
    assert run.results[1].text == "run_sql ran"


def test_beside_the_agents_own_tools(agent, ran):
    tools = everyday(ran)
    replies = [[call("own"), call("send_email")], load("run_sql", "send_email"), "ok"]
    run = agent(by_keyword(tools), replies, tools=[make("own", ran=ran), tools[0]]).run()
    assert run.bound[-1] == ["own", "send_email", "run_sql"]
    assert sorted(name for name, _ in ran) == ["own", "send_email"]


def test_policies_cover_an_indexed_tool_that_the_agent_also_has(agent, ran):
    tools = everyday(ran)
    search = by_keyword(tools, allow=lambda tool, runtime: False)
    run = agent(search, [call("send_email"), "ok"], tools=[tools[0]]).run()
    assert run.bound[0] == [] and ran == []


def test_beside_tools_that_other_middleware_supplies(agent, side):
    extra = make("extra")

    class Supplier(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            is_ours = request.tool_call["name"] == "extra"
            return handler(request.override(tool=extra) if is_ours else request)

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    run = agent(by_keyword(everyday()), [call("extra"), "ok"], **{side: [Supplier()]}).run()
    assert run.results[0].text == "extra ran"


def test_an_agent_tool_may_not_take_our_name(agent):
    with pytest.raises(ValueError, match="Rename yours"):
        agent(by_keyword([]), ["ok"], tools=[make("search_tools")]).run()


def test_all_else_works_without_langchain():
    code = (
        "import sys; sys.modules['langchain'] = None\n"
        "from langchain_toolsearch import *\n"
        "print(ToolSearchNode.__name__, MCPServers.__name__)\n"
        "from langchain_toolsearch import ToolIndexMiddleware"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "ToolSearchNode MCPServers\n"
    assert "langchain-toolsearch[langchain]" in done.stderr
