import asyncio
from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.types import Command

from langchain_toolsearch.scripted import call

from ...agents import BUILDERS, load
from ...servers import connections, eventually
from ...servers.database import Database
from ...servers.web import answer
from . import Chat, bearer, loaded_and_called, opened, talk

SELECT = call("select_database", name="staging")
DROP = call("drop_table")


def on_staging(servers, **options):
    return Chat(servers, "ann", **options).turn(load("select_database", "drop_table"), SELECT)


def assert_told_and_can_go_on(chat, db):
    chat.turn([DROP, call("drop_table", table="second")])
    assert ["was reset" in each.text for each in chat.results[-2:]] == [True, True]
    assert db.dropped == []
    chat.turn(SELECT, DROP)
    assert db.dropped == [("ann", "staging")]


@pytest.mark.parametrize("traffic", [[], [load("tool_3")]], ids=["greetings", "searches"])
def test_a_session_outlasts_other_users_traffic(twenty, db, traffic):
    with opened(connections=connections(*twenty)) as servers:
        chat = on_staging(servers)
        for user in range(10):
            talk(servers, user, *traffic)
        chat.turn(DROP)
    assert db.dropped == [("ann", "staging")]


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_session_that_made_room_for_other_calls_is_reported(db, kind, mode):
    with opened(connections=connections(db), max_connections=2) as servers:
        chat = on_staging(servers, kind=kind, mode=mode)
        for user in ("bob", "cy"):
            talk(servers, user, *loaded_and_called("select_database", name="test"))
        assert_told_and_can_go_on(chat, db)


def test_that_is_reported_in_a_new_thread_too(db):
    with opened(connections=connections(db), max_connections=1) as servers:
        on_staging(servers)
        talk(servers, "bob", load("drop_table"))
        assert "was reset" in talk(servers, "ann", *loaded_and_called("drop_table")).said
    assert db.dropped == []


def test_a_session_that_idled_out_is_reported(db):
    with opened(connections=connections(db), idle_timeout=2) as servers:
        chat = on_staging(servers)
        eventually(lambda: not db.sessions)
        assert_told_and_can_go_on(chat, db)


def test_a_session_that_the_server_lost_is_reported(db):
    with opened(connections=connections(db)) as servers:
        chat = on_staging(servers)
        db.sessions.clear()
        assert_told_and_can_go_on(chat, db)


def test_a_session_that_ended_with_its_server_entry_is_reported(db):
    with opened(connections=connections(db)) as servers:
        chat = on_staging(servers)
        asyncio.run(servers.remove("db"))
        asyncio.run(servers.add("db", db.connection))
        assert_told_and_can_go_on(chat, db)


def test_each_thread_that_used_the_session_is_told_and_no_other(db):
    with opened(connections=connections(db)) as servers:
        first, second = on_staging(servers), on_staging(servers)
        db.sessions.clear()
        fresh = talk(servers, "ann", *loaded_and_called("select_database", name="test"))
        assert fresh.said == "select_database on test for ann"
        assert "was reset" in first.turn(DROP).said
        assert "was reset" in second.turn(DROP).said


@pytest.mark.parametrize("goes_on", [True, False])
def test_without_a_thread_the_history_shows_whether_a_conversation_goes_on(db, goes_on):
    with opened(connections=connections(db)) as servers:
        chat = on_staging(servers, graph={"checkpointer": None})
        db.sessions.clear()
        history = chat.output["messages"] if goes_on else []
        start = {"messages": [*history, ("user", "Drop it.")]}
        assert ("was reset" in chat.turn(load("drop_table"), DROP, start=start).said) == goes_on


ACTIONS = ["select", "drop", "search", "get a new token", "lose the sessions"]


