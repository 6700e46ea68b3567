"""Nothing here is timed. A run that waited for a hung server would outlast the test's timeout."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolsearch.mcp.users import accounts
from langchain_toolsearch.scripted import call

from ...agents import find, load
from ...servers import connections, eventually, listed
from . import Chat, bearer, loaded_and_called, opened, talk

pytestmark = pytest.mark.timeout(120)
FOREVER = {"start_timeout": 3_600, "list_timeout": 3_600, "call_timeout": 3_600}
RAN = "drop_table on production for ann"


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(accounts, "_PATIENCE", 0.3)


@pytest.fixture
def hung(database):
    server = database("archive", ["restore_backup"])
    server.hangs.add("*")
    return server


@pytest.mark.parametrize("options", [{}, {"prefetch": 3}], ids=["plain", "prefetch"])
def test_a_greeting_sends_nothing_and_asks_for_no_credentials(twenty, options):
    asked = []
    with opened(lambda *pair: asked.append(pair), connections=connections(*twenty)) as servers:
        chat = Chat(servers, "ann", **options).turn(start={"messages": "Hello!"})
    assert asked == []
    assert [server.requests for server in twenty] == [[]] * 20
    assert "from servers such as db, s0" in chat.model.requests[0].tools[0]["description"]


def test_a_known_users_greeting_opens_no_connection_for_their_loaded_tools(twenty):
    options = {"max_connections": 2, "refresh_interval": 0.5}
    with opened(connections=connections(*twenty), **options) as servers:
        chat = talk(servers, "ann", load("drop_table", "tool_3"))
        talk(servers, "bob", load("tool_18"))
        before = [server.opened for server in twenty]
        assert chat.turn().bound[-1] == ["drop_table", "tool_3"]
        assert [server.opened for server in twenty] == before


def test_the_search_tool_reads_the_same_before_and_after_a_users_first_search(twenty):
    with opened(connections=connections(*twenty)) as servers:
        first, second = talk(servers, "ann", load("tool_18")).model.requests
    assert first.tools[0] == second.tools[0]


def test_a_new_user_is_asked_to_search_in_the_language_of_the_tools(database):
    server = database("files", [listed("read", "读取文件的内容，并返回其中的文字。")])
    with opened(connections=connections(server)) as servers:
        talk(servers, "ann", load("read"))
        assert "Chinese" in talk(servers, "bob").model.requests[0].tools[0]["description"]


def test_a_search_of_one_server_contacts_no_other(twenty):
    with opened(connections=connections(*twenty)) as servers:
        assert talk(servers, "ann", find("drop", server="DB")).bound[1] == ["drop_table"]
    assert [server.opened for server in twenty] == [1] + [0] * 19


def test_a_thread_from_another_worker_gets_the_same_names(database):
    both = connections(database("a"), database("b"))
    with opened(connections=both) as servers:
        chat = talk(servers, "ann", find("drop table", server="b"))
    with opened(connections=both) as servers:
        other = Chat(servers, "ann", graph={"checkpointer": chat.graph.checkpointer})
        other.turn(call("alt_1_drop_table"), thread=chat.thread)
    assert other.said == RAN


@pytest.mark.parametrize("is_connected", [True, False])
def test_another_workspaces_token_counts_from_the_next_run(db, is_connected):
    db.tools_of["acme"], token = [listed("drop_table"), listed("audit")], bearer("ann")
    with opened(
        lambda user, _: token if user == "ann" else bearer(user),
        connections=connections(db),
        max_connections=1,
    ) as servers:
        chat = talk(servers, "ann", load("select_database", "drop_table"))
        if not is_connected:
            talk(servers, "bob", load("drop_table"))
        token, sent = bearer("acme"), len(db.tokens)
        chat.turn(call("drop_table"), load("audit"))
        assert set(db.tokens[sent:]) == {"Bearer token-acme-1"}
    assert chat.bound[-1] == ["drop_table", "audit"]
    assert db.dropped == [("acme", "production")]


@pytest.mark.parametrize("answer", [{}, None], ids=["signed out", "shared"])
def test_withdrawn_credentials_count_from_the_next_run(db, answer):
    token, shared = bearer("ann"), {"db": {**db.connection, "headers": bearer("service")}}
    with opened(lambda user, _: token, connections=shared) as servers:
        chat = talk(servers, "ann", load("drop_table"))
        token = answer
        chat.turn(call("drop_table"))
        eventually(lambda: len(db.sessions) == (answer is None))
    assert db.dropped == ([] if answer == {} else [("service", "production")])


def test_a_header_that_is_no_longer_given_is_no_longer_sent(web):
    server, token = web(), bearer("ann") | {"X-Workspace": "acme"}
    with opened(lambda user, _: token, connections=connections(server)) as servers:
        chat = talk(servers, "ann", load("act"))
        token = bearer("ann")
        chat.turn(call("act"))
    assert "x-workspace" not in server.call_headers[0]


def test_a_users_runs_with_a_new_token_each_do_not_get_in_each_others_way(db):
    numbers = iter(range(1_000))
    with (
        opened(lambda user, _: bearer(user, next(numbers)), connections=connections(db)) as servers,
        ThreadPoolExecutor(8) as pool,
    ):
        runs = pool.map(lambda _: talk(servers, "ann", *loaded_and_called("drop_table")), range(16))
        assert [run.said for run in runs] == [RAN] * 16


def test_a_run_asks_once_for_each_server_that_the_user_is_signed_out_of(twenty, monkeypatch):
    monkeypatch.setattr(accounts, "_RETRY_GAP", 3_600)
    asked = Counter()

    def credentials(user, server):
        asked[server] += 1
        return bearer(user) if server == "db" else {}

    with opened(credentials, connections=connections(*twenty)) as servers:
        run = talk(servers, "ann", find("nothing like it"), *loaded_and_called("drop_table") * 3)
    assert run.said == RAN
    assert list(asked.values()) == [1] * 20


def test_a_user_who_signs_in_during_a_run_gets_the_server_that_a_search_names(db):
    answers = iter([{}, bearer("ann")])
    with opened(lambda *_: next(answers), connections=connections(db)) as servers:
        run = talk(servers, "ann", find("drop"), find("drop", server="db"))
    assert run.bound == [[], [], ["drop_table"]]


def test_a_hung_server_holds_up_no_run_that_does_not_need_it(hung, db):
    with opened(connections=connections(hung, db), max_connections=4, **FOREVER) as servers:
        for user in ["ann", *range(10)]:
            run = talk(servers, user, *loaded_and_called("drop_table"))
            assert run.said == f"drop_table on production for {user}"
        assert len(hung.tokens) == 3


@pytest.mark.parametrize("is_async", [False, True])
def test_nor_do_credentials_that_hang(hung, db, is_async):
    released = threading.Event()

    def credentials(user, server):
        return bearer(user) if server == "db" or released.wait() else {}

    async def acredentials(user, server):
        return bearer(user) if server == "db" else await asyncio.Event().wait()

    given = acredentials if is_async else credentials
    with opened(given, connections=connections(hung, db), **FOREVER) as servers:
        said = talk(servers, "ann", *loaded_and_called("drop_table")).said
    released.set()
    assert said == RAN


def test_nor_a_thread_that_has_loaded_a_tool_of_the_server_that_then_hung(database, db):
    archive, numbers = database("archive", ["restore_backup"]), iter(range(1_000))
    both = connections(archive, db)
    with opened(
        lambda user, _: bearer(user, next(numbers)), connections=both, **FOREVER
    ) as servers:
        chat = talk(servers, "ann", load("restore_backup", "drop_table"))
        archive.hangs.add("*")
        assert chat.turn(call("drop_table")).said == RAN
        archive.stop()


@pytest.mark.parametrize("method", ["*", "tools/call"])
def test_runs_that_wait_for_a_hung_server_hold_no_place_under_the_cap(hung, db, method):
    hung.hangs = {method}
    replies = find("restore", server="archive"), call("restore_backup")
    with (
        ThreadPoolExecutor(4) as pool,
        opened(connections=connections(hung, db), max_connections=2, **FOREVER) as servers,
    ):
        for user in range(4):
            pool.submit(talk, servers, user, *replies)
        eventually(
            lambda: len(hung.requests) >= 2 if method == "*" else hung.requests.count(method) == 2
        )
        assert talk(servers, "ann", *loaded_and_called("drop_table")).said == RAN
        assert len(set(hung.tokens)) == 2 or method != "*"


def test_a_run_that_needs_a_hung_server_waits_for_it_once(hung, db):
    search = find("restore", server="archive")
    with opened(connections=connections(hung, db), start_timeout=1) as servers:
        run = talk(servers, "ann", search, search, search, always=["archive/restore_backup"])
        assert "is down" in run.said
        assert len(hung.tokens) == 1
        assert servers.status()["archive"].state == "failed"
        hung.hangs.clear()
        assert talk(servers, "ann", search).bound[1] == ["restore_backup"]
        assert servers.errors == {}


def test_a_search_that_finds_nothing_stops_waiting_for_a_server_that_has_timed_out(hung, db):
    with opened(connections=connections(hung, db), start_timeout=2) as servers:
        assert "is down" in talk(servers, "ann", find("restore backup")).said
        hung.hangs, answered = set(), threading.Event()
        hung.route = lambda reply: not answered.wait()
        assert "is down" in talk(servers, "ann", find("restore backup")).said
        # The attempt that this search began is still under way, and finds that the server is back.
        answered.set()
        eventually(lambda: not servers.errors)


@pytest.mark.parametrize(
    "search",
    [find("restore backup"), load("restore_backup", "drop_table"), find("drop table in archive")],
    ids=["no other has it", "by its name", "by its server's name"],
)
def test_a_slow_server_is_waited_for_if_the_search_needs_it(database, db, search):
    slow = database("archive", [listed("restore_backup", "Restore a backup, or drop its table.")])
    db.tools = [listed("drop_table", "Drop a table.")]
    slow.route = lambda reply: b'"tools/list"' in reply.body and threading.Event().wait(1.5)
    with opened(connections=connections(slow, db)) as servers:
        assert "restore_backup" in talk(servers, "ann", search).bound[1]


def test_a_resumed_call_waits_for_its_slow_server(db):
    with opened(connections=connections(db)) as servers:
        chat = talk(
            servers, "ann", *loaded_and_called("drop_table"), needs_approval=lambda *_: True
        )
        asyncio.run(servers.disconnect("ann"))
        db.route = lambda reply: b'"tools/list"' in reply.body and threading.Event().wait(1.5)
        assert chat.decide("approve", thread=chat.thread, context={"user": "ann"}).said == RAN


def test_a_server_that_hangs_for_one_user_still_serves_the_others(database, db):
    archive = database("archive", [listed("drop_backup", "Drop a backup of a table.")])
    archive.route = lambda reply: (
        "-bob-" in reply.headers["authorization"] and archive._stopped.wait()
    )
    with opened(connections=connections(archive, db), **FOREVER) as servers:
        assert "drop_backup" not in talk(servers, "bob", find("drop table")).bound[1]
        assert "drop_backup" in talk(servers, "ann", find("drop table")).bound[1]


@pytest.mark.parametrize(
    ("text", "options", "contacted"),
    [("Drop a table.", {}, 0), ("Drop a table in db.", {}, 1), ("Drop it.", {"prefetch": 3}, 20)],
)
def test_by_default_a_message_reaches_only_a_server_that_it_names(twenty, text, options, contacted):
    asked = set()

    def credentials(user, server):
        asked.add(server)
        return bearer(user)

    with opened(credentials, connections=connections(*twenty)) as servers:
        Chat(servers, "ann", **options).turn(start={"messages": text})
        eventually(lambda: len(asked) == contacted)


def test_the_default_prefetch_shows_only_listings_that_this_run_has_credentials_for(database):
    with opened(connections=connections(database("db"))) as servers:
        chat, request = talk(servers, "ann", load("select_database")), {"messages": "Drop a table."}
        assert "drop_table" in chat.turn(start=request).bound[-1]
        assert Chat(servers, "ann").turn(start=request).bound == [[]]


def test_an_empty_reply_is_worth_contacting_the_users_servers(database):
    with opened(connections=connections(database("db"))) as servers:
        chat = Chat(servers, "ann").turn(
            "", call("drop_table"), start={"messages": "Drop a table."}
        )
    assert chat.said == RAN


def test_the_search_tool_reads_the_same_with_a_prefetch_as_without(database):
    with opened(connections=connections(database("db"))) as servers:
        talk(servers, "ann", load("drop_table"))
        chat = Chat(servers, "ann", allow=lambda tool, runtime: True)
        chat.turn(start={"messages": "Hi."}).turn(start={"messages": "Drop a table."})
    first, second = chat.model.requests
    assert first.tools == second.tools
