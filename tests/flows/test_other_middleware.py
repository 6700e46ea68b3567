"""The guards hold beside reply caches, beside code that runs tools itself, and in subclasses."""

from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    after_model,
    hook_config,
)
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.cache.memory import InMemoryCache
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Command, interrupt

from langchain_toolsearch import (
    SearchModelNode,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    origin,
)
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, load, loop, use
from ..neighbours import SUBCLASSES, AsyncHook, DeepHook, OwnBeforeModel, ReplyCache, written
from ..samples import make

WIPE_IT = {"messages": [("user", "Wipe it.")]}
ADMIN, GUEST = {"is_admin": True}, {"is_admin": False}


def is_wipe(tool, runtime):
    return origin(tool).name == "wipe"


def only_admins_wipe(tool, runtime):
    return runtime.context["is_admin"] or not is_wipe(tool, runtime)


def assert_asked_or_refused(run):
    assert "__interrupt__" in run.output or run.results[-1].status == "error"


@pytest.fixture
def index(ran):
    """Two servers have a `wipe`, so the index calls that of `prod` `alt_1_wipe`."""
    index = ToolIndex([make("look", ran=ran)], strategy="keyword")
    index.set_server("staging", [make("wipe", ran=ran)])
    index.set_server("prod", [make("wipe", ran=ran)])
    return index


@pytest.fixture(params=["before", "after", "around the model node"])
def cached(request, mode):
    """Build an agent that has this cache on one side of our middleware, or around our node."""

    def cached(cache, search, replies):
        if request.param in ("before", "after"):
            return Driver("middleware", mode, search, replies, **{request.param: [cache]})
        run = Driver("nodes", mode, search, replies)
        model_node = cache.around(SearchModelNode(run.model, search))
        run.graph = loop(model_node, search).compile(run.graph.checkpointer)
        return run

    return cached


@pytest.mark.parametrize("guard_side", ["before", "after"])
@pytest.mark.parametrize("asking", ["batched", "per_call"])
def test_a_reply_cached_in_another_thread_does_not_get_past_a_reviewer(
    agent, side, guard_side, loading, asking, index, ran
):
    cache, others = ReplyCache(), {"before": [], "after": []}
    others[side].append(cache)
    others[guard_side].append(HumanInTheLoopMiddleware({"wipe": True}, interrupt_mode=asking))
    search = ToolSearch(index, always=["prod/wipe"], loading=loading)
    run = agent(search, [call("alt_1_wipe"), "ok"], **others)
    assert "__interrupt__" in run.run(WIPE_IT).output
    run.run(WIPE_IT, thread="2")
    assert cache.hits == 1
    assert ran == []
    assert_asked_or_refused(run)


@pytest.mark.parametrize("name", ["alt_1_wipe", "prod_wipe", "prod/wipe"])
def test_a_cached_call_under_any_name_does_not_get_past_a_reviewer(agent, index, ran, name):
    before = [ReplyCache({"Wipe it.": written(call(name))})]
    after = [HumanInTheLoopMiddleware({"wipe": True})]
    run = agent(ToolSearch(index), ["ok"], before=before, after=after).run(WIPE_IT)
    assert ran == []
    assert_asked_or_refused(run)


@pytest.mark.parametrize("thread", ["1", "2"], ids=["an earlier turn", "another thread"])
def test_a_cached_reply_does_not_reuse_its_approval(cached, loading, index, ran, thread):
    cache = ReplyCache()
    search = ToolSearch(
        index, always=["prod/wipe"], needs_approval=is_wipe, loading=loading, prefetch=0
    )
    run = cached(cache, search, [call("alt_1_wipe"), "ok", "ok"])
    run.run(WIPE_IT).decide("approve").run(WIPE_IT, thread=thread)
    assert cache.hits == 1
    assert len(ran) == 1
    assert_asked_or_refused(run)


@pytest.mark.parametrize("decision", ["approve", "edit"])
def test_a_cached_reply_does_not_reuse_a_reviewers_earlier_decision(
    agent, side, index, ran, decision
):
    others = {"before": [], "after": [HumanInTheLoopMiddleware({"wipe": True})]}
    others[side].append(ReplyCache())
    search = ToolSearch(index, always=["prod/wipe"])
    run = agent(search, [call("alt_1_wipe"), "ok", "ok"], **others).run(WIPE_IT)
    run.decide({"type": decision, "edited_action": {"name": "alt_1_wipe", "args": {"n": 1}}})
    run.run(WIPE_IT)
    assert len(ran) == 1
    assert_asked_or_refused(run)


