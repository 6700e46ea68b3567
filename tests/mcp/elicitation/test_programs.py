"""A server's elicitation during a program's call."""

import json

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_toolsearch import ToolSearch

from ...agents import BUILDERS, Driver, load
from ...programs import program, programs_running
from ...servers import Callbacks, from_a_registry, on_sdk_2
from ..test_programs import indexed, with_all
from .test_attribution import STDIO, with_the_users_name
from .test_interrupts import as_bob, effects, row

GATHER = "import asyncio\nawait asyncio.gather(book(), search_notes(), book())"
IN_A_ROW = "await search_notes()\n[(await book(rounds=n))['result'] for n in (2, 1)]"


@pytest.fixture(scope="module")
def old_server():
    options = {"callbacks": Callbacks(on_elicitation=with_the_users_name), "start_timeout": 300}
    with indexed({"old": from_a_registry(*STDIO)}, **options) as index:
        yield index


@pytest.fixture
def index(team):
    with indexed(as_bob(team)) as index:
        yield index


def test_the_callback_gets_the_run_of_each_parallel_call(drive, old_server):
    code = "import asyncio\nawait asyncio.gather(ask(about='a'), ask(about='b'))"
    run = drive(with_all(old_server), [program(code), "ok"]).run(context={"user": "ann"})
    assert json.loads(run.results[0].text) == [{"result": "ann"}] * 2


@on_sdk_2
def test_each_question_pauses_the_program_and_nothing_is_sent_twice(drive, index, team):
    run = drive(with_all(index), [program(IN_A_ROW), "ok"]).run()
    for number in (1, 2, 3):
        # A resume with no answer must not use the last answer again.
        [question] = run.run(None).output["__interrupt__"]
        assert (question.value["tool_name"], programs_running()) == ("book", [])
        run.run(Command(resume=row(number)))
    assert effects(team) == ["notes", "reserved", "booked [1, 2]", "reserved", "booked [3]"]
    assert json.loads(run.results[0].text) == ["booked [1, 2] for bob", "booked [3] for bob"]


@on_sdk_2
@pytest.mark.parametrize("together", [False, True])
def test_parallel_calls_each_get_their_own_answer(drive, index, team, together):
    run = drive(with_all(index), [program(GATHER), "ok"]).run()
    first, second = run.output["__interrupt__"]
    answers = [{second.id: row(2)}, {first.id: row(1)}]
    for answer in [answers[0] | answers[1]] if together else answers:
        run.run(Command(resume=answer))
    assert sorted(effects(team)) == ["booked [1]", "booked [2]", "notes", "reserved", "reserved"]
    assert run.results[0].status == "success"


@on_sdk_2
def test_after_an_approval_a_bad_answer_raises_and_the_question_stays(drive, index, team):
    search = with_all(index, needs_approval=lambda *_: True)
    run = drive(search, [program("await book()"), "ok"]).run().decide("approve")
    with pytest.raises(ValueError, match="Responses"):
        run.run(Command(resume=row("seven")))
    run.run(Command(resume=row(7)))
    assert effects(team) == ["reserved", "booked [7]"]


@on_sdk_2
@pytest.mark.parametrize("kind", BUILDERS)
def test_a_new_agent_with_new_sessions_resumes_it(kind, team, tmp_path):
    def turn(start, *replies):
        with (
            indexed(as_bob(team)) as index,
            SqliteSaver.from_conn_string(str(tmp_path / "threads")) as saver,
        ):
            search = ToolSearch(index, code=True)
            return Driver(kind, "sync", search, [*replies], checkpointer=saver).run(start)

    turn(..., load("search_notes", "book"), program("await search_notes()\nawait book()"))
    assert "booked [4]" in turn(Command(resume=row(4)), "ok").results[-1].text
    assert effects(team) == ["notes", "reserved", "booked [4]"]


@on_sdk_2
def test_a_run_that_cannot_pause_raises_in_the_program(drive, index):
    run = drive(with_all(index), [program("await book()"), "ok"], checkpointer=None).run()
    assert run.results[0].status == "error"
    assert "checkpointer" in run.results[0].text
