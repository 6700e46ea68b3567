import asyncio
import logging
from functools import partial

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, create_search_agent
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import ScriptedModel, call

from ...agents import Driver, find, load
from ...samples import Watched, make
from ...servers import eventually, free_port
from . import bearer, of_the_run, opened, talk


@pytest.fixture
def serve(team):
    return partial(opened, connections={"hr": team.connection})


def notes(servers, user):
    return talk(servers, user, load("search_notes"), call("search_notes")).results[-1].text


def test_each_user_finds_sees_and_calls_only_their_own(drive, serve, team):
    wanted = [load("search_notes", "fire_employee"), [call("search_notes"), call("fire_employee")]]
    with serve() as servers:
        assert team.control()["listed"] == []
        run = drive(
            ToolSearch(servers.index), [*wanted, "ok", find("*", server="hr"), *wanted, "ok"]
        )
        run.run(thread="a", context={"user": "alice"})
        assert [each.text for each in run.results[1:]] == ["notes for alice", "fired for alice"]
        run.run(thread="b", context={"user": "bob"})
        assert servers.errors == {} and servers.tools == [] and servers.index.search("notes") == []
    listing, _, own, refused = run.results
    assert own.text == "notes for bob" and refused.status == "error"
    assert "search_notes" in listing.text and "fire" not in listing.text
    assert run.model.requests[-1].tools[1]["description"] == "Search the notes of bob."
    assert "alice" not in repr([run.model.requests[3:], run.state, run.output])
    assert "token-" not in repr([run.model.requests, run.output])
    facts = team.control()
    assert facts["listed"] == ["alice", "bob"] and ["bob", "fired"] not in facts["ran"]


@pytest.mark.parametrize("name", ["search_notes", "export"], ids=["their own", "the same"])
def test_an_approved_call_does_not_run_as_another_user(drive, serve, team, name):
    with serve() as servers:
        search = ToolSearch(servers.index, needs_approval=lambda *_: True)
        run = drive(search, [load(name), call(name), "ok"])
        run.run(context={"user": "alice"}).decide("approve", context={"user": "bob"})
    assert run.results[-1].status == "error" and team.control()["ran"] == []


def test_a_tool_object_runs_only_for_a_user_who_has_it(serve, team):
    seen = {}
    with serve() as servers:
        talk(servers, "alice", load("fire_employee"), allow=lambda t, _: seen.setdefault(t.name, t))
        run = talk(servers, "bob", call("fire_employee"), always=[seen["fire_employee"]])
        with pytest.raises(RuntimeError, match="inside a graph"):
            seen["fire_employee"].invoke({})
    assert "does not have that tool" in run.results[0].text and team.control()["ran"] == []


def test_names_go_by_the_order_of_the_servers_and_are_the_same_for_everyone(serve, team, raw):
    local = raw("files", ["export"])
    connections = {"hr": team.connection, "crm": team.connection, "files": local.connection}

    def credentials(user, server):
        return {} if (user, server) == ("bob", "hr") else bearer(user)

    with serve(credentials, connections=connections) as servers:
        hits = {u: talk(servers, u, load("export")).results[0].artifact for u in ("alice", "bob")}
        names = {u: {h["server"]: h["name"] for h in hits[u]["hits"]} for u in hits}
        assert names["alice"] == {"files": "export"}
        run = talk(servers, "bob", find("export", max_results=5), always=["crm/search_notes"])
        assert sorted(run.bound[1]) == ["alt_1_search_notes", "alt_2_export", "export"]
        assert "sign in again" in run.results[0].text and "hr" in run.results[0].text


@pytest.mark.parametrize("is_async", [False, True])
def test_credentials_are_asked_for_again_when_rejected(serve, team, is_async):
    asked, cached = [], [1, 1, 1]

    def credentials(user, server):
        asked.append((user, server))
        return bearer(user, cached.pop() if cached else 2)

    async def acredentials(user, server):
        return credentials(user, server)

    with serve(acredentials if is_async else credentials) as servers:
        assert notes(servers, "bob") == notes(servers, "bob") == "notes for bob"
        assert asked == [("bob", "hr")] * 2
        team.control(revoked=["token-bob-1"], admins=["bob"])
        assert notes(servers, "bob") == "notes for bob" and len(asked) == 4
        assert talk(servers, "bob", load("fire_employee")).bound[1] == ["fire_employee"]
    assert len(team.control()["ran"]) == 3


