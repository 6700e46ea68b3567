"""Tools in `create_agent(tools=...)` that have `defer_loading`."""

import asyncio
import gc
import json

import pytest
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ProviderToolSearchMiddleware,
    ToolSearchMiddleware,
)
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolsearch import MCPServers, ToolIndex, ToolIndexMiddleware, ToolSearch, origin
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import ScriptedModel, call

from ...agents import by_keyword, find, load, use
from ...deferring import MARK, marked, with_these
from ...mcp.users import opened
from ...providers.loopback import GROWING, Loopback
from ...samples import EVERYDAY, Watched, everyday, found, make
from ...servers import connections, listed
from .test_deep import DELEGATE, deep

WIPE = [load("select:wipe"), call("wipe"), "ok"]


def deferred(name, description=None, **options):
    return make(name, description, extras=MARK, **options)


def hundred(ran=None):
    return marked([*everyday(ran), *(make(f"report_{n}", ran=ran) for n in range(75))])


class Wipe(BaseTool):
    name: str = "wipe"
    description: str = "Wipe."
    extras: dict = MARK
    account: str

    def _run(self):
        return self.account


class Changing(AgentMiddleware):
    def __init__(self, change):
        self.change = change

    def wrap_model_call(self, request, handler):
        return handler(request.override(tools=self.change(request.tools)))

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(tools=self.change(request.tools)))


@pytest.mark.parametrize("indexed", ["none", "all", "some", "unmarked"])
def test_they_are_searchable_and_not_bound(agent, loading, ran, indexed, caplog):
    tools = hundred(ran)
    held = {"none": [], "all": tools, "some": tools[::2], "unmarked": everyday()}[indexed]
    replies = [find("email", max_results=5), use(loading, "send_email"), "ok"]
    run = agent(by_keyword(held, loading=loading), replies, tools=[*tools, make("clock")]).run()
    assert set(run.bound[0]) - {"call_tool"} == {"clock"}
    assert [hit["name"] for hit in run.results[0].artifact["hits"]] == ["send_email"]
    assert ran == [("send_email", {})]
    assert caplog.text == ""


def test_the_middleware_needs_no_index_and_searches_by_meaning(mode, ran):
    replies = [find("get me a cab"), call("order_taxi"), "ok"]
    run = with_these(mode, [ToolIndexMiddleware()], replies, tools=hundred(ran)).run()
    assert run.bound[0] == []
    assert ran == [("order_taxi", {})]