@settings(max_examples=12)
@given(
    cap=st.integers(1, 3),
    tie=st.sampled_from([None, 403, 404]),
    steps=st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(ACTIONS)), max_size=10),
)
def test_a_call_acts_on_what_its_thread_selected_unless_the_model_was_told(cap, tie, steps):
    db, tokens = Database(tie=tie), Counter()
    options = {"connections": connections(db), "max_connections": cap}
    with opened(lambda user, _: bearer(user, tokens[user]), **options) as servers:
        chats = {u: talk(servers, u, load("select_database", "drop_table")) for u in "abc"}
        expected = dict.fromkeys(chats, "production")
        for user, action in [("a", "select"), *steps, *((user, "drop") for user in chats)]:
            if action == "select":
                said = chats[user].turn(call("select_database", name=user)).said
                expected[user] = "production" if "was reset" in said else user
            elif action == "drop" and "was reset" in chats[user].turn(DROP).said:
                expected[user] = "production"
            elif action == "drop":
                assert chats[user].said == f"drop_table on {expected[user]} for {user}"
            elif action == "search":
                chats[user].turn(load("drop_table"))
            elif action == "get a new token":
                tokens[user] += 1
            else:
                db.sessions.clear()
    db.stop()


def test_a_server_without_sessions_has_nothing_to_reset(web):
    def without_a_session(message, reply):
        if "id" not in message or message["method"] == "server/discover":
            return reply.send(400 if "id" in message else 202)
        result = server.result(message["method"], message.get("params"))
        return reply.send(200, answer(message, result=result))

    server = web(fault=without_a_session)
    with opened(connections=connections(server), max_connections=1) as servers:
        chat = talk(servers, "ann", *loaded_and_called("act"))
        talk(servers, "bob", *loaded_and_called("act"))
        assert chat.turn(call("act")).results[-1].status == "success"


def test_a_new_token_for_each_run_keeps_the_session(db):
    numbers = count()
    with opened(
        lambda user, _: bearer(user, next(numbers)), connections=connections(db)
    ) as servers:
        on_staging(servers).turn(DROP)
        assert db.tokens[-1] == "Bearer token-ann-1"
    assert db.dropped == [("ann", "staging")]
    assert db.opened == 1


def test_a_session_waits_for_the_token_that_replaces_an_expired_one(db):
    token = bearer("ann")
    with opened(lambda user, _: token, connections=connections(db)) as servers:
        chat = on_staging(servers)
        db.revoked.add(token["Authorization"])
        assert "sign in again" in chat.turn(DROP).said
        assert "sign in again" in chat.turn(DROP).said
        token = bearer("ann", 2)
        chat.turn(DROP)
    assert db.dropped == [("ann", "staging")]


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_server_that_ties_a_session_to_its_first_token_gets_a_new_session(database, status):
    db, token = database(tie=status), bearer("ann")
    with opened(lambda user, _: token, connections=connections(db)) as servers:
        chat = on_staging(servers)
        token = bearer("ann", 2)
        assert_told_and_can_go_on(chat, db)
        assert servers.errors == {}
    assert db.opened == 2


@pytest.mark.parametrize("status", [401, 403, 404])
def test_so_it_does_when_the_token_expires_during_a_run(database, status):
    db, numbers = database(tie=status), count(1)

    def expire(*_):
        db.revoked.add("Bearer token-ann-1")
        return False

    with opened(
        lambda user, _: bearer(user, min(next(numbers), 2)), connections=connections(db)
    ) as servers:
        chat = talk(servers, "ann", *loaded_and_called("drop_table"), needs_approval=expire)
    assert chat.said == "drop_table on production for ann"


def test_an_approved_call_gets_through_although_every_run_resets_the_session(database):
    db, numbers = database(tie=404), count()
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    with opened(
        lambda user, _: bearer(user, next(numbers)), connections=connections(db)
    ) as servers:
        chat = on_staging(servers, needs_approval=lambda tool, _: tool.name == "drop_table")
        chat.turn(DROP, DROP)
        assert "was reset" in chat.run(approve, chat.thread, context={"user": "ann"}).said
        chat.run(approve, chat.thread, context={"user": "ann"})
    assert len(db.dropped) == 1