@pytest.mark.parametrize("when", ["at first", "in use", "after idling"])
def test_an_expired_token_reads_as_sign_in_again_until_there_is_a_new_one(
    serve, team, when, caplog
):
    tokens = {"bob": bearer("bob"), "alice": bearer("alice")}
    replies = [load("search_notes"), "ok", call("search_notes"), find("notes"), "ok"]
    with serve(lambda user, server: tokens[user]) as servers:
        run = Driver("agent", "sync", ToolSearch(servers.index), replies)
        team.control(revoked=["token-bob-1"] if when == "at first" else [])
        run.run(context={"user": "bob"})
        team.control(revoked=["token-bob-1"])
        if when == "after idling":
            asyncio.run(servers.disconnect("bob"))
        said = run.run(context={"user": "bob"}).results[-1 if when == "at first" else -2].text
        assert "sign in again" in said and "down" not in said and "not available" not in said
        assert servers.errors == {} and notes(servers, "alice") == "notes for alice"
        tokens["bob"] = bearer("bob", 2)
        assert notes(servers, "bob") == "notes for bob"
    assert "failed" not in caplog.text


def test_only_none_gets_the_shared_connection(serve, team, caplog):
    given = {"guest": None, "visitor": None, "new": {}, "bob": bearer("bob")}
    connections = {"hr": {**team.connection, "headers": bearer("service")}}

    def credentials(user, server):
        if user == "broken":
            raise RuntimeError("could not refresh token-broken-1")
        return given[user]

    with serve(credentials, connections=connections) as servers:
        assert {notes(servers, u) for u in ("guest", "visitor", None)} == {"notes for service"}
        assert notes(servers, "bob") == "notes for bob"
        team.control(revoked=["token-bob-1"])
        given["bob"] = {}
        for user in ("new", "broken", "bob"):
            run = talk(servers, user, load("search_notes"), call("search_notes"))
            assert "sign in again" in " ".join(each.text for each in run.results)
    facts = team.control()
    assert facts["listed"] == ["service", "bob"] and len(facts["ran"]) == 4
    assert "RuntimeError" in caplog.text and "token-" not in caplog.text


def test_with_no_service_account_a_user_without_credentials_is_to_sign_in(serve):
    with serve(lambda user, server: None) as servers:
        assert "sign in again" in talk(servers, "bob", find("notes")).results[0].text


def test_a_renewed_token_reaches_neither_the_model_nor_a_log(serve, team, caplog):
    numbers = iter(range(1, 9))
    caplog.set_level(logging.DEBUG)
    with serve(lambda user, server: bearer(user, next(numbers))) as servers:
        notes(servers, "bob")
        team.control(revoked=["token-bob-1"])
        said = talk(servers, "bob", load("leak"), call("leak")).results[-1].text
    assert "bad request from ***" in said and "token-bob" not in caplog.text


def test_a_server_that_is_down_costs_only_its_own_tools(serve, team):
    gone = {"transport": "http", "url": f"http://127.0.0.1:{free_port()}/mcp"}
    with serve(connections={"crm": gone, "hr": team.connection}) as servers:
        assert notes(servers, "bob") == "notes for bob" and [*servers.errors] == ["crm"]
        assert "down" in talk(servers, "bob", find("crm")).results[0].text


def test_a_run_goes_on_while_a_users_tools_cannot_be_embedded(serve):
    embeddings = Watched()
    with serve(index=ToolIndex([make("local")], embeddings=embeddings)) as servers:
        embeddings.down = True
        run = talk(servers, "bob", find("local hr"))
        assert run.bound[1] == ["local"] and "down" in run.results[0].text
        embeddings.down = False
        assert notes(servers, "bob") == "notes for bob"


