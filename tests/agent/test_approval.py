import pytest
from pydantic import ValidationError

from langchain_toolsearch import origin
from langchain_toolsearch.scripted import call

from ..agents import by_keyword, load
from ..samples import make


@pytest.fixture
def search(ran):
    tools = [
        make("wipe", server="a", ran=ran),
        make("alt_1_wipe", server="b", original="wipe", ran=ran),
        make("look", ran=ran),
    ]

    def needs_approval(tool, runtime):
        return origin(tool).name == "wipe" and runtime.context != {"trusted": True}

    return by_keyword(tools, needs_approval=needs_approval)


@pytest.fixture
def paused(drive, search):
    turn = [call("wipe", what="x"), call("alt_1_wipe", what="y"), call("look")]
    return drive(search, [load("wipe", "alt_1_wipe", "look"), turn, "ok"]).run()


def test_one_request_covers_the_turn_and_nothing_runs_before_it(paused, ran):
    assert paused.asked == ["wipe", "alt_1_wipe"] and ran == []
    request = paused.output["__interrupt__"][0].value
    assert request["action_requests"][1]["args"] == {"what": "y"}
    assert "server b" in request["action_requests"][1]["description"]
    assert request["review_configs"][0] == {
        "action_name": "wipe",
        "allowed_decisions": ["approve", "edit", "reject", "respond"],
    }
    paused.decide("approve", {"type": "reject", "message": "too risky"})
    assert sorted(ran) == [("look", {}), ("wipe", {"what": "x"})]
    assert any("too risky" in each.text and each.status == "error" for each in paused.results)


def test_edit_and_respond(paused, ran):
    edit = {"type": "edit", "edited_action": {"name": "alt_1_wipe", "args": {"what": "z"}}}
    paused.decide({"type": "respond", "message": "done by hand"}, edit)
    assert sorted(ran) == [("alt_1_wipe", {"what": "z"}), ("look", {})]
    assert "done by hand" in [each.text for each in paused.results if each.status == "success"]
    history = paused.model.requests[-1].messages[3].tool_calls
    assert (history[1]["name"], history[1]["args"]) == ("alt_1_wipe", {"what": "z"})


@pytest.mark.parametrize("decisions", [["approve"], ["approve", "yes"], ["approve", "edit"]])
def test_a_malformed_answer_raises_and_can_be_given_again(paused, ran, decisions):
    with pytest.raises(ValidationError, match="decisions"):
        paused.decide(*decisions)
    assert ran == []
    paused.decide("reject", "approve")
    assert sorted(name for name, _ in ran) == ["alt_1_wipe", "look"]


def test_a_rejection_holds_when_the_resuming_user_would_need_no_approval(paused, ran):
    paused.decide("reject", "reject", context={"trusted": True})
    assert ran == [("look", {})]


def test_decisions_keep_their_calls_when_a_tool_vanishes_meanwhile(paused, search, ran):
    search.index.remove(["wipe"])
    paused.decide("approve", "reject")
    assert ran == [("look", {})]
    assert any("no longer available" in each.text for each in paused.results)


def test_a_call_that_came_to_need_approval_meanwhile_does_not_run(paused, search, ran):
    search.needs_approval = lambda tool, runtime: True
    paused.decide("reject", "reject")
    assert ran == [] and any("needs approval" in each.text for each in paused.results)


def test_each_turn_is_asked_about_afresh(drive, search, ran):
    same_id = {**call("wipe"), "id": "call_1"}
    run = drive(search, [load("wipe"), same_id, same_id, "ok"]).run().decide("approve")
    assert run.asked == ["wipe"] and len(ran) == 1
    run.decide("reject")
    assert len(ran) == 1


def test_calls_that_share_an_id_do_not_share_a_decision(drive, search, ran):
    turn = [{**call(name), "id": "same"} for name in ("wipe", "alt_1_wipe")]
    drive(search, [load("wipe", "alt_1_wipe"), turn, "ok"]).run().decide("reject", "approve")
    assert ran == [("alt_1_wipe", {})]
