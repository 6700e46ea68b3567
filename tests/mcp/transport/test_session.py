import pytest

from langchain_toolsearch.mcp.auth.redaction import Secrets
from langchain_toolsearch.mcp.transport.session import Session

from ...servers import on_sdk_2
from ...servers.web import answer


async def is_stateful(connection):
    session = Session("s", connection, Secrets(connection), lambda: None)
    try:
        assert await session.started(60)
        return session.is_stateful
    finally:
        await session.close()


@pytest.mark.parametrize("transport", ["stdio", "sse"])
async def test_a_session_on_one_stream_is_stateful(sdk, transport):
    assert await is_stateful(sdk(transport).connection)


async def test_a_session_with_an_id_is_stateful(web):
    assert await is_stateful(web().connection)


async def test_a_session_that_got_no_id_is_not_stateful(web):
    def without_id(message, reply):
        if message["method"] != "initialize":
            return reply.send(400 if "id" in message else 202)
        return reply.send(
            200, answer(message, result=server.result("initialize", message["params"]))
        )

    server = web(fault=without_id)
    assert not await is_stateful(server.connection)


@on_sdk_2
async def test_a_session_of_the_2026_protocol_over_http_is_not_stateful(web):
    server = web()
    server.is_modern = True
    assert not await is_stateful(server.connection)
