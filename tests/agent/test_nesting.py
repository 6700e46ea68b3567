import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph_supervisor import create_supervisor

from langchain_toolsearch import SearchState, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.search.loaded_state import merge_loaded

from ..agents import BUILDERS, SEEING, Driver, by_keyword, load
from ..samples import make

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


def two_agents(kind, mode, ran):
    """Each has its own `lookup`, room for one tool, and calls it in its second turn unsearched."""

    def agent(name, wanted):
        def tools():
            for each in ("lookup", f"{name}_only"):
                yield make(each, ran=ran.setdefault(name, []))

        replies = [load(wanted), call(wanted), "ok", call(wanted), "ok"]
        search = by_keyword(tools(), max_loaded=1)
        driver = Driver(kind, mode, search, replies, checkpointer=None)
        driver.graph.name = name
        return driver

    return agent("a", "lookup"), agent("b", "b_only")


def assert_each_kept_its_own(a, b, ran):
    assert ran == {"a": [("lookup", {})] * 2, "b": [("b_only", {})] * 2}
    assert a.bound == [[], *[["lookup"]] * 4] and b.bound == [[], *[["b_only"]] * 4]


@pytest.mark.parametrize("kind", BUILDERS | SEEING)
@pytest.mark.parametrize("parent_state", [MessagesState, SearchState])
@pytest.mark.parametrize("before_b", ["a", START], ids=["in turn", "side by side"])
def test_subgraphs_keep_their_own_tools(kind, mode, parent_state, before_b):
    ran = {}
    a, b = two_agents(kind, mode, ran)
    parent = StateGraph(parent_state).add_node("a", a.graph).add_node("b", b.graph)
    a.graph = parent.add_edge(START, "a").add_edge(before_b, "b").compile(InMemorySaver())
    a.run().run()
    assert_each_kept_its_own(a, b, ran)


@pytest.mark.parametrize("kind", BUILDERS | SEEING)
@pytest.mark.parametrize("output_mode", ["last_message", "full_history"])
def test_agents_under_a_supervisor_keep_their_own_tools(kind, mode, output_mode):
    ran = {}
    a, b = two_agents(kind, mode, ran)
    boss = ScriptedModel(replies=[call("transfer_to_a"), call("transfer_to_b"), "ok"] * 2)
    options = {}
    if kind == "node" and output_mode == "last_message":
        # With `tools_for`, no message of ours is left.
        options["state_schema"] = WithSteps
    team = create_supervisor([a.graph, b.graph], model=boss, output_mode=output_mode, **options)
    a.graph = team.compile(InMemorySaver())
    a.run().run()
    assert_each_kept_its_own(a, b, ran)


class WithSteps(SearchState):
    remaining_steps: RemainingSteps


def test_a_name_is_on_the_graph_and_its_replies_and_tells_apart_agents_in_one_node():
    models = {name: ScriptedModel(replies=[load("lookup"), "ok", "ok"]) for name in "ab"}
    agents = [create_search_agent(models[n], by_keyword([make("lookup")]), name=n) for n in "ab"]

    def both(state):
        return agents[1].invoke(agents[0].invoke(state))

    graph = StateGraph(MessagesState).add_node(both).add_edge(START, "both").compile()
    messages = graph.invoke(graph.invoke({"messages": [("user", "Hi.")]}))["messages"]
    assert [agent.name for agent in agents] == ["a", "b"]
    assert [each.name for each in messages if each.type == "ai"] == [*"aabbab"]
    assert [len(request.tools) for request in models["b"].requests] == [1, 2, 2]


def found(agent, name, turn):
    entry = {"name": name, "key": name, "origin": [None, name], "used": turn, "tokens": 1}
    return {"format": 1, "agent": agent, "max_loaded": 2, "max_tokens": None, "tools": [entry]}


side_by_side = st.dictionaries(
    st.sampled_from(["", "a", "b", "c"]), st.sampled_from("xyz"), min_size=1
)


@given(st.lists(side_by_side, min_size=1))
def test_agents_that_share_the_key_end_with_what_each_would_have_alone(steps):
    shared, alone = {}, {}
    for turn, step in enumerate(steps, 1):
        start = shared
        for agent, name in step.items():
            # A subgraph returns all of its state.
            shared = merge_loaded(shared, merge_loaded(start, found(agent, name, turn)))
            alone[agent] = merge_loaded(alone.get(agent), found(agent, name, turn))
    assert shared.pop("parked", {}) | {shared["agent"]: shared} == alone
