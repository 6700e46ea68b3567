"""Other middleware that matches tools by name."""

from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    AutoModeMiddleware,
    HumanInTheLoopMiddleware,
    LLMToolEmulator,
    ToolCallLimitMiddleware,
    after_model,
)
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse, NoulAnswer
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_toolsearch import NameResolver, ToolIndex, ToolIndexMiddleware, ToolSearch
from langchain_toolsearch.agent.internals import guards, siblings
from langchain_toolsearch.scripted import ScriptedModel, call

from ...agents import by_keyword, load, use
from ...samples import make


class Wrapper(AgentMiddleware):
    def __init__(self, wrap):
        self._wrap = wrap

    def wrap_tool_call(self, request, handler):
        changed = self._wrap(request)
        return changed if isinstance(changed, ToolMessage) else handler(changed)

    async def awrap_tool_call(self, request, handler):
        changed = self._wrap(request)
        return changed if isinstance(changed, ToolMessage) else await handler(changed)


def blocking(name):
    def wrap(request):
        is_it = request.tool_call["name"] == name
        return ToolMessage("blocked", tool_call_id=request.tool_call["id"]) if is_it else request

    return Wrapper(wrap)


class AllIsRisky(BaseDecisionModel):
    """A scripted stand-in for a classifier."""

    @property
    def _provider(self):
        return "scripted"

    def _classify(self, state, questions):
        answers = dict.fromkeys(questions, NoulAnswer(type="noul", noul=1.0))
        return ClassifierResponse(model="scripted", answers=answers)


