import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, create_search_agent
from langchain_toolsearch.mcp import sdk
from langchain_toolsearch.mcp.elicitation import attribution
from langchain_toolsearch.scripted import ScriptedModel, call

from ...agents import load
from ...servers import HERE, WITH_SDK_1, Callbacks, Served, from_a_registry, named, run

STDIO = (*WITH_SDK_1, str(HERE / "asking.py"), "stdio")


@pytest.fixture(scope="module")
def over_http():
    with Served(WITH_SDK_1, "asking") as server:
        yield server.connection


async def streamed(index, user, made):
    """The result of one call by this user, and their `custom` stream."""
    agent = create_search_agent(
        ScriptedModel(replies=[load(made["name"]), made, "ok"]), index, checkpointer=InMemorySaver()
    )
    start, modes = {"messages": [("user", "Hi.")]}, ["custom", "values"]
    chunks = [
        each
        async for each in agent.astream(
            start, {"configurable": {"thread_id": user}}, context={"user": user}, stream_mode=modes
        )
    ]
    return chunks[-1][1]["messages"][-2].text, [each for mode, each in chunks if mode == "custom"]


async def with_the_users_name(mcp_context, question, context):
    if context.runtime is None:
        return sdk.types.ElicitResult(action="decline")
    get_stream_writer()((context.tool_name, question.message))
    return sdk.types.ElicitResult(
        action="accept", content={"name": context.runtime.context["user"]}
    )


def asking(connection, index, callback=with_the_users_name):
    options = {"callbacks": Callbacks(on_elicitation=callback), "start_timeout": 300}
    return MCPServers({"old": connection}, index=index, **options)


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_an_old_servers_elicitation_comes_with_the_runtime_of_its_caller(
    transport, over_http
):
    index, users = ToolIndex(strategy="keyword"), ["ann", "bob", "cy"]
    async with asking(over_http if transport == "http" else from_a_registry(*STDIO), index):
        calls = [call("ask", about=u, after=0.3 - at / 10) for at, u in enumerate(users)]
        seen = await asyncio.gather(*map(streamed, [index] * 3, users, calls))
    assert seen == [(user, [("ask", user)]) for user in users]


async def test_an_elicitation_that_may_be_either_runs_is_neithers(monkeypatch):
    monkeypatch.setattr(attribution, "LONGEST_TURN", 0)
    index, asked, both = ToolIndex(strategy="keyword"), [], asyncio.Event()

    async def slow(mcp_context, question, context):
        asked.append(question.message)
        if len(asked) == 1:
            second = streamed(index, "bob", call("ask", about="bob"))
            # Nor does one person's question hold up the session.
            assert await second == ("decline", [])
            both.set()
        return await with_the_users_name(mcp_context, question, context)

    async with asking(from_a_registry(*STDIO), index, slow):
        assert (await streamed(index, "ann", call("ask", about="ann")))[0] == "ann"
    assert both.is_set()


async def test_the_elicitation_of_a_call_that_timed_out_is_not_the_next_callers():
    known = attribution.Attribution()
    first, second = (attribution.Caller("ask", "ask", None, run, False) for run in "ab")
    with pytest.raises(TimeoutError):
        async with known.calling(first, 60, in_turn=False):
            raise TimeoutError
    async with known.calling(second, 60, in_turn=False):
        known.asked(1)
    assert known.take_caller(1) is None


def test_an_old_server_is_told_of_elicitations_only_if_there_is_a_callback(over_http):
    async def broken(*_):
        raise LookupError

    with MCPServers({"old": over_http}) as servers:
        assert run(named(servers, "can_ask")).text == "false"
    with asking(over_http, None, broken) as servers:
        assert run(named(servers, "ask"), about="x").status == "error"
        assert run(named(servers, "can_ask")).text == "true"


@pytest.mark.parametrize("has_callback", [False, True])
async def test_progress_reaches_the_stream_of_its_own_run(team, has_callback):
    async def forward(progress, total, message, context):
        get_stream_writer()({"message": message, "to": context.runtime.context["user"]})

    index, users = ToolIndex(strategy="keyword"), ["ann", "bob"]
    async with MCPServers(
        {"hr": team.connection},
        index=index,
        user=lambda runtime: runtime.context["user"],
        credentials=lambda user, _: {"Authorization": f"Bearer token-{user}-1"},
        callbacks=Callbacks(on_progress=forward) if has_callback else None,
    ):
        made = {**call("export", seconds=0.5), "id": "1"}
        seen = await asyncio.gather(*(streamed(index, user, made) for user in users))
    ours = {"type": "mcp_progress", "server": "hr", "tool_name": "export", "tool_call_id": "1"}
    for user, (_, stream) in zip(users, seen, strict=True):
        more = {"to": user} if has_callback else ours | {"progress": 1, "total": 2}
        assert stream == [{"message": f"half done for {user}", **more}]


def test_progress_reaches_the_stream_through_every_way_in(drive, sdk):
    index = ToolIndex(strategy="keyword")
    with MCPServers({"sdk": sdk().connection}, index=index):
        stream = drive(ToolSearch(index), [load("chatter"), call("chatter"), "ok"]).stream("custom")
    assert [(each["progress"], each["total"]) for each in stream] == [(1, 2)]
