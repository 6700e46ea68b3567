"""A call that has finished is not run again for the sake of another in its turn."""

import time

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, RetryPolicy, Send, interrupt

from langchain_toolsearch import SearchState, ToolSearchNode
from langchain_toolsearch.scripted import call

from ...agents import Driver, by_keyword, load, sub_agent, use
from ...samples import make
from ...servers import eventually

RETRY = RetryPolicy(initial_interval=0, jitter=False, max_attempts=2)


def failing(times):
    attempts = []

    @tool
    def flaky() -> str:
        """Work in the end."""
        attempts.append(1)
        if len(attempts) <= times:
            raise ConnectionError("not yet")
        return "worked"

    return flaky


@pytest.fixture(params=[False, True], ids=["unasked", "approved"])
def turn(request, ran):
    """Runs up to the tools of a turn that calls `pay` and the given ones."""

    def turn(drive, *others, loading="bind", **options):
        tools = [make("pay", ran=ran), *others]
        policy = (lambda tool, _: tool.name == "pay") if request.param else None
        search = by_keyword(tools, needs_approval=policy, loading=loading)
        names = [each.name for each in tools]
        run = drive(search, [load(*names), [use(loading, name) for name in names], "ok"], **options)
        run.search = search
        run.start = lambda **more: (
            run.run(**more).decide("approve", **more) if request.param else run.run(**more)
        )
        return run

    return turn


def node(mode):
    return lambda *arguments, **options: Driver("node", mode, *arguments, **options)


def texts(run):
    return [each.text for each in run.results[1:]]


def test_beside_a_sub_agent_that_pauses(drive, turn, loading, ran):
    run = turn(drive, sub_agent("helper", ran), loading=loading).start()
    assert [each.value for each in run.output["__interrupt__"]] == ["helper"]
    run.run(Command(resume="yes"))
    assert sorted(ran) == [("helper prepared", {}), ("pay", {})]
    assert texts(run) == ["pay ran", "helper heard yes"]


def test_two_sub_agents_each_get_their_own_answer(drive, turn, ran):
    run = turn(drive, sub_agent("one", ran), sub_agent("two", ran)).start()
    ids = {each.value: each.id for each in run.output["__interrupt__"]}
    run.run(Command(resume={ids["two"]: "second"})).run(Command(resume={ids["one"]: "first"}))
    assert texts(run) == ["pay ran", "one heard first", "two heard second"] and len(ran) == 3


def test_beside_a_tool_that_raises_and_is_run_again(drive, turn, ran):
    paid = []

    @tool
    def flaky() -> str:
        """Fail once, after the payment."""
        if not paid:
            paid.append(eventually(lambda: ran))
            time.sleep(0.2)
            raise ConnectionError
        return "worked"

    run = turn(drive, flaky)
    with pytest.raises(ConnectionError):
        run.start()
    assert texts(run.run(None)) == ["pay ran", "worked"] and ran == [("pay", {})]


def test_under_the_nodes_retry_policy(mode, turn, ran):
    run = turn(node(mode), failing(1), retry=RETRY).start()
    assert texts(run) == ["pay ran", "worked"] and ran == [("pay", {})]


def test_under_a_retry_policy_with_no_checkpointer(mode, ran):
    search = by_keyword([make("pay", ran=ran), failing(1)], always=["pay", "flaky"])
    replies = [[call("pay"), call("flaky")], "ok"]
    Driver("node", mode, search, replies, retry=RETRY, checkpointer=None).run()
    assert ran == [("pay", {})]


def test_a_call_that_finished_on_a_retry_outlasts_a_pause(mode, turn, ran):
    run = turn(node(mode), failing(1), sub_agent("helper", ran), retry=RETRY).start()
    run.search.index.add([failing(99)])
    assert texts(run.run(Command(resume="yes"))) == ["pay ran", "worked", "helper heard yes"]
    assert len(ran) == 2


def test_the_model_hears_of_a_payment_whose_tool_has_gone_since(drive, turn, ran):
    run = turn(drive, sub_agent("helper", ran)).start()
    run.search.index.remove("pay")
    assert texts(run.run(Command(resume="yes")))[0] == "pay ran"


def test_as_a_subgraph(drive, turn, ran):
    run = turn(drive, sub_agent("helper", ran), checkpointer=None)
    parent = StateGraph(MessagesState).add_node("inner", run.graph).add_edge(START, "inner")
    run.graph = parent.compile(checkpointer=InMemorySaver())
    run.start()
    for _ in range(2):
        assert [each.value for each in run.output["__interrupt__"]] == ["helper"]
        run.run(None)
    assert texts(run.run(Command(resume="yes"))) == ["pay ran", "helper heard yes"]
    assert len(ran) == 2