def test_equal_definitions_are_embedded_once_and_outlast_their_users(serve):
    embeddings = Watched()
    index = ToolIndex([make("local")], embeddings=embeddings)
    before = len(embeddings.documents)

    async def together(users):
        await asyncio.gather(*(asyncio.to_thread(notes, servers, user) for user in users))

    with serve(index=index) as servers:
        asyncio.run(together(["alice", "bob", "carol"]))
        for user in ("alice", "bob", "carol"):
            asyncio.run(servers.disconnect(user))
        assert (
            talk(servers, "bob", find("look through what I wrote down")).bound[1][0]
            == "search_notes"
        )
        # Four tools that are the same for all who have them, and each user's own `search_notes`.
        assert len(embeddings.documents) - before == 4 + 3
    assert [hit.tool.name for hit in index.search("notes")] == ["local"]
    assert [each.name for each in core_of(index).catalog.by_slot if each] == ["local"]


async def test_connections_keep_to_the_cap_and_close_when_idle(web):
    server, most = web(), []
    server.fault = lambda message, reply: most.append(len(server.sessions))
    index = ToolIndex(strategy="keyword")
    options = {"user": of_the_run, "credentials": lambda user, _: bearer(user), "index": index}

    async def act(user):
        model = ScriptedModel(replies=[load("act"), call("act", seconds=0.1), "ok"])
        agent = create_search_agent(model, index)
        output = await agent.ainvoke({"messages": [("user", "Hi.")]}, context={"user": user})
        return output["messages"][-2].status

    connections = {"web": server.connection}
    async with MCPServers(connections, max_connections=3, idle_timeout=2, **options):
        assert await asyncio.gather(*map(act, range(12))) == ["success"] * 12
        assert max(most) == 3 and len(server.calls) == 12
        await asyncio.to_thread(eventually, lambda: not server.sessions)
        assert await act(0) == "success" and len(server.sessions) == 1
    assert not server.sessions


def test_a_changed_list_reaches_that_user_and_servers_come_and_go(web):
    server, index = web(), ToolIndex(strategy="keyword")
    options = {"user": of_the_run, "credentials": lambda user, _: bearer(user), "index": index}
    with MCPServers(**options) as servers:
        servers.index = index
        asyncio.run(servers.add("web", server.connection))
        assert talk(servers, "bob", load("act", "paint")).bound[1] == ["act"]
        server.tools = ["paint"]
        eventually(lambda: server.listeners)
        server.announce()
        eventually(lambda: talk(servers, "bob", load("act", "paint")).bound[1] == ["paint"])
        asyncio.run(servers.remove("web"))
        assert talk(servers, "bob", load("paint")).bound[1] == [] and not server.sessions


async def test_async_credentials_run_on_the_loop_that_opened_the_servers(team):
    loops, index = [], ToolIndex(strategy="keyword")

    async def credentials(user, server):
        loops.append(asyncio.get_running_loop())
        return bearer(user, len(loops))

    options = {"index": index, "user": of_the_run, "credentials": credentials}
    async with MCPServers({"hr": team.connection}, **options):
        model = ScriptedModel(replies=[call("search_notes"), "ok"] * 3)
        agent = create_search_agent(model, ToolSearch(index, prefetch=1))
        question = {"messages": [("user", "Search my notes.")]}
        output = await agent.ainvoke(question, context={"user": "bob"})
        assert output["messages"][-2].text == "notes for bob"
        assert loops == [asyncio.get_running_loop()]
        # As in a notebook, where a sync call blocks that loop.
        output = agent.invoke(question, context={"user": "carol"})
        assert output["messages"][-2].text == "notes for carol"
        # A tool runs in another thread than the one that is blocked.
        team.control(revoked=["token-carol-2"])
        output = agent.invoke(question, context={"user": "carol"})
        assert output["messages"][-2].text == "notes for carol"


def test_the_programmers_mistakes_raise(serve):
    with pytest.raises(ValueError, match="credentials="):
        MCPServers(user=of_the_run, index=ToolIndex(strategy="regex"))
    with serve(lambda user, server: "token-bob-1") as servers:
        with pytest.raises(TypeError, match="must return headers"):
            talk(servers, "bob", find("notes"))
        with pytest.raises(TypeError, match="must return an id"):
            talk(servers, {"name": "bob"})
