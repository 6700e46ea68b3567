"""Under protocol 2026-07-28, which only `mcp` 2 speaks."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.mcp import sdk
from langchain_toolsearch.scripted import call

from ...agents import Driver, load
from ...servers import Callbacks, on_sdk_2

pytestmark = on_sdk_2


def as_bob(team):
    return {"hr": {**team.connection, "headers": {"Authorization": "Bearer token-bob-1"}}}


@pytest.fixture
def index(team):
    index = ToolIndex(strategy="keyword")
    with MCPServers(as_bob(team), index=index):
        yield index


def row(number):
    return {"responses": {"seat": {"action": "accept", "content": {"row": number}}}}


def effects(team):
    return [what for _, what in team.control()["ran"]]


def test_an_elicitation_pauses_the_run_and_no_round_is_sent_twice(drive, index, team):
    run = drive(ToolSearch(index), [load("book"), call("book", rounds=2), "ok"]).run()
    schema = {"type": "object", "properties": {"row": {"type": "integer"}}, "required": ["row"]}
    request = {"key": "seat", "message": "Which row, bob?", "mode": "form"}
    assert [each.value for each in run.output["__interrupt__"]] == [
        {
            "type": "mcp_elicitation",
            "tool_name": "book",
            "requests": [request | {"requested_schema": schema}],
        }
    ]
    run.run(Command(resume=row(7)))
    # The first answer is not taken for the second.
    [second] = run.run(None).output["__interrupt__"]
    run.run(Command(resume={second.id: {"responses": {"seat": {"action": "decline"}}}}))
    assert effects(team) == ["reserved", "booked [7, 'decline']"]
    assert run.output["messages"][-1].text == "ok"


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("bad", [row("seven"), {"responses": {}}, "yes"], ids=repr)
def test_after_an_approval_a_bad_answer_raises_and_the_elicitation_stays(
    drive, index, team, bad, by_id
):
    search = ToolSearch(index, needs_approval=lambda *_: True)
    run = drive(search, [load("book"), call("book"), "ok"]).run().decide("approve")
    [question] = run.output["__interrupt__"]
    with pytest.raises(ValueError, match="Responses"):
        run.run(Command(resume={question.id: bad} if by_id else bad))
    run.run(Command(resume={question.id: row(7)} if by_id else row(7)))
    assert effects(team) == ["reserved", "booked [7]"]


def test_the_calls_of_one_turn_each_get_their_own_answer(drive, index, team):
    calls = [call("book"), call("search_notes"), call("book")]
    run = drive(ToolSearch(index), [load("book", "search_notes"), calls, "ok"]).run()
    first, second = run.output["__interrupt__"]
    run.run(Command(resume={second.id: row(2)})).run(Command(resume={first.id: row(1)}))
    assert sorted(effects(team)) == ["booked [1]", "booked [2]", "notes", "reserved", "reserved"]


def test_calls_that_share_a_task_under_a_plain_tool_node_are_asked_in_turn(index, team):
    builder = StateGraph(MessagesState).add_node(ToolNode(list(index))).add_edge(START, "tools")
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    calls = [{**call("book"), "id": id_} for id_ in "ab"]
    graph.invoke({"messages": [{"role": "ai", "content": "", "tool_calls": calls}]}, config)
    assert "__interrupt__" in graph.invoke(Command(resume=row(1)), config)
    results = graph.invoke(Command(resume=row(2)), config)["messages"][1:]
    assert sorted(each.text for each in results) == ["booked [1] for bob", "booked [2] for bob"]
    assert effects(team).count("reserved") == 2


@pytest.mark.parametrize("kind", ["agent", "middleware"])
def test_each_user_is_asked_in_their_own_run_and_can_answer_after_a_restart(kind, team, tmp_path):
    def turn(user, start, replies):
        index = ToolIndex(strategy="keyword")
        options = {
            "user": lambda runtime: runtime.context["user"],
            "credentials": lambda user, _: {"Authorization": f"Bearer token-{user}-1"},
        }
        with (
            MCPServers({"hr": team.connection}, index=index, **options),
            SqliteSaver.from_conn_string(str(tmp_path / "threads")) as saver,
        ):
            run = Driver(kind, "sync", ToolSearch(index), replies, checkpointer=saver)
            return run.run(start, thread=user, context={"user": user})

    for user in ("alice", "bob"):
        [question] = turn(user, ..., [load("book"), call("book")]).output["__interrupt__"]
        assert question.value["requests"][0]["message"] == f"Which row, {user}?"
    assert turn("bob", Command(resume=row(2)), ["ok"]).results[-1].text == "booked [2] for bob"
    assert effects(team) == ["reserved", "reserved", "booked [2]"]


def test_it_pauses_through_a_parent_graph(drive, index, team):
    run = drive(ToolSearch(index), [load("book"), call("book", rounds=2), "ok"], checkpointer=None)
    parent = StateGraph(MessagesState).add_node("agent", run.graph).add_edge(START, "agent")
    run.graph = parent.compile(InMemorySaver())
    run.run().run(Command(resume=row(1))).run(None).run(Command(resume=row(2)))
    assert effects(team) == ["reserved", "booked [1, 2]"]


def test_a_run_that_cannot_pause_uses_the_callback_or_tells_the_model(drive, team, index):
    async def answer(mcp_context, question, context):
        return sdk.types.ElicitResult(
            action="accept", content={"row": context.runtime.context["row"]}
        )

    replies = [load("book"), call("book"), "ok"]
    said = drive(ToolSearch(index), replies, checkpointer=None).run().results[-1]
    assert said.status == "error" and "checkpointer" in said.text
    other = ToolIndex(strategy="keyword")
    with MCPServers(as_bob(team), index=other, callbacks=Callbacks(on_elicitation=answer)):
        run = drive(ToolSearch(other), replies, checkpointer=None).run(context={"row": 3})
    assert run.results[-1].text == "booked [3] for bob"
