"""A program's calls reach the servers of the user whose run it is."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import tool

from ...agents import BUILDERS, load
from ...programs import program
from ...servers import connections
from . import Chat, opened

pytestmark = pytest.mark.parametrize("kind", BUILDERS)

BOTH = load("select_database", "drop_table")


def test_two_users_programs_run_at_once_each_on_its_own_session(db, kind, mode):
    def work(user):
        code = f'await select_database(name="{user}s", seconds=0.2)\nawait drop_table()'
        return Chat(servers, user, kind, mode, code=True).turn(BOTH, program(code)).said

    with opened(connections=connections(db)) as servers, ThreadPoolExecutor() as threads:
        said = list(threads.map(work, ["ann", "bob"]))
    assert said == ["drop_table on anns for ann", "drop_table on bobs for bob"]


@pytest.mark.parametrize("resumer", ["ann", "bob"])
def test_only_its_own_user_can_resume_a_programs_later_calls(db, kind, mode, resumer):
    @tool
    def confirm():
        """Wait for a reviewer."""

    code = """
        await confirm()
        for attempt in range(2):
            try:
                await drop_table()
            except RuntimeError as error:
                print(error)
    """
    options = {"always": [confirm], "needs_approval": lambda tool, _: tool.name == "confirm"}
    with opened(connections=connections(db)) as servers:
        chat = Chat(servers, "ann", kind, mode, code=True, **options).turn(BOTH, program(code))
        chat.decide("approve", thread=chat.thread, context={"user": resumer})
    assert db.dropped == ([("ann", "production")] * 2 if resumer == "ann" else [])


def test_another_user_cannot_run_a_programs_approved_call(db, kind, mode):
    with opened(connections=connections(db)) as servers:
        chat = Chat(servers, "ann", kind, mode, code=True, needs_approval=lambda *_: True)
        chat.turn(BOTH, program("await drop_table()"))
        chat.decide("approve", thread=chat.thread, context={"user": "bob"})
    assert db.dropped == []


@pytest.mark.parametrize("pauses", [False, True])
def test_after_a_session_reset_no_call_runs_until_the_model_knows(db, kind, mode, pauses):
    @tool
    def lose_sessions():
        """Make the server forget."""
        db.sessions.clear()

    code = """
        await select_database(name="staging")
        await lose_sessions()
        for attempt in range(3):
            try:
                await drop_table()
            except RuntimeError as error:
                print(error)
    """
    gate = (lambda tool, _: tool.name == "drop_table") if pauses else None
    with opened(connections=connections(db)) as servers:
        options = {"always": [lose_sessions], "needs_approval": gate}
        chat = Chat(servers, "ann", kind, mode, code=True, **options).turn(BOTH, program(code))
        while "__interrupt__" in chat.output:
            chat.decide("approve", thread=chat.thread, context={"user": "ann"})
        assert (chat.said.count("was reset"), db.dropped) == (3, [])
        chat.turn(program('await select_database(name="staging")\nawait drop_table()'))
        if pauses:
            chat.decide("approve", thread=chat.thread, context={"user": "ann"})
    assert db.dropped == [("ann", "staging")]


def test_the_model_learns_of_a_reset_that_a_program_swallows(db, kind):
    code = "try:\n    await drop_table()\nexcept RuntimeError:\n    pass\n'done'"
    with opened(connections=connections(db)) as servers:
        chat = Chat(servers, "ann", kind, code=True)
        chat.turn(BOTH, program('await select_database(name="staging")'))
        db.sessions.clear()
        assert "was reset" in chat.turn(program(code)).said
