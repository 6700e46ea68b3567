"""A call that asks a question, under protocol 2026-07-28: slow answers, and interceptors."""

import asyncio
import lzma
import uuid
from contextlib import contextmanager

import pytest
from langchain.agents.middleware import wrap_tool_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.mcp import sdk
from langchain_toolsearch.scripted import call

from ...agents import Driver, load
from ...samples import ROOT
from ...servers import Callbacks, named, on_sdk_2, run
from .test_interrupts import as_bob, effects, row

pytestmark = on_sdk_2

ASKING = [load("book"), call("book")]


@contextmanager
def searching(connections, **options):
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections, index=index, **options):
        yield ToolSearch(index)


def assert_says_it_had_begun(message):
    assert message.status == "error"
    assert "had begun" in message.text
    assert "did not run" not in message.text
    assert "not sent." not in message.text


@pytest.mark.parametrize("place", ["args", "headers"])
def test_a_fresh_trace_id_from_an_interceptor_repeats_no_round(drive, team, place):
    async def trace(request, handler):
        traced = {**(getattr(request, place) or {}), "trace": uuid.uuid4().hex}
        return await handler(request.override(**{place: traced}))

    with searching(as_bob(team), tool_interceptors=[trace]) as search:
        asked = drive(search, [load("book"), call("book", rounds=2), "ok"]).run()
        asked.run(Command(resume=row(1))).run(Command(resume=row(2)))
    assert effects(team) == ["reserved", "booked [1, 2]"]


def test_a_fresh_trace_id_from_middleware_repeats_no_round(team):
    @wrap_tool_call
    def trace(request, handler):
        made = request.tool_call
        more = {"trace": uuid.uuid4().hex} if made["name"] == "book" else {}
        return handler(request.override(tool_call={**made, "args": made["args"] | more}))

    with searching(as_bob(team)) as search:
        asked = Driver("middleware", "sync", search, [*ASKING, "ok"], after=[trace]).run()
        asked.run(Command(resume=row(1)))
    assert effects(team) == ["reserved", "booked [1]"]


def test_two_requests_of_one_interceptor_each_get_their_own_answer(team):
    async def twice(request, handler):
        await handler(request.override(args={"rounds": 0}))
        return await handler(request)

    with searching(as_bob(team), tool_interceptors=[twice]) as search:
        Driver("agent", "sync", search, [*ASKING, "ok"]).run().run(Command(resume=row(1)))
    assert effects(team).count("booked [1]") == 1
    assert effects(team).count("booked []") == 2


def test_a_field_that_is_left_out_gets_its_default(team):
    team.control(default_row=4)
    with searching(as_bob(team)) as search:
        asked = Driver("agent", "sync", search, [*ASKING, "ok"]).run()
        asked.run(Command(resume={"responses": {"seat": {"action": "accept"}}}))
    assert effects(team) == ["reserved", "booked [4]"]


def asking_server(web, on_answer):
    """A server whose tool `book` asks, and which then answers with `on_answer`."""

    def fault(message, reply):
        if message["method"] != "tools/call":
            return False
        if "requestState" in message["params"]:
            return on_answer(message, reply)
        form = {"message": "Row?", "requestedSchema": {"type": "object", "properties": {}}}
        asked = {"seat": {"method": "elicitation/create", "params": form}}
        result = {"resultType": "input_required", "inputRequests": asked, "requestState": "s"}
        return reply.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    server = web("s", ["book"], fault)
    server.is_modern = True
    return server


EXPIRED = {"code": -32602, "message": "Invalid or expired requestState"}
TOO_LATE = {
    "state": lambda m, reply: reply.send(400, {"jsonrpc": "2.0", "id": m["id"], "error": EXPIRED}),
    "token": lambda m, reply: reply.send(401),
    "hang-up": lambda m, reply: True,
}


@pytest.mark.parametrize("what", [*TOO_LATE, "down"])
def test_an_answer_that_comes_too_late_says_that_the_tool_had_begun(drive, web, what):
    server = asking_server(web, TOO_LATE.get(what))
    with searching({"s": server.connection}) as search:
        asked = drive(search, [*ASKING, "ok"]).run()
        if what == "down":
            server.stop()
        assert_says_it_had_begun(asked.run(Command(resume=row(1))).results[-1])


@pytest.mark.parametrize("what", TOO_LATE)
def test_a_late_answer_from_a_callback_says_so_too(web, what):
    async def agree(*_):
        return sdk.types.ElicitResult(action="accept", content={})

    server = asking_server(web, TOO_LATE[what])
    with MCPServers({"s": server.connection}, callbacks=Callbacks(on_elicitation=agree)) as servers:
        assert_says_it_had_begun(run(servers.tools[0]))
    assert server.requests.count("tools/call") == 2


@pytest.mark.parametrize("calls", [1, 2])
def test_a_resume_that_finds_the_server_down_at_the_start_says_so_too(drive, web, calls):
    server, saver = asking_server(web, None), InMemorySaver()
    with searching({"s": server.connection}) as search:
        turn = [call("book") for _ in range(calls)]
        asked = drive(search, [load("book"), turn], checkpointer=saver).run()
    server.stop()
    with searching({"s": server.connection}) as search:
        answers = {each.id: row(1) for each in asked.output["__interrupt__"]}
        resumed = drive(search, ["ok"], checkpointer=saver).run(Command(resume=answers))
    for result in resumed.results[-calls:]:
        assert_says_it_had_begun(result)


def test_a_user_whose_token_expired_meanwhile_is_told_so_too(drive, team):
    token = {"Authorization": "Bearer token-bob-1"}
    options = {"user": lambda runtime: "bob", "credentials": lambda *_: token}
    with searching({"hr": team.connection}, **options) as search:
        asked = drive(search, [*ASKING, "ok"]).run()
        team.control(revoked=["token-bob-1"])
        result = asked.run(Command(resume=row(1))).results[-1]
    assert_says_it_had_begun(result)
    assert "sign in again" in result.text


def test_a_persons_time_does_not_count(team):
    async def slowly(*_):
        await asyncio.sleep(5)
        return sdk.types.ElicitResult(action="accept", content={"row": 1})

    options = {"callbacks": Callbacks(on_elicitation=slowly), "call_timeout": 2}
    with MCPServers(as_bob(team), **options) as servers:
        assert run(named(servers, "book")).text == "booked [1] for bob"


async def as_team_a(request, handler):
    return await handler(request.override(args=request.args | {"team": "a"}))


def test_a_call_that_a_release_stored_while_it_was_paused_goes_on(web, tmp_path):
    """The sample is of `ASKING`, run through the agent with this server and this interceptor."""
    sent = []

    def finish(message, reply):
        sent.append(message["params"])
        result = {"resultType": "complete", "content": [{"type": "text", "text": "booked"}]}
        return reply.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    stored = lzma.decompress((ROOT / "tests/stored/question-1.sqlite.xz").read_bytes())
    (tmp_path / "threads").write_bytes(stored)
    server = asking_server(web, finish)
    with (
        searching({"s": server.connection}, tool_interceptors=[as_team_a]) as search,
        SqliteSaver.from_conn_string(str(tmp_path / "threads")) as saver,
    ):
        resumed = Driver("agent", "sync", search, ["ok"], checkpointer=saver)
        assert resumed.run(Command(resume=row(1))).results[-1].text == "booked"
    assert server.requests.count("tools/call") == 1
    assert sent[0]["arguments"] == {"team": "a"}
