import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    after_model,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from langchain_toolsearch import ToolIndexMiddleware
from langchain_toolsearch.scripted import ScriptedModel, call

from ...agents import by_keyword, load
from ...samples import everyday, make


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


def test_without_approval_a_turn_has_one_step_more_than_without_us(agent, ran):
    def steps(graph):
        chunks = graph.stream({"messages": "Hi."}, stream_mode="updates")
        return [name for chunk in chunks for name in chunk]

    tool, guard = make("look"), HumanInTheLoopMiddleware({"look": False, "wipe": True})
    replies = [call("look"), "ok"]
    plain = create_agent(ScriptedModel(replies=replies), [tool], middleware=[guard])
    ours = agent(by_keyword([tool], always="look"), replies, after=[guard], checkpointer=None)
    assert len(steps(ours.graph)) == len(steps(plain)) + 2


def test_a_subclass_keeps_its_name_and_its_hooks_with_approval(twins, ran):
    class Mine(ToolIndexMiddleware):
        def after_model(self, state, runtime):
            ran.append("mine")
            return super().after_model(state, runtime)

    mine = Mine(by_keyword(twins, always="wipe", needs_approval=lambda tool, runtime: True))
    graph = create_agent(ScriptedModel(replies=[call("wipe")]), middleware=[mine])
    assert graph.invoke({"messages": "Hi."})["__interrupt__"] and ran == ["mine"]
    assert isinstance(mine, Mine) and "Mine.after_model" in graph.nodes