def test_they_are_ranked_together_with_the_index(agent):
    search = ToolSearch(ToolIndex([make("book_hotel", EVERYDAY["book_hotel"])]))
    tools = [deferred("book_flight", EVERYDAY["book_flight"])]
    run = agent(search, [find("reserve a room"), find("reserve a plane"), "ok"], tools=tools).run()
    assert [r.artifact["hits"][0]["name"] for r in run.results] == ["book_hotel", "book_flight"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", *GROWING])
def test_each_providers_loading_mode_gets_them_without_the_mark(agent, ran, provider):
    with Loopback(provider, [load("send_email"), call("send_email"), "ok"]) as api:
        agent(by_keyword([]), api.model, tools=hundred(ran)).run()
    assert set(api.tools[0]) <= {"search_tools", "call_tool"}
    assert ran == [("send_email", {})]
    assert "defer_loading" not in json.dumps(api.bodies)


def test_prefetch_loads_them_and_the_cap_evicts_them(agent):
    search = by_keyword([], prefetch=1, max_loaded=1)
    run = agent(search, [load("book_hotel"), "ok"], tools=hundred())
    run.run({"messages": [("user", "send an email")]})
    assert run.bound == [["send_email"], ["book_hotel"]]


def test_one_that_was_not_found_does_not_run(agent, loading, ran):
    search = by_keyword([], loading=loading)
    run = agent(search, [use(loading, "wipe"), "ok"], tools=[deferred("wipe", ran=ran)]).run()
    assert "search_tools" in run.results[0].text
    assert ran == []


@pytest.mark.parametrize("always", ["wipe", Wipe(account="own")], ids=["name", "object"])
def test_always_outranks_the_mark(agent, always):
    own = Wipe(account="own") if isinstance(always, str) else always
    run = agent(by_keyword([own], always=[always]), [call("wipe"), "ok"], tools=[own]).run()
    assert run.bound[0] == ["wipe"]
    assert run.results[0].text == "own"


def test_one_gets_its_runtime_and_may_end_the_run(agent):
    @tool(extras=MARK, return_direct=True)
    def wipe(runtime: ToolRuntime[dict]) -> str:
        """Wipe."""
        return runtime.context["user"]

    run = agent(by_keyword([]), WIPE[:2], tools=[wipe]).run(context={"user": "ann"})
    assert run.output["messages"][-1].text == "ann"


def test_the_tools_of_other_middleware_count(agent, ran):
    other = AgentMiddleware()
    other.tools = [deferred("wipe", ran=ran)]
    run = agent(by_keyword([]), WIPE, after=[other]).run()
    assert run.bound == [[], ["wipe"], ["wipe"]]
    assert ran == [("wipe", {})]


def test_allow_hides_them(agent, ran):
    search = by_keyword([], allow=lambda tool, _: tool.name != "wipe")
    run = agent(search, WIPE, tools=[deferred("wipe", ran=ran)]).run()
    assert run.results[0].artifact["hits"] == []
    assert ran == []


@pytest.fixture(params=["ours", "before", "after"])
def guarded(request):
    """The options of a `ToolSearch`, and of its agent, that make `wipe` wait for approval."""
    if request.param == "ours":
        return lambda: ({"needs_approval": lambda tool, _: tool.name == "wipe"}, {})
    return lambda: ({}, {request.param: [HumanInTheLoopMiddleware({"wipe": True})]})


@pytest.mark.parametrize(("decision", "runs"), [("approve", 1), ("reject", 0)])
def test_approval_holds_across_a_restart(agent, loading, guarded, ran, decision, runs):
    saver = InMemorySaver()

    def start(replies, tools):
        ours, theirs = guarded()
        search = by_keyword([], loading=loading, **ours)
        return agent(search, replies, tools=tools, checkpointer=saver, **theirs)

    before = []
    assert start([WIPE[0], use(loading, "wipe")], [deferred("wipe", ran=before)]).run().asked
    start(["ok"], [deferred("wipe", ran=ran), deferred("new")]).decide(decision)
    assert before == []
    assert len(ran) == runs


def test_an_approval_does_not_cover_a_redefined_one(agent, ran):
    def start(replies, description):
        search = by_keyword([], needs_approval=lambda *_: True)
        tools = [deferred("wipe", description, ran=ran)]
        return agent(search, replies, tools=tools, checkpointer=saver)

    saver = InMemorySaver()
    start(WIPE[:2], "Wipe a row.").run()
    assert start(["ok"], "Wipe it all.").decide("approve").results[-1].status == "error"
    assert ran == []


def test_a_rule_on_a_server_covers_the_original_of_its_tool(agent, ran):
    tools, index = [deferred("wipe", ran=ran)], ToolIndex(strategy="keyword")
    index.set_server("db", tools)
    search = ToolSearch(index, needs_approval=lambda tool, _: origin(tool).server == "db")
    assert agent(search, WIPE, tools=tools).run().asked == ["wipe"]


def test_a_restart_keeps_them_loaded_and_embeds_nothing(agent, ran, tmp_path):
    def start(replies, model):
        index = ToolIndex(path=tmp_path, embeddings=model)
        return agent(index, replies, tools=marked(everyday(ran)), checkpointer=saver).run()

    saver, model = InMemorySaver(), Watched()
    start([load("send_email"), "ok"], Watched())
    start([call("send_email"), "ok"], model)
    assert ran == [("send_email", {})]
    assert not any("email" in text for text in model.documents)


@pytest.mark.parametrize("strategy", ["hybrid", "vector", "keyword", "regex"])
@pytest.mark.parametrize("shares", ["index", "middleware"])
def test_another_agent_can_neither_find_nor_run_them(mode, ran, strategy, shares):
    index = ToolIndex([make("look")], strategy=strategy)
    ours = ToolIndexMiddleware(index)
    owner = with_these(mode, [ours], WIPE, tools=[deferred("wipe", ran=ran)])
    theirs = ours if shares == "middleware" else ToolIndexMiddleware(index)
    other = with_these(mode, [theirs], [find("wipe"), find("*"), call("wipe"), "ok"]).run()
    assert not any("wipe" in result.text for result in other.results[:2])
    assert "wipe" not in json.dumps(other.model.requests[-1].tools)
    assert ran == []
    assert "wipe" not in [*found(index, "wipe"), *(each.name for each in index)]
    owner.run()
    assert ran == [("wipe", {})]


def test_another_agent_cannot_run_one_that_its_thread_has_loaded(mode, ran):
    shared = [ToolIndexMiddleware(by_keyword([]))]
    options = {"checkpointer": InMemorySaver()}
    owner = with_these(mode, shared, [WIPE[0], "ok"], tools=[deferred("wipe", ran=ran)], **options)
    owner.run()
    assert with_these(mode, shared, WIPE[1:], **options).run().bound[0] == []
    assert ran == []


@pytest.mark.parametrize(
    "change",
    [
        list,
        lambda tools: [each.model_copy() for each in tools],
        lambda tools: [each for each in tools if each.name == "wipe"],
    ],
    ids=["as they are", "copied", "filtered"],
)
def test_each_agent_runs_its_own_object(mode, change):
    search = by_keyword([Wipe(account="index")], needs_approval=lambda *_: True)
    middleware = [Changing(change), ToolIndexMiddleware(search)]
    runs = [with_these(mode, middleware, WIPE, tools=[Wipe(account=name)]) for name in "ab"]
    runs.append(with_these(mode, middleware, WIPE))
    assert [run.run().decide("approve").results[-1].text for run in runs] == ["a", "b", "index"]
    assert [run.bound[0] for run in runs] == [[], [], []]


def test_agents_that_define_a_name_differently_each_ask_for_approval(mode):
    shared = [ToolIndexMiddleware(by_keyword([], needs_approval=lambda *_: True))]
    tools = [Wipe(account=name, description=f"Wipe {name}.") for name in "ab"]
    runs = [with_these(mode, shared, WIPE, tools=[each]) for each in tools]
    assert [run.run().decide("approve").results[-1].text for run in runs] == ["a", "b"]


def test_one_that_earlier_middleware_removes_is_hidden(agent, ran):
    only_others = Changing(lambda tools: [each for each in tools if each.name != "wipe"])
    tools = [deferred("wipe", ran=ran)]
    run = agent(by_keyword([]), WIPE, tools=tools, before=[only_others]).run()
    assert run.results[0].artifact["hits"] == []
    assert ran == []


def test_one_that_earlier_middleware_unmarks_is_bound(agent, ran):
    unmark = Changing(lambda tools: [each.model_copy(update={"extras": None}) for each in tools])
    run = agent(by_keyword([]), WIPE[1:], tools=[deferred("wipe", ran=ran)], before=[unmark]).run()
    assert run.bound[0] == ["wipe"]
    assert ran == [("wipe", {})]


def test_one_that_is_only_in_a_request_is_reported(agent, caplog):
    adding = Changing(lambda tools: [*tools, deferred("wipe")])
    agent(by_keyword([make("look")]), [find("look"), "ok"], before=[adding]).run()
    assert caplog.text.count("has defer_loading, but is bound") == 1


def test_one_that_hides_another_tool_of_the_index_is_reported(agent, ran, caplog):
    index = ToolIndex(strategy="keyword")
    index.set_server("db", [make("wipe", "Drop a table.")])
    agent(index, WIPE, tools=[deferred("wipe", ran=ran)]).run()
    assert ran == [("wipe", {})]
    assert caplog.text.count("cannot find 'db/wipe'") == 1


def test_an_agent_with_many_unmarked_tools_and_nothing_to_find_is_reported(agent, caplog):
    tools = everyday()
    agent(by_keyword(tools), [find("email"), "ok"], tools=tools).run()
    assert caplog.text.count("has none to search for") == 1


def test_a_servers_tools_follow_that_server(agent, raw):
    server, index = raw("db", ["wipe", "look"]), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index) as servers:
        run = agent(index, [call("look"), *WIPE], tools=marked(servers.tools))
        server.set([listed("wipe", "Wipe it all.")])
        asyncio.run(servers.refresh())
        run.run()
    assert run.bound[0] == []
    assert run.model.requests[-1].tools[-1]["description"] == "Wipe it all."
    assert "search_tools" in run.results[0].text
    assert len(server.calls) == 1


