import pytest
from langchain_core.messages import RemoveMessage

from langchain_toolsearch import Case, ToolIndex, ToolSearch, evaluate, searches_in
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, find
from ..samples import everyday

HOTEL = "Reserve a hotel room in Rome."


@pytest.fixture(scope="module")
def index():
    return ToolIndex(everyday())


def best(report):
    return report["hits"][0]["name"]


def test_a_thread_keeps_each_prefetch_and_search_in_order(drive, index):
    run = drive(ToolSearch(index), [find("play a song"), "ok", call("send_email"), "ok"])
    run.run({"messages": HOTEL}).run({"messages": "Thanks! Now email it to Ann."})
    assert [(each["query"], best(each), "prefetch" in each) for each in searches_in(run.state)] == [
        (HOTEL, "book_hotel", True),
        ("play a song", "play_music", False),
        ("Now email it to Ann.", "send_email", True),
    ]


def test_a_run_without_a_checkpointer_returns_them(drive, index):
    run = drive(ToolSearch(index), ["ok"], checkpointer=None).run({"messages": HOTEL})
    assert [best(each) for each in searches_in(run.output)] == ["book_hotel"]


def test_a_doubtful_prefetch_is_kept_with_what_it_declined(drive, index):
    run = drive(ToolSearch(index), ["ok"]).run(
        {"messages": "Tell me about photosynthesis in ferns."}
    )
    [report] = searches_in(run.state)
    assert (report["doubtful"], report["hits"]) == (True, [])
    assert report["runners_up"]


def test_the_users_words_are_not_stored_a_second_time(drive, index):
    run = drive(ToolSearch(index), ["ok"]).run({"messages": HOTEL})
    run.update_state({"messages": [RemoveMessage(run.state["messages"][0].id)]})
    assert "Rome" not in repr(run.state)


def test_a_hidden_tool_is_in_no_report(drive, index):
    search = ToolSearch(index, allow=lambda tool, _: tool.name != "book_flight")
    run = drive(search, [find("reserve a seat"), "ok"]).run({"messages": HOTEL})
    assert len(searches_in(run.state)) == 2
    assert "book_flight" not in repr(searches_in(run.state))


def test_a_graph_that_calls_the_model_itself_keeps_the_latest_twenty():
    run = Driver("node", "sync", by_keyword(everyday()), ["ok"] * 22)
    for number in range(22):
        run.run({"messages": f"Reserve hotel room {number}"})
    queries = [each["query"] for each in searches_in(run.state)]
    assert queries == [f"Reserve hotel room {number}" for number in range(2, 22)]


def test_a_kept_search_can_be_repeated_as_a_case(index):
    run = Driver("agent", "sync", ToolSearch(index), ["ok"]).run({"messages": HOTEL})
    [report] = searches_in(run.state)
    [miss] = evaluate(index, [Case(report["query"], "scan_barcode")]).misses
    assert miss.found == [hit["name"] for hit in report["hits"]]


def test_a_state_without_messages_is_refused():
    with pytest.raises(ValueError, match="messages_key"):
        searches_in({"chat": []})
