"""A turn on its own, with no graph. `tests/flows/` drives it through each way in."""

import pytest
from langchain_core.messages import AIMessage

from langchain_toolsearch.scripted import call
from langchain_toolsearch.search.thread import ThreadTools
from langchain_toolsearch.search.turn import Turn

from ..agents import by_keyword
from ..samples import make


def turn_of(*calls, is_offered=True, **options):
    search = by_keyword([make("pay"), make("look")], always=["pay", "look"], **options)
    tools = ThreadTools(search, {}, None)
    tools = tools.as_offered() if is_offered else tools
    calls = [each | {"id": "the same"} for each in calls]
    message = AIMessage("", tool_calls=calls, id="reply")
    return Turn(tools, [message], message, tools.unwrap(message.tool_calls))


def decide(turn, at, decision, **more):
    resolved = turn.resolve(turn.calls[at])
    turn.decide(resolved, {"type": decision, **more}, turn.seal(resolved))


def running(turn):
    verdicts = map(turn.admit, turn.pending)
    return [(each.tool.name, each.call.args) for each in verdicts if each.reply is None]


@pytest.mark.parametrize("is_offered", [True, False])
def test_only_a_tool_that_was_recorded_as_offered_runs(is_offered):
    assert running(turn_of(call("pay"), is_offered=is_offered)) == [("pay", {})] * is_offered


def test_a_call_that_needs_approval_runs_only_once_it_is_approved():
    turn = turn_of(call("pay"), call("look"), needs_approval=lambda tool, _: tool.name == "pay")
    assert running(turn) == [("look", {})]
    decide(turn, 0, "approve")
    assert running(turn) == [("pay", {}), ("look", {})]


def test_of_two_identical_calls_one_can_be_approved_and_one_rejected():
    turn = turn_of(call("pay"), call("pay"), needs_approval=lambda *_: True)
    decide(turn, 0, "reject")
    decide(turn, 1, "approve")
    assert running(turn) == [("pay", {})]


def test_an_edit_takes_the_place_of_the_call_and_needs_no_second_approval():
    turn = turn_of(call("pay", sum=5), needs_approval=lambda *_: True)
    decide(turn, 0, "edit", edited_action={"name": "look", "args": {"at": "it"}})
    assert running(turn) == [("look", {"at": "it"})]


def test_an_approval_of_other_arguments_does_not_count():
    asked = turn_of(call("pay", sum=5), needs_approval=lambda *_: True)
    turn = turn_of(call("pay", sum=500), needs_approval=lambda *_: True)
    seal = asked.seal(asked.resolve(asked.calls[0]))
    turn.decide(turn.resolve(turn.calls[0]), {"type": "approve"}, seal)
    assert running(turn) == []


def test_an_unknown_name_is_left_to_other_middleware_only_on_request():
    turn = turn_of(call("theirs"))
    assert turn.admit(turn.calls[0]).reply.status == "error"
    assert turn.admit(turn.calls[0], may_pass_on=True).reply is None
