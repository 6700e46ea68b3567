"""Asking a person through a callback, on the protocols before 2026-07-28."""

import asyncio

import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp import sdk

from ...servers import HERE, WITH_SDK_1, Callbacks, Served, from_a_registry, named, run


@pytest.fixture(scope="module", params=["http", "stdio"])
def old_server(request):
    if request.param == "stdio":
        yield from_a_registry(*WITH_SDK_1, str(HERE / "asking.py"), "stdio")
        return
    with Served(WITH_SDK_1, "asking") as server:
        yield server.connection


def answering(connection, seconds, content):
    async def answer(*_):
        await asyncio.sleep(seconds)
        return sdk.types.ElicitResult(action="accept", content=content)

    callbacks = Callbacks(on_elicitation=answer)
    return MCPServers({"old": connection}, callbacks=callbacks, call_timeout=2, start_timeout=300)


def test_a_persons_time_does_not_count(old_server):
    with answering(old_server, 3, {"name": "ann"}) as servers:
        assert run(named(servers, "ask"), about="x").text == "ann"


def test_the_servers_time_after_an_answer_still_counts(old_server):
    with answering(old_server, 0, {"name": "ann"}) as servers:
        assert "timed out after 2 s" in run(named(servers, "ask"), about="x", then=600).text
