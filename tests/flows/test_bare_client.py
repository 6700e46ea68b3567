"""Whatever the SDK's bare client reaches, we reach. Both run against the same real servers."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import mcp
import pytest
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from langchain_toolsearch import MCPServers

from ..servers import (
    IS_SDK_2,
    WITH_FASTMCP,
    Served,
    eventually,
    free_port,
    from_a_registry,
    is_listening,
    kill_with_children,
    named,
    names,
)
from ..servers.nginx import behind_nginx, with_nginx

EVERYTHING = ["npx", "--yes", "@modelcontextprotocol/server-everything"]
# The server's own transports listen on every address. This keeps them to this machine.
ON_LOOPBACK = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest);
};
"""


@contextmanager
def in_python(library, place, folder):
    python = WITH_FASTMCP if library == "fastmcp" else [sys.executable]
    with Served(python, "mounted", library, place) as server:
        yield server.connection


@contextmanager
def proxied(library, place, folder):
    with (
        in_python(library, place, folder) as connection,
        behind_nginx(connection["url"].removesuffix("/mcp"), folder) as base,
    ):
        yield connection | {"url": f"{base}/mcp"}


@contextmanager
def everything(transport, folder):
    connection = from_a_registry(*EVERYTHING)
    if transport == "stdio":
        yield connection
        return
    port, is_sse = free_port(), transport == "sse"
    (preload := folder / "loopback.cjs").write_text(ON_LOOPBACK)
    settings = {"PORT": str(port), "NODE_OPTIONS": f'--require "{preload.as_posix()}"'}
    command = [shutil.which("npx"), *EVERYTHING[1:], "sse" if is_sse else "streamableHttp"]
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            eventually(lambda: is_listening(port), 300)
            path = "sse" if is_sse else "mcp"
            yield {"transport": transport, "url": f"http://127.0.0.1:{port}/{path}"}
        finally:
            kill_with_children(process)


SERVERS = [
    *(
        pytest.param(partial(in_python, library, place), id=f"{library} {place}")
        for library in ("sdk", "fastmcp")
        for place in ("alone", "mounted")
    ),
    *(
        pytest.param(partial(everything, transport), id=f"everything on {transport}")
        for transport in ("stdio", "sse", "streamable_http")
    ),
    *(
        pytest.param(partial(proxied, *each), id=f"{' '.join(each)} behind nginx", marks=with_nginx)
        for each in (("sdk", "alone"), ("fastmcp", "mounted"))
    ),
]


async def by_the_bare_client(connection):
    """The names of the tools that a model can call, and what `echo` answers."""
    if connection["transport"] == "stdio":
        given = {key: connection[key] for key in ("command", "args")}
        transport = stdio_client(mcp.StdioServerParameters(**given, env=dict(os.environ)))
    else:
        connect = sse_client if connection["transport"] == "sse" else streamable_http_client
        transport = connect(connection["url"])
    async with AsyncExitStack() as stack:
        if IS_SDK_2:
            client = await stack.enter_async_context(mcp.Client(transport))
        else:
            streams = await stack.enter_async_context(transport)
            client = await stack.enter_async_context(mcp.ClientSession(*streams[:2]))
            await client.initialize()
        listing = (await client.list_tools()).model_dump(by_alias=True)
        result = await client.call_tool("echo", {"message": "héllo"})
    tools = [
        t for t in listing["tools"] if (t.get("execution") or {}).get("taskSupport") != "required"
    ]
    return {tool["name"] for tool in tools}, result.content[0].text


async def by_us(connection, file):
    """The same, from an editor's entry that does not name its transport."""
    entry = {key: value for key, value in connection.items() if key != "transport"}
    file.write_text(json.dumps({"mcpServers": {"s": entry}}))
    async with MCPServers.from_file(file, start_timeout=300) as servers:
        assert servers.errors == {}
        [block] = await named(servers, "echo").ainvoke({"message": "héllo"})
        return names(servers), block["text"]


@pytest.mark.parametrize("serve", SERVERS)
async def test_we_get_the_tools_and_the_answer_that_the_bare_client_gets(serve, tmp_path):
    with serve(tmp_path) as connection:
        their_tools, their_answer = await by_the_bare_client(connection)
        our_tools, our_answer = await by_us(connection, tmp_path / "mcp.json")
    assert our_tools >= their_tools
    assert our_answer == their_answer == "Echo: héllo"
