import threading

import pytest
from langchain_core.tools import ToolException

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import call

from ..agents import find, use
from ..deferring import marked, with_these
from ..samples import Stalling, everyday, make

REQUEST = "I need a room in a hotel"


def lessons_of(index, name):
    core_of(index).teacher.wait()
    hit = next(hit for hit in index.search(REQUEST, 30) if hit.tool.name == name)
    return "nearest lesson: 1.00" in index.explain(REQUEST, hit), index.forget()


def test_a_search_and_a_successful_call_teach(drive, loading):
    index = ToolIndex(everyday())
    replies = [find(REQUEST), use(loading, "book_hotel"), use(loading, "book_hotel"), "ok"]
    drive(ToolSearch(index, learn=True, loading=loading), replies).run()
    assert lessons_of(index, "book_hotel") == (True, 1)


def test_a_prefetch_teaches_and_a_later_message_does_not(drive):
    index = ToolIndex(everyday())
    run = drive(ToolSearch(index, learn=True, prefetch=3), [call("book_hotel"), "ok"] * 2)
    run.run({"messages": [("user", REQUEST)]}).run({"messages": [("user", "Play a song.")]})
    assert [each.status for each in run.results] == ["success"] * 2
    assert lessons_of(index, "book_hotel") == (True, 1)


@pytest.mark.parametrize("case", ["off", "failed", "rejected", "named"])
def test_what_teaches_nothing(drive, case):
    def fail():
        raise ToolException("No rooms.")

    tool = make("book_hotel", "Reserve a hotel room.", handle_tool_error=True)
    index = ToolIndex([tool.model_copy(update={"func": fail}) if case == "failed" else tool])
    gate = (lambda tool, runtime: True) if case == "rejected" else None
    search = ToolSearch(index, learn=case != "off", needs_approval=gate)
    query = "book_hotel" if case == "named" else REQUEST
    run = drive(search, [find(query), call("book_hotel"), "ok"]).run()
    if gate:
        run.decide("reject")
    assert len(run.results) == 2 and index.forget() == 0


def test_the_lessons_of_an_agents_deferred_tools_are_counted_and_forgotten(mode):
    index, replies = ToolIndex(), [find(REQUEST), call("book_hotel"), "ok"]
    middleware = ToolIndexMiddleware(ToolSearch(index, learn=True))
    run = with_these(mode, [middleware], replies, tools=marked(everyday())).run()
    assert run.results[-1].text == "book_hotel ran"
    assert index.lessons() == {"book_hotel": 1}
    assert index.forget("book_hotel") == 1


def test_a_run_does_not_wait_for_its_lesson(drive):
    class SlowToLearn(Stalling):
        def _stall(self, text):
            if threading.current_thread().name == "toolsearch-learn":
                super()._stall(text)

    index = ToolIndex(everyday(), embeddings=(model := SlowToLearn("hotel")))
    drive(ToolSearch(index, learn=True), [find(REQUEST), call("book_hotel"), "ok"]).run()
    assert model.stalled.wait(60) and core_of(index).teacher._thread
    model.go_on.set()
    assert index.forget() == 1