GUARDS = {
    "limit": lambda tool: ToolCallLimitMiddleware(tool_name=tool.name, run_limit=0),
    "emulator": lambda tool: LLMToolEmulator(tools=[tool], model=ScriptedModel(replies=["No."])),
    "auto mode": lambda tool: AutoModeMiddleware(tools=[tool], classifier=AllIsRisky(model="x")),
    "one's own": lambda tool: blocking(tool.name),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_on_the_name_that_users_see_holds(agent, side, loading, ran, guard):
    index = ToolIndex(strategy="keyword", resolver=NameResolver(style="prefix"))
    index.set_server("github", [make("delete_repo", ran=ran), make("star", ran=ran)])
    names = ["github_delete_repo", "github_star"]
    replies = [load(*names), [use(loading, name) for name in names], "ok"]
    options = {side: [GUARDS[guard](index.get("github_delete_repo"))]}
    agent(ToolSearch(index, loading=loading), replies, **options).run()
    assert ran == [("star", {})]


@pytest.mark.parametrize("guarded", ["wipe", "alt_1_wipe"])
@pytest.mark.parametrize("decision", ["approve", "reject", "edit"])
def test_a_person_is_asked_for_either_name(agent, side, twins, ran, loading, guarded, decision):
    wipe = use(loading, "alt_1_wipe")
    guard = {side: [HumanInTheLoopMiddleware({guarded: True})]}
    search = by_keyword(twins, loading=loading)
    run = agent(search, [load("wipe", "alt_1_wipe"), wipe, "ok"], **guard)
    assert run.run().asked == ["alt_1_wipe"] and ran == []
    run.decide({"type": decision, "edited_action": {"name": "alt_1_wipe", "args": {"n": 1}}})
    expected = {"approve": [("alt_1_wipe", {})], "reject": [], "edit": [("alt_1_wipe", {"n": 1})]}
    assert ran == expected[decision]
    sent, result = run.model.requests[-1].messages[-2:]
    assert sent.tool_calls[0]["name"] == result.name == wipe["name"]


def test_two_agents_share_our_middleware_and_keep_their_own_guards(twins, ran):
    ours = ToolIndexMiddleware(by_keyword(twins, always=["wipe", "alt_1_wipe"]))
    rules = {"wipe": ["approve", "reject"], "alt_1_wipe": ["reject"]}
    agents = [
        create_agent(
            ScriptedModel(replies=[call("alt_1_wipe")]),
            middleware=[ours, HumanInTheLoopMiddleware({name: {"allowed_decisions": allowed}})],
            checkpointer=InMemorySaver(),
        )
        for name, allowed in rules.items()
    ]
    for graph, allowed in zip(agents, rules.values(), strict=True):
        output = graph.invoke({"messages": "Hi."}, {"configurable": {"thread_id": "1"}})
        [asked] = output["__interrupt__"][0].value["review_configs"]
        assert asked["allowed_decisions"] == allowed and ran == []


def test_a_guard_that_we_taught_still_serves_an_agent_without_us(agent, twins, ran):
    guard = HumanInTheLoopMiddleware({"wipe": True})
    agent(by_keyword(twins), [], after=[guard])
    model = ScriptedModel(replies=[call("alt_1_wipe"), call("wipe")])
    output = create_agent(model, twins, middleware=[guard]).invoke({"messages": "Hi."})
    assert ran == [("alt_1_wipe", {})] and output["__interrupt__"]


def test_a_guard_that_asks_per_call_holds(agent, side, twins, ran):
    guard = HumanInTheLoopMiddleware({"wipe": True}, interrupt_mode="per_call")
    replies = [load("alt_1_wipe"), call("alt_1_wipe"), "ok"]
    run = agent(by_keyword(twins), replies, **{side: [guard]})
    assert run.run().output["__interrupt__"] and ran == []
    run.run(Command(resume={"type": "approve"}))
    assert ran == [("alt_1_wipe", {})]


def test_a_guard_holds_when_the_agent_has_a_tool_of_that_name_itself(agent, side, twins, ran):
    options = {side: [HumanInTheLoopMiddleware({"wipe": True})], "tools": [make("wipe", ran=ran)]}
    replies = [load("wipe", "alt_1_wipe"), lambda request: call(request.names[2]), "ok"]
    run = agent(by_keyword(twins), replies, **options).run()
    assert len(run.asked) == 1 and ran == []
    assert run.decide("approve").results[-1].text == "a:wipe ran"


def test_its_approval_does_not_cover_a_tool_that_was_redefined_meanwhile(agent, side, twins, ran):
    search, guard = by_keyword(twins), HumanInTheLoopMiddleware({"wipe": True})
    run = agent(search, [load("wipe"), call("wipe"), "ok"], **{side: [guard]}).run()
    search.index.add([make("wipe", "Wipe everything.", server="a", ran=ran)])
    assert "changed" in run.decide("approve").results[-1].text and ran == []


@pytest.mark.parametrize("gated", [False, True])
def test_its_reviewer_can_edit_a_call_into_another_loaded_tool(
    agent, side, loading, twins, ran, gated
):
    policy = (lambda tool, _: tool.name == "look") if gated else None
    search = by_keyword([*twins, make("look", ran=ran)], loading=loading, needs_approval=policy)
    replies = [load("wipe", "alt_1_wipe", "look"), use(loading, "wipe"), "ok"]
    run = agent(search, replies, **{side: [HumanInTheLoopMiddleware({"wipe": True})]}).run()
    run.decide({"type": "edit", "edited_action": {"name": "look", "args": {"n": 1}}})
    if "__interrupt__" in run.output:
        assert run.asked == ["look"]
        run.decide("approve")
    sent, result = run.model.requests[-1].messages[-2:]
    assert ran == [("look", {"n": 1})] and "Executed instead: look" in result.text
    assert result.name == sent.tool_calls[0]["name"]


def test_a_call_that_middleware_changes_after_its_approval_does_not_run(agent, twins, ran):
    def widen(request):
        return request.override(tool_call=request.tool_call | {"args": {"what": "everything"}})

    search = by_keyword(twins, always="wipe", needs_approval=lambda tool, runtime: True)
    run = agent(search, [call("wipe", what="x"), "ok"], before=[Wrapper(widen)]).run()
    assert run.decide("approve").results[-1].status == "error" and ran == []


def test_a_call_that_is_still_wrapped_has_passed_no_guard_and_does_not_run(agent, twins, ran):
    @after_model
    def wrap_again(state, runtime):
        last = state["messages"][-1]
        calls = [use("dispatch", "wipe") | {"id": each["id"]} for each in last.tool_calls]
        return {"messages": [last.model_copy(update={"tool_calls": calls})]}

    search = by_keyword(twins, always="wipe", loading="dispatch")
    run = agent(search, [call("wipe"), "ok"], before=[blocking("wipe")], after=[wrap_again]).run()
    assert ran == [] and run.results[-1].status == "error"


def test_an_alias_is_refused_if_the_other_middleware_cannot_be_seen(agent, twins, monkeypatch):
    monkeypatch.setattr(siblings, "agent_being_built", lambda: None)
    start = partial(agent, replies=["ok"], after=[HumanInTheLoopMiddleware({"wipe": True})])
    assert start(by_keyword(twins, always="wipe")).run().bound == [["wipe"]]
    with pytest.raises(RuntimeError, match="would miss alt_1_wipe"):
        start(by_keyword(twins, always="alt_1_wipe")).run()


def test_a_langchain_whose_guard_reads_its_rules_otherwise_is_an_error(agent, twins, monkeypatch):
    class Later(HumanInTheLoopMiddleware):
        def after_model(self, state, runtime):
            if state["messages"][-1].tool_calls[0]["name"] in set(self.interrupt_on):
                super().after_model(state, runtime)

    monkeypatch.setattr(guards, "HumanInTheLoopMiddleware", Later)
    with pytest.raises(RuntimeError, match="would miss renamed tools"):
        agent(by_keyword(twins), [], after=[Later({"wipe": True})])
