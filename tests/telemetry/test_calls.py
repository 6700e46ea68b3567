import json

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.tools import tool
from langgraph.types import Command

from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, load, sub_agent, use
from ..recording import SWITCH
from ..samples import make

CALLS = "gen_ai.execute_tool.duration"


@tool
def book(city: str) -> str:
    """Book a room."""
    if city == "Atlantis":
        raise LookupError(f"There is no {city}.")
    return f"Booked in {city}."


def test_a_call_has_one_span_and_one_duration(otel, drive, loading):
    replies = [load("book"), use(loading, "book", city="Zanzibar"), "ok"]
    with otel.span("request"):
        run = drive(by_keyword([book], loading=loading), replies).run()
    span = otel.one("execute_tool book")
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "book",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": run.results[-1].tool_call_id,
    }
    assert otel.parent_of(span) == "request"
    assert otel.counts(CALLS, "gen_ai.tool.name") == {"search_tools": 1, "book": 1}
    assert "Zanzibar" not in otel.everything


def test_the_spans_that_parallel_tools_make_are_each_under_their_own_call(otel, drive):
    def working(name):
        @tool(name, description="Work.")
        def work() -> str:
            with otel.span(f"inside {name}"):
                return "done"

        return work

    replies = [load("a", "b"), [call("a"), call("b")], "ok"]
    with otel.span("request"):
        drive(by_keyword([working("a"), working("b")]), replies).run()
    for name in "ab":
        assert otel.parent_of(otel.one(f"inside {name}")) == f"execute_tool {name}"
        assert otel.parent_of(otel.one(f"execute_tool {name}")) == "request"


def test_the_switch_asks_for_the_arguments_and_never_the_result(otel, drive, monkeypatch):
    monkeypatch.setenv(SWITCH, "SPAN_ONLY")
    drive(by_keyword([book]), [load("book"), call("book", city="Oslo"), "ok"]).run()
    arguments = otel.one("execute_tool book").attributes["gen_ai.tool.call.arguments"]
    assert json.loads(arguments) == {"city": "Oslo"}
    assert "Booked" not in otel.everything


def test_an_exception_is_recorded_by_its_type_alone(otel, drive):
    with pytest.raises(LookupError):
        drive(by_keyword([book]), [load("book"), call("book", city="Atlantis")]).run()
    assert otel.errors("execute_tool book") == ["LookupError"]
    assert "Atlantis" not in otel.everything


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([call("paint", color="red")], "not_loaded"),
        ([load("paint"), call("paint", color=["Zanzibar"])], "invalid_arguments"),
    ],
)
def test_a_refused_call_says_why(otel, drive, replies, cause):
    paint = make("paint", schema={"type": "object", "properties": {"color": {"type": "number"}}})
    drive(by_keyword([paint]), [*replies, "ok"]).run()
    assert otel.errors("execute_tool paint") == [cause]
    assert "Zanzibar" not in otel.everything


def test_made_up_names_share_one_span_name_and_one_series(otel, drive):
    drive(by_keyword([book]), [[call(f"Zanzibar_{n}") for n in range(3)], "ok"]).run()
    assert otel.errors("execute_tool _OTHER") == ["unknown_tool"] * 3
    assert [point.count for point in otel.points(CALLS)] == [3]
    assert "Zanzibar" not in otel.everything


@pytest.mark.parametrize(
    ("decision", "outcome"),
    [
        ({"type": "approve"}, (None, None)),
        ({"type": "reject", "message": "Zanzibar"}, ("rejected", None)),
        ({"type": "respond", "message": "Zanzibar"}, (None, "reviewer")),
    ],
)
def test_a_reviewed_call_has_one_span_once_it_is_decided(otel, drive, decision, outcome):
    search = by_keyword([book], needs_approval=lambda tool, runtime: True)
    run = drive(search, [load("book"), call("book", city="Oslo"), "ok"]).run()
    assert otel.spans("execute_tool book") == []
    run.decide(decision)
    attributes = otel.one("execute_tool book").attributes
    assert (attributes.get("error.type"), attributes.get("toolsearch.stopped_by")) == outcome
    assert "Zanzibar" not in otel.everything


def test_an_interrupt_is_no_error_and_a_finished_call_is_not_recorded_again(otel, drive, ran):
    replies = [load("ask", "book"), [call("ask"), call("book", city="Oslo")], "ok"]
    drive(by_keyword([book, sub_agent("ask", ran)]), replies).run().run(Command(resume="yes"))
    paused, resumed = otel.spans("execute_tool ask")
    assert paused.attributes["toolsearch.stopped_by"] == "GraphInterrupt"
    assert paused.status.is_ok
    assert "toolsearch.stopped_by" not in resumed.attributes
    assert len(otel.spans("execute_tool book")) == 1


def test_a_tool_that_only_later_middleware_has_keeps_its_name(otel):
    @wrap_tool_call
    def provide(request, handler):
        return handler(request.override(tool=make("paint")))

    Driver("middleware", "sync", by_keyword([book]), [call("paint"), "ok"], after=[provide]).run()
    assert otel.errors("execute_tool paint") == [None]
    assert otel.counts(CALLS, "gen_ai.tool.name") == {"paint": 1}
