from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_toolsearch.search.calls import Call
from langchain_toolsearch.search.history import sendable, unwrapped
from langchain_toolsearch.tools.valid_names import is_valid


@st.composite
def histories(draw):
    """Turns whose results may be missing, out of order or behind a user's message."""
    messages = [HumanMessage("Hi.")]
    for turn in range(draw(st.integers(1, 3))):
        names = draw(st.lists(st.sampled_from(["look", "functions.look", "天气"]), max_size=3))
        # The ids repeat from turn to turn, as some models' do.
        calls = [Call(str(at), name, {}, draw(st.booleans())) for at, name in enumerate(names)]
        results = [
            ToolMessage(f"result {turn} {call.id}", tool_call_id=call.id, name=call.name)
            for call in calls
            if draw(st.booleans())
        ]
        messages += [unwrapped(AIMessage("Well."), calls)]
        messages += draw(st.permutations([*results, HumanMessage(f"user {turn}")]))
    return messages


@given(histories())
def test_each_call_is_followed_by_one_result_of_its_name(history):
    sent = sendable(history)
    for at, message in enumerate(sent):
        calls = getattr(message, "tool_calls", [])
        results = sent[at + 1 : at + 1 + len(calls)]
        assert {(r.tool_call_id, r.name) for r in results} == {(c["id"], c["name"]) for c in calls}
        assert all(is_valid(call["name"]) for call in calls)


@given(histories())
def test_no_message_is_lost_and_the_stored_ones_do_not_change(history):
    before = [message.model_copy(deep=True) for message in history]
    texts = [message.text for message in sendable(history) if "moved on" not in message.text]
    assert sorted(texts) == sorted(message.text for message in history)
    assert history == before


def test_the_name_of_one_of_the_agents_own_tools_is_kept():
    made = unwrapped(AIMessage(""), [Call("1", "_own", {}), Call("2", "made.up", {})])
    names = [call["name"] for call in sendable([made], own=["_own"])[0].tool_calls]
    assert names == ["_own", "made_up"]


def test_a_result_that_comes_after_the_thread_has_gone_on_is_not_sent():
    made = unwrapped(AIMessage(""), [Call("1", "look", {})])
    late = ToolMessage("seen", tool_call_id="1")
    sent = sendable([made, HumanMessage("Never mind."), AIMessage("Fine."), late])
    assert [message.type for message in sent] == ["ai", "tool", "human", "ai"]


@given(histories())
def test_a_history_that_was_stored_as_it_was_sent_is_sent_the_same_again(history):
    assert sendable(sendable(history)) == sendable(history)