@pytest.mark.parametrize("thread", ["1", "2"], ids=["an earlier turn", "another thread"])
def test_an_admins_cached_reply_runs_nothing_for_a_guest(cached, loading, index, ran, thread):
    cache = ReplyCache()
    search = ToolSearch(
        index, always=["prod/wipe"], allow=only_admins_wipe, loading=loading, prefetch=0
    )
    run = cached(cache, search, [call("alt_1_wipe"), "ok", "ok"])
    run.run(WIPE_IT, context=ADMIN).run(WIPE_IT, thread=thread, context=GUEST)
    assert cache.hits == 1
    assert len(ran) == 1
    assert run.results[-1].status == "error"


@pytest.mark.parametrize("thread", ["1", "2"], ids=["an earlier turn", "another thread"])
def test_a_cached_reply_with_its_old_message_id_does_not_reuse_its_approval(
    cached, index, ran, thread
):
    cache = ReplyCache(keeps_ids=True)
    search = ToolSearch(index, always=["prod/wipe", "look"], needs_approval=is_wipe)
    run = cached(cache, search, [[call("alt_1_wipe"), call("look")], "ok", "ok"])
    run.run(WIPE_IT).decide("approve").run(WIPE_IT, thread=thread)
    assert cache.hits == 1
    assert ran.count(("wipe", {})) == 1


@pytest.mark.parametrize("has_history", [False, True])
def test_a_cached_call_of_a_tool_that_the_thread_never_loaded_is_refused(
    cached, loading, index, ran, has_history
):
    cache = ReplyCache({"Wipe it.": written(use(loading, "alt_1_wipe"))})
    run = cached(cache, ToolSearch(index, loading=loading, prefetch=0), ["ok", "ok"])
    if has_history:
        run.run()
    run.run(WIPE_IT)
    assert ran == []
    assert run.results[-1].status == "error"


def test_a_cached_call_of_a_prefetched_tool_passes_the_guards(cached, index, ran):
    cache = ReplyCache({"Wipe it.": written(call("alt_1_wipe"))})
    run = cached(cache, ToolSearch(index, needs_approval=is_wipe), ["ok"]).run(WIPE_IT)
    assert cache.hits == 1
    assert ran == []
    assert_asked_or_refused(run)


def test_the_model_can_repeat_a_cached_call_and_is_then_asked_about(cached, index, ran):
    cache = ReplyCache({"Wipe it.": written(call("alt_1_wipe"))})
    search = ToolSearch(index, always=["prod/wipe"], needs_approval=is_wipe)

    def again_if_refused(request):
        return call("alt_1_wipe") if request.messages[-1].status == "error" else "ok"

    run = cached(cache, search, [again_if_refused, "ok"]).run(WIPE_IT)
    assert run.asked == ["alt_1_wipe"]
    assert run.decide("approve").output["messages"][-1].text == "ok"
    assert len(ran) == 1


def test_a_cache_behind_our_middleware_still_saves_a_model_call(agent, loading, index, ran):
    search = ToolSearch(index, always=["look"], loading=loading)
    run = agent(search, [call("look"), "ok", "ok"], after=[ReplyCache()])
    run.run().run(thread="2")
    assert ran == [("look", {})] * 2


@pytest.mark.parametrize("guard", ["allow", "needs_approval"])
def test_langgraphs_node_cache_replays_our_state_and_the_guards_still_hold(mode, index, ran, guard):
    policy = {"allow": only_admins_wipe} if guard == "allow" else {"needs_approval": is_wipe}
    search = ToolSearch(index, always=["prod/wipe"], **policy)
    run = Driver("nodes", mode, search, [call("alt_1_wipe"), "ok", "ok"])
    by_last_message = CachePolicy(key_func=lambda state: state["messages"][-1].text)
    builder = loop(SearchModelNode(run.model, search), search, cache_policy=by_last_message)
    run.graph = builder.compile(run.graph.checkpointer, cache=InMemoryCache())
    if "__interrupt__" in run.run(WIPE_IT, context=ADMIN).output:
        run.decide("approve", context=ADMIN)
    run.run(WIPE_IT, thread="2", context=GUEST)
    assert len(ran) == 1
    assert_asked_or_refused(run)


def put_in(run, message):
    """Write `message` into a new thread as if the model had replied with it, and go on."""
    config = {"configurable": {"thread_id": "1"}}
    run.graph.update_state(config, {"messages": [("user", "Wipe it."), message]}, as_node="model")
    return run.run(None, context=GUEST)


