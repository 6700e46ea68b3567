"""`allow` and `needs_approval` for tools that were also passed to `create_agent`."""

import pytest
from langchain_core.tools import BaseTool

from langchain_toolsearch import ToolIndex, ToolSearch, origin
from langchain_toolsearch.scripted import call

from ..agents import load
from ..samples import make


def redefined(index, ran):
    index.set_server("db", [make("wipe", ran=ran)])
    tool = index.get("wipe")
    index.set_server("db", [make("wipe", "Wipe it all.", ran=ran)])
    return tool


def withdrawn(index, ran):
    tool = redefined(index, ran)
    index.set_server("db", [])
    return tool


def copied(index, ran):
    return redefined(index, ran).model_copy()


def as_its_source_gave_it(index, ran):
    tool = make("wipe", ran=ran)
    index.set_server("db", [tool])
    return tool


def second_instance(index, ran):
    class Wipe(BaseTool):
        name: str = "wipe"
        description: str = "Wipe."
        account: str

        def _run(self):
            ran.append((self.account, {}))

    index.add([Wipe(account="other")])
    return Wipe(account="wipe")


@pytest.fixture(params=[redefined, withdrawn, copied, as_its_source_gave_it, second_instance])
def start(request, agent, ran):
    def start(replies, **options):
        index = ToolIndex(strategy="keyword")
        tools = [request.param(index, ran), make("look", ran=ran)]
        return agent(ToolSearch(index, **options), replies, tools=tools)

    return start


def test_allow_holds(start, ran):
    run = start([[call("wipe"), call("look")], "ok"], allow=lambda tool, runtime: False).run()
    assert run.bound[0] == ["look"] and ran == [("look", {})]


def test_needs_approval_holds(start, ran):
    run = start([[call("wipe"), call("look")], "ok"], needs_approval=lambda *_: True).run()
    assert run.asked == ["wipe"] and ran == []
    run.decide("approve")
    assert sorted(ran) == [("look", {}), ("wipe", {})]


def test_a_tool_that_is_hidden_while_its_approval_waits_does_not_run(start, ran):
    policies = {"allow": lambda _, runtime: runtime.context, "needs_approval": lambda *_: True}
    run = start([call("wipe"), "ok"], **policies).run(context={"admin": True})
    assert run.decide("approve", context={}).results[-1].status == "error" and ran == []


def test_a_policy_on_the_server_covers_a_tool_that_does_not_know_its_server(agent, ran):
    index = ToolIndex(strategy="keyword")
    tools = [as_its_source_gave_it(index, ran)]
    search = ToolSearch(
        index,
        allow=lambda tool, _: origin(tool).server == "db",
        needs_approval=lambda tool, _: origin(tool).server == "db",
    )
    run = agent(search, [call("wipe"), "ok"], tools=tools).run()
    index.set_server("db", [make("wipe", schema={"properties": {"all": {}}}, ran=ran)])
    assert run.asked == ["wipe"] and "changed" in run.decide("approve").results[-1].text
    assert ran == []


def test_the_model_sees_the_servers_latest_version_once(agent, ran):
    index = ToolIndex(strategy="keyword")
    run = agent(index, [load("wipe"), "ok"], tools=[redefined(index, ran)]).run()
    assert [tool["description"] for tool in run.model.requests[1].tools[1:]] == ["Wipe it all."]
