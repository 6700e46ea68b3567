import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import ValidationError

from langchain_toolsearch import origin
from langchain_toolsearch.scripted import call

from ..agents import by_keyword, load, use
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


@pytest.mark.parametrize("decision", ["approve", "edit"])
@pytest.mark.parametrize(
    "change",
    [{"description": "Wipe everything."}, {"schema": {"properties": {"all": {"default": True}}}}],
)
def test_an_approval_does_not_cover_a_tool_that_was_redefined_meanwhile(
    drive, search, ran, change, decision
):
    run = drive(search, [load("wipe"), call("wipe"), call("wipe"), "ok"]).run()
    search.index.add([make("wipe", server="a", ran=ran, **change)])
    run.decide({"type": decision, "edited_action": {"name": "wipe", "args": {}}})
    assert ran == [] and "changed after you called it" in run.results[-1].text
    assert run.decide("approve").results[-1].text == "a:wipe ran"


def test_an_approval_outlasts_a_listing_that_changes_nothing(paused, search, ran):
    search.index.add([make("wipe", "[a] The tool wipe.", server="a", ran=ran)])
    paused.decide("approve", "reject")
    assert ("wipe", {"what": "x"}) in ran


def swapped(run, **changes):
    message = run.state["messages"][-1]
    return {
        "messages": [message.model_copy(update={"tool_calls": [message.tool_calls[0] | changes]})]
    }


SWAPS = [{"name": "alt_1_wipe"}, {"args": {"what": "everything"}}]


@pytest.mark.parametrize("swap", SWAPS)
def test_a_call_swapped_in_the_resuming_command_does_not_run(drive, search, ran, swap):
    run = drive(search, [load("wipe", "alt_1_wipe"), call("wipe", what="x"), "ok"]).run()
    run.run(Command(update=swapped(run, **swap), resume={"decisions": [{"type": "approve"}]}))
    assert ran == [] and "not the one that was approved" in run.results[-1].text


@pytest.mark.parametrize("swap", SWAPS)
def test_a_call_swapped_by_update_state_is_asked_about_afresh(drive, search, ran, swap):
    run = drive(search, [load("wipe", "alt_1_wipe"), call("wipe", what="x"), "ok"]).run()
    run.update_state(swapped(run, **swap))
    expected = ({"name": "wipe", "args": {"what": "x"}} | swap).values()
    for go_on in (lambda: run.decide("approve"), lambda: run.run(None)):
        [action] = go_on().output["__interrupt__"][0].value["action_requests"]
        assert ran == [] and (action["name"], action["args"]) == tuple(expected)
    run.decide("approve")
    assert ran == [tuple(expected)]


def test_the_answer_to_a_new_request_counts_and_not_the_old_one(drive, search, ran):
    run = drive(search, [load("wipe", "alt_1_wipe"), call("wipe"), "ok"]).run()
    run.update_state(swapped(run, name="alt_1_wipe")).decide("approve").decide("reject")
    assert ran == [] and "rejected" in run.results[-1].text


@pytest.mark.parametrize("target", ["look", "alt_1_wipe"])
def test_an_edit_into_another_loaded_tool_runs(drive, twins, ran, loading, target):
    search = by_keyword(
        [*twins, make("look", ran=ran)],
        loading=loading,
        needs_approval=lambda t, _: "wipe" in t.name,
    )
    run = drive(search, [load("wipe", "alt_1_wipe", "look"), use(loading, "wipe"), "ok"]).run()
    run.decide({"type": "edit", "edited_action": {"name": target, "args": {"n": 1}}})
    sent, result = run.model.requests[-1].messages[-2:]
    assert ran == [(target, {"n": 1})] and result.name == sent.tool_calls[0]["name"]
    assert sent.tool_calls == [use(loading, target, n=1) | {"id": result.tool_call_id}]


def test_an_edit_into_a_tool_that_is_not_loaded_runs_nothing(drive, search, ran):
    run = drive(search, [load("wipe"), call("wipe"), "ok"]).run()
    run.decide({"type": "edit", "edited_action": {"name": "look", "args": {}}})
    assert ran == [] and run.results[-1].status == "error"


def test_the_plan_shows_in_a_stream_of_updates(drive, search):
    chunks = drive(search, [load("wipe"), call("wipe")]).stream("updates")
    assert [chunk["approval_plan"]["asked"] for chunk in chunks if "approval_plan" in chunk] == [
        [0]
    ]


def test_in_a_subgraph_an_approval_does_not_answer_the_next_turn(drive, search, ran):
    run = drive(search, [load("wipe"), call("wipe"), call("wipe"), "ok"], checkpointer=None)
    parent = StateGraph(MessagesState).add_node("inner", run.graph).add_edge(START, "inner")
    run.graph = parent.compile(checkpointer=InMemorySaver())
    assert run.run().decide("approve").run(None).asked == ["wipe"] and len(ran) == 1