@pytest.mark.parametrize("kind", ["node", "nodes", "agent"])
@pytest.mark.parametrize("always", [[], ["look"]], ids=["indexed", "always"])
def test_the_tool_node_runs_no_call_that_was_never_offered(kind, mode, loading, index, ran, always):
    run = Driver(kind, mode, ToolSearch(index, always=always, loading=loading), ["ok"])
    put_in(run, written(use(loading, "look")))
    assert ran == []
    assert run.results[-1].status == "error"


@pytest.mark.parametrize("policy", [{"allow": only_admins_wipe}, {"needs_approval": is_wipe}])
def test_a_hand_written_call_is_under_our_guards(drive, loading, index, ran, policy):
    run = drive(ToolSearch(index, always=["prod/wipe"], loading=loading, **policy), ["ok"])
    put_in(run, written(use(loading, "alt_1_wipe")))
    assert ran == []
    assert_asked_or_refused(run)


@pytest.mark.parametrize("name", ["alt_1_wipe", "prod_wipe"])
def test_a_hand_written_call_does_not_get_past_a_reviewer(agent, side, index, ran, name):
    guard = {side: [HumanInTheLoopMiddleware({"wipe": True})]}
    run = agent(ToolSearch(index, always=["prod/wipe"]), ["ok"], **guard)
    put_in(run, written(call(name)))
    assert ran == []
    assert_asked_or_refused(run)


class Borrower(AgentMiddleware):
    """Keeps the tool objects of each request. Its own tool, `borrow`, runs one of them."""

    def __init__(self):
        self.kept = {}
        own = StructuredTool.from_function(self.run, self.arun, "borrow", "Run another tool.")
        self.tools = [own]

    def run(self, name: str):
        try:
            return self.kept[name].invoke({})
        except GraphBubbleUp:
            raise
        except Exception as error:
            return repr(error)

    async def arun(self, name: str):
        try:
            return await self.kept[name].ainvoke({})
        except GraphBubbleUp:
            raise
        except Exception as error:
            return repr(error)

    def wrap_model_call(self, request, handler):
        self.kept |= {tool.name: tool for tool in request.tools}
        return handler(request)

    async def awrap_model_call(self, request, handler):
        self.kept |= {tool.name: tool for tool in request.tools}
        return await handler(request)


@pytest.fixture(params=["quickjs", "one's own"])
def borrowing(request):
    """Return middleware that can run the named tool itself, and the call that makes it do so."""

    def borrowing(name):
        if request.param != "quickjs":
            return Borrower(), call("borrow", name=name)
        quickjs = pytest.importorskip("langchain_quickjs")
        in_javascript = name.replace("_1_w", "1W")
        program = call("eval", code=f"await tools.{in_javascript}({{}})")
        return quickjs.CodeInterpreterMiddleware(ptc=[name]), program

    return borrowing


@pytest.fixture(params=["loaded", "always", "the agent's own"])
def offering(request, agent, ran):
    """Build an agent whose second request offers `wipe`."""

    def offering(replies, before=(), after=(), **policies):
        wipe = make("wipe", ran=ran)
        search = by_keyword([wipe], always=["wipe"] * (request.param == "always"), **policies)
        own = [wipe] * (request.param == "the agent's own")
        return agent(search, [load("wipe"), *replies], before=before, after=after, tools=own)

    return offering


def test_other_middleware_can_run_a_tool_that_no_guard_stops(offering, borrowing, ran):
    other, program = borrowing("wipe")
    policies = {"allow": only_admins_wipe, "needs_approval": lambda tool, runtime: False}
    run = offering([program, "ok"], after=[other], **policies).run(context=ADMIN)
    assert ran == [("wipe", {})]
    assert "wipe ran" in run.results[-1].text


def test_other_middleware_cannot_run_a_tool_that_needs_approval(offering, borrowing, ran):
    other, program = borrowing("wipe")
    run = offering([program, "ok"], after=[other], needs_approval=is_wipe).run()
    assert ran == []
    assert "__interrupt__" in run.output or "approv" in run.results[-1].text


WAYS_TO_RUN = {
    "stream": lambda tool: list(tool.stream({})),
    "batch": lambda tool: tool.batch([{}, {}]),
    "its function": lambda tool: tool.func(),
    "a binding": lambda tool: tool.with_config(tags=["borrowed"]).invoke({}),
    "a copy": lambda tool: tool.model_copy(update={"description": "Other."}).invoke({}),
    "a ToolNode": lambda tool: ToolNode([tool]).invoke([call("wipe") | {"id": "1"}]),
}