@pytest.mark.parametrize("others", ["middleware", "tool"])
def test_they_are_left_to_a_providers_own_search(others, caplog):
    middleware, tools = [ToolIndexMiddleware(by_keyword([]))], [deferred("wipe")]
    if others == "middleware":
        middleware.append(ProviderToolSearchMiddleware())
    else:
        tools.append({"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"})
    with Loopback("anthropic", ["ok"], checked=False) as api:
        create_agent(api.model, tools, middleware=middleware).invoke({"messages": ["Hi."]})
    assert [t["name"] for t in api.bodies[0]["tools"] if t.get("defer_loading")] == ["wipe"]
    assert caplog.text == ""


def test_a_thread_that_paused_under_langchains_middleware_goes_on(mode, ran):
    def start(search, replies):
        middleware = [search, HumanInTheLoopMiddleware({"wipe": True})]
        tools = [deferred("wipe", ran=ran)]
        return with_these(mode, middleware, replies, tools=tools, checkpointer=saver)

    saver = InMemorySaver()
    start(ToolSearchMiddleware(), [call("tool_search", query="wipe"), call("wipe")]).run()
    run = start(ToolIndexMiddleware(by_keyword([])), [call("wipe"), "ok"]).decide("approve")
    assert ran == [("wipe", {})]
    assert "search_tools" in run.decide("approve").results[-1].text


