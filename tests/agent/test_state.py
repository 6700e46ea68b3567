"""What a thread stores grows with what changed, and not with each reply."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, SEEING, Driver, by_keyword, load
from ..samples import make

NAMES = [f"tool_{at}" for at in range(10)]


def search():
    return by_keyword([make(name) for name in NAMES])


@pytest.mark.parametrize("kind", BUILDERS | SEEING)
def test_a_turn_that_changes_nothing_writes_only_messages(kind, mode):
    run = Driver(kind, mode, search(), [load(*NAMES), *[call("tool_0"), "ok"] * 2]).run()
    updates = [update for chunk in run.stream("updates") for update in chunk.values() if update]
    assert [set(update) for update in updates] == [{"messages"}] * 3


@pytest.mark.parametrize("kind", BUILDERS | SEEING)
def test_a_nested_agents_messages_carry_only_what_changed(kind, mode):
    def carried(messages):
        notes = (each.response_metadata.get("toolsearch_loaded") for each in messages)
        return {entry["name"] for note in notes if note for entry in note["tools"]}

    replies = [load(*NAMES), "ok", "ok", call("tool_3"), "ok"]
    run = Driver(kind, mode, search(), replies, checkpointer=None)
    parent = StateGraph(MessagesState).add_node("agent", run.graph).add_edge(START, "agent")
    run.graph = parent.compile(InMemorySaver())
    first, second, third = (run.run().output["messages"] for _ in range(3))
    assert carried(first) == set(NAMES)
    assert carried(second[len(first) :]) == set()
    assert carried(third[len(second) :]) == {"tool_3"}
    assert sorted(run.bound[-1]) == NAMES