def test_with_one_worker(mode, turn, ran):
    run = turn(node(mode), make("look")).start(config={"max_concurrency": 1})
    assert texts(run) == ["pay ran", "look ran"]


def test_a_search_beside_a_pause_still_loads(drive, ran):
    search = by_keyword([sub_agent("helper", ran), make("look")], always="helper")
    run = drive(search, [[load("look"), call("helper")], call("look"), "ok"]).run()
    assert run.run(Command(resume="yes")).results[-1].text == "look ran"


def test_a_tool_runs_as_the_node_whether_alone_or_not(mode):
    @tool
    def where() -> str:
        """Say where this runs."""
        config = get_config()
        place = [each.split(":")[0] for each in config["configurable"]["checkpoint_ns"].split("|")]
        return (
            f"{place} {config['metadata']['langgraph_node']} {'langsmith:hidden' in config['tags']}"
        )

    replies = [call("where"), [call("where"), call("where")], "ok"]
    run = Driver("node", mode, by_keyword([where], always="where"), replies)
    assert {name for chunk in run.stream("updates") for name in chunk} == {"model", "tools"}
    results = [each.text for each in run.state["messages"] if each.type == "tool"]
    assert results == ["['tools'] tools False"] * 3


@pytest.mark.parametrize("stream_mode", ["updates", "messages"])
def test_a_stream_shows_each_result_once(drive, stream_mode):
    search = by_keyword([make("a"), make("b")], always=["a", "b"])
    chunks = drive(search, [[call("a"), call("b")], "ok"]).stream(stream_mode)
    assert [str(chunks).count(text) for text in ("a ran", "b ran")] == [1, 1]


def test_commands_outlast_a_pause_and_reach_the_parent_together(mode):
    @tool
    def hand_over(to: str, runtime: ToolRuntime) -> Command:
        """Hand over to a colleague."""
        return Command(graph=Command.PARENT, goto=[Send("colleague", {"to": to})])

    @tool
    def ask() -> str:
        """Ask."""
        return interrupt("?")

    search = by_keyword([hand_over, ask], always=["hand_over", "ask"])
    replies = [[call("hand_over", to="a"), call("hand_over", to="b"), call("ask")]]
    run, reached = Driver("node", mode, search, replies, checkpointer=None), []
    parent = StateGraph(MessagesState).add_node("inner", run.graph).add_edge(START, "inner")
    parent.add_node("colleague", lambda state: reached.append(state["to"]))
    run.graph = parent.compile(checkpointer=InMemorySaver())
    run.run().run(Command(resume="!"))
    assert sorted(reached) == ["a", "b"]


def test_a_sub_agents_command_reaches_the_graph(mode):
    @tool
    def delegate(runtime: ToolRuntime) -> str:
        """Delegate."""
        update = {"messages": [ToolMessage("from below", tool_call_id=runtime.tool_call_id)]}
        graph = StateGraph(MessagesState).add_edge(START, "up")
        graph.add_node("up", lambda _: Command(graph=Command.PARENT, update=update))
        return graph.compile().invoke({"messages": []})

    search = by_keyword([delegate, make("look")], always=["delegate", "look"])
    run = Driver("node", mode, search, [[call("delegate"), call("look")], "ok"]).run()
    assert "from below" in [each.text for each in run.results]


def test_a_langgraph_that_schedules_otherwise_runs_nothing(ran):
    tools = ToolSearchNode(by_keyword([make("pay", ran=ran)], always="pay"))

    def later_langgraph(state, config):
        changed = config["configurable"] | {"__pregel_call": print}
        return tools.invoke(state, config | {"configurable": changed})

    graph = StateGraph(SearchState).add_node(later_langgraph).add_edge(START, "later_langgraph")
    calls = [call("pay") | {"id": each} for each in "12"]
    with pytest.raises(RuntimeError, match="this version of LangGraph"):
        graph.compile().invoke({"messages": [{"role": "ai", "content": "", "tool_calls": calls}]})
    assert ran == []


def test_the_tasks_that_a_tool_starts_each_run_beside_another_call(mode):
    @task
    def doubled(number):
        return 2 * number

    def both():
        return [doubled(1).result(), doubled(2).result()]

    async def aboth():
        return [await doubled(1), await doubled(2)]

    tool = StructuredTool.from_function(both, aboth, description="Start two tasks.")
    turn = [call("both"), call("both")]
    run = Driver("agent", mode, by_keyword([], always=[tool]), [turn, "ok"]).run()
    assert [each.text for each in run.results] == ["[2, 4]"] * 2