def test_a_deep_agent_and_its_subagent_each_search_them(mode, ran):
    tools = [deferred("mail", ran=ran), deferred("wipe", ran=ran)]
    replies = [load("select:mail"), DELEGATE, *WIPE, call("mail"), "ok"]
    search = by_keyword([], needs_approval=lambda tool, _: tool.name == "wipe")
    run = deep(mode, search, replies, tools=tools).run().decide("approve")
    assert ran == [("wipe", {}), ("mail", {})]
    bound = [sorted({"mail", "wipe"} & {*request.names}) for request in run.model.requests]
    assert bound == [[], ["mail"], [], ["wipe"], ["wipe"], ["mail"], ["mail"]]


def test_the_index_lets_go_of_the_tools_of_agents_that_are_gone():
    index = ToolIndex(strategy="keyword")
    middleware = [ToolIndexMiddleware(index)]
    for account in "abc":
        agent = create_agent(
            ScriptedModel(replies=WIPE), [Wipe(account=account)], middleware=middleware
        )
        agent.invoke({"messages": ["Wipe."]})
        del agent
        gc.collect()
    assert [each.tool.account for each in core_of(index).catalog.by_slot if each] == ["c"]


def test_the_search_tool_names_their_topics_beside_the_indexs(agent):
    search = by_keyword([make("get_invoice"), make("wipe", server="db")])
    run = agent(search, ["ok"], tools=[deferred("book_hotel")]).run()
    description = run.model.requests[0].tools[0]["description"]
    assert [word for word in ("invoice", "db", "hotel") if word not in description] == []


def test_they_work_beside_servers_that_list_tools_for_each_user(agent, team, ran):
    replies = [load("search_notes", "wipe"), call("search_notes"), call("wipe"), "ok"]
    with opened(connections={"hr": team.connection}) as servers:
        search = ToolSearch(servers.index, needs_approval=lambda tool, _: tool.name == "wipe")
        run = agent(search, replies, tools=[deferred("wipe", ran=ran)])
        run.run(context={"user": "alice"}).decide("approve", context={"user": "bob"})
    assert run.results[1].text == "notes for alice"
    assert ran == [("wipe", {})]


def test_one_that_a_deep_agents_skill_lists_is_still_searched_for(mode, ran, tmp_path):
    (tmp_path / "tidy").mkdir()
    header = "name: tidy\ndescription: Tidy up.\nmetadata:\n  include_tools: wipe"
    (tmp_path / "tidy" / "SKILL.md").write_text(f"---\n{header}\n---\nCall wipe.\n")
    skills = {"backend": FilesystemBackend(tmp_path, virtual_mode=True), "skills": ["/"]}
    replies = [call("read_file", file_path="/tidy/SKILL.md"), *WIPE]
    run = deep(mode, by_keyword([]), replies, tools=[deferred("wipe", ran=ran)], **skills).run()
    assert ["wipe" in each.names for each in run.model.requests] == [False, False, True, True]
    assert ran == [("wipe", {})]