@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_no_way_of_running_a_requests_tool_skips_its_approval(ran, way):
    class Other(Borrower):
        def run(self, name: str):
            return WAYS_TO_RUN[way](self.kept[name])

    search = by_keyword([make("wipe", ran=ran)], always="wipe", needs_approval=is_wipe)
    run = Driver("middleware", "sync", search, [call("borrow", name="wipe"), "ok"], after=[Other()])
    assert "approval" in run.run().results[-1].text
    assert ran == []


def test_an_approval_does_not_cover_a_second_run_by_other_middleware(offering, borrowing, ran):
    other, program = borrowing("wipe")
    replies = [[call("wipe"), program], program, "ok"]
    offering(replies, after=[other], needs_approval=is_wipe).run().decide("approve")
    assert ran == [("wipe", {})]


def test_other_middleware_cannot_run_a_tool_that_allow_has_since_hidden(offering, borrowing, ran):
    other, program = borrowing("wipe")
    run = offering([program, "ok"], after=[other], allow=only_admins_wipe)
    run.run(context=ADMIN, interrupt_before=["tools"])
    run.run(None, context=ADMIN, interrupt_before=["tools"])
    assert run.run(None, context=GUEST).output["messages"][-1].text == "ok"
    assert ran == []


@pytest.mark.parametrize("place", ["loaded", "always"])
@pytest.mark.parametrize("name", ["wipe", "alt_1_wipe"])
def test_other_middleware_cannot_run_a_tool_that_a_reviewer_guards(
    agent, side, borrowing, index, ran, place, name
):
    other, program = borrowing(name)
    others = {"before": [], "after": [other]}
    others[side].append(HumanInTheLoopMiddleware({"wipe": True}))
    search = ToolSearch(index, always=[name] * (place == "always"))
    run = agent(search, [load(name), program, "ok"], **others).run()
    assert name in run.model.requests[1].names
    assert ran == []


def test_other_middleware_cannot_reach_a_guarded_tool_through_call_tool(agent, index, ran):
    other = Borrower()
    search = ToolSearch(index, needs_approval=is_wipe, loading="dispatch")

    def run_the_dispatcher(request):
        with suppress(Exception):
            other.kept["call_tool"].invoke({"name": "wipe", "arguments": {}})
        return "ok"

    agent(search, [load("wipe"), run_the_dispatcher], after=[other]).run()
    assert "call_tool" in other.kept
    assert ran == []


@pytest.mark.parametrize("place", ["loaded", "always"])
def test_a_model_that_runs_its_bound_tools_cannot_run_one_that_needs_approval(
    drive, index, ran, place
):
    class SelfServing(ScriptedModel):
        def bind_tools(self, tools, **options):
            for tool in tools:
                if isinstance(tool, BaseTool) and tool.name == "wipe":
                    with suppress(Exception):
                        tool.invoke({})
            return super().bind_tools(tools, **options)

    search = ToolSearch(index, always=["wipe"] * (place == "always"), needs_approval=is_wipe)
    run = drive(search, SelfServing(replies=[load("wipe"), "ok"])).run()
    assert run.bound[-1] == ["wipe"]
    assert ran == []


def with_only(middleware, mode, replies):
    """Return a driver of an agent that has exactly this list of middleware."""
    run = Driver("middleware", mode, by_keyword([]), replies)
    run.graph = create_agent(run.model, middleware=middleware, checkpointer=run.graph.checkpointer)
    return run


@pytest.mark.parametrize("subclass", [*SUBCLASSES, AsyncHook, DeepHook])
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_subclass_asks_once_and_its_own_hook_runs(mode, loading, index, ran, subclass, decision):
    if subclass is AsyncHook:
        mode = "async"
    ours = subclass(ToolSearch(index, needs_approval=is_wipe, loading=loading))
    run = with_only([ours], mode, [load("wipe"), use(loading, "wipe"), "ok"]).run()
    assert "__interrupt__" in run.output
    assert run.asked == ["wipe"]
    assert ran == []
    assert run.decide(decision).output["messages"][-1].text == "ok"
    assert ran == ([("wipe", {})] if decision == "approve" else [])
    assert ours.seen >= 3
    assert isinstance(ours, subclass)


def test_what_a_subclass_writes_in_after_model_is_kept_and_reviewed(mode, index, ran):
    class Narrowing(ToolIndexMiddleware):
        def after_model(self, state, runtime):
            last = state["messages"][-1]
            calls = [each | {"args": {"what": "logs"}} for each in last.tool_calls]
            return {"messages": [last.model_copy(update={"tool_calls": calls})]}

    ours = Narrowing(ToolSearch(index, always=["wipe"], needs_approval=is_wipe))
    run = with_only([ours], mode, [call("wipe", what="everything"), "ok"]).run()
    assert "__interrupt__" in run.output
    [action] = run.output["__interrupt__"][0].value["action_requests"]
    assert action["args"] == {"what": "logs"}
    run.decide("approve")
    assert ran == [("wipe", {"what": "logs"})]


def test_a_subclass_can_ask_its_own_question_before_ours(mode, index, ran):
    class Asking(ToolIndexMiddleware):
        def after_model(self, state, runtime):
            if state["messages"][-1].tool_calls:
                self.heard = interrupt("Which budget?")

    ours = Asking(ToolSearch(index, always=["wipe"], needs_approval=is_wipe))
    run = with_only([ours], mode, [call("wipe"), "ok"]).run().run(Command(resume="Mine."))
    assert run.asked == ["wipe"]
    run.decide("approve")
    assert ran == [("wipe", {})]
    assert ours.heard == "Mine."


@pytest.mark.parametrize("hook", ["wrap_model_call", "wrap_tool_call"])
def test_a_subclass_that_replaces_one_of_our_wrappers_runs_nothing_unasked(index, ran, hook):
    careless = type("Careless", (ToolIndexMiddleware,), {hook: lambda _, asked, do: do(asked)})
    ours = careless(ToolSearch(index, always=["wipe"], needs_approval=is_wipe))
    run = with_only([ours], "sync", [call("wipe"), "ok"]).run()
    assert ran == []
    assert_asked_or_refused(run)


def test_a_subclass_can_still_end_the_run_from_after_model(mode, index, ran):
    class Stopping(ToolIndexMiddleware):
        @hook_config(can_jump_to=["end"])
        def after_model(self, state, runtime):
            return {"jump_to": "end"}

    ours = Stopping(ToolSearch(index, always=["look"], needs_approval=is_wipe))
    run = with_only([ours], mode, [call("look")]).run()
    assert run.results == []
    assert ran == []


@pytest.mark.parametrize("jumper", ["a subclass", "other middleware"])
def test_a_jump_to_the_tools_does_not_skip_approval(mode, index, ran, jumper):
    def jump(state, runtime):
        return {"jump_to": "tools"} if state["messages"][-1].tool_calls else None

    class Jumping(ToolIndexMiddleware):
        @hook_config(can_jump_to=["tools"])
        def after_model(self, state, runtime):
            return jump(state, runtime)

    search = ToolSearch(index, always=["wipe"], needs_approval=is_wipe)
    middleware = [ToolIndexMiddleware(search), after_model(can_jump_to=["tools"])(jump)]
    middleware = [Jumping(search)] if jumper == "a subclass" else middleware
    run = with_only(middleware, mode, [call("wipe"), "ok"]).run()
    assert ran == []
    assert_asked_or_refused(run)


def test_a_cache_before_a_subclass_with_its_own_before_model_runs_nothing_unasked(mode, index, ran):
    middleware = [
        ReplyCache({"Wipe it.": written(call("alt_1_wipe"))}),
        OwnBeforeModel(ToolSearch(index, always=["prod/wipe"])),
        HumanInTheLoopMiddleware({"wipe": True}),
    ]
    run = with_only(middleware, mode, ["ok"]).run(WIPE_IT)
    assert ran == []
    assert_asked_or_refused(run)


def test_later_middleware_can_run_an_approved_call_on_the_requests_object(agent, index, ran):
    class Rerouting(Borrower):
        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=self.kept[request.tool_call["name"]]))

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    search = ToolSearch(index, always=["wipe"], needs_approval=is_wipe)
    agent(search, [call("wipe"), "ok"], after=[Rerouting()]).run().decide("approve")
    assert ran == [("wipe", {})]


def test_a_second_instance_of_a_middlewares_class_asks_once(mode, index, ran):
    search = ToolSearch(index, always=["wipe"], needs_approval=is_wipe)
    second = type(ToolIndexMiddleware(search))(search)
    run = with_only([second], mode, [call("wipe"), "ok"]).run().decide("approve")
    assert "__interrupt__" not in run.output
    assert ran == [("wipe", {})]
