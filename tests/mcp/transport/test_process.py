"""Starting and ending a server's processes, on each operating system."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from langchain_toolsearch import MCPServers

from ...servers import connections, eventually, is_gone, names, on_windows

AWKWARD = ["https://x.test/?a=1&b=2", "a b", "x|y>z^", "(p)", "", "C:\\my dir\\", "café"]


def behind_launcher(server, folder):
    """The connection through `launch.cmd`, which stands beside a shell script as `npx.cmd` does."""
    (folder := folder / "Program Files").mkdir()
    (folder / "launch").write_text("#!/bin/sh\n")
    (folder / "launch.cmd").write_text(f'@"{sys.executable}" %*\n')
    return server.connection | {"command": "launch", "env": {"Path": str(folder)}}


@on_windows
def test_a_server_behind_a_cmd_launcher_starts_and_leaves_no_process(raw, tmp_path):
    server = raw("s", ["t"], helper=True, lingers=True)
    with MCPServers({"s": behind_launcher(server, tmp_path)}) as servers:
        assert names(servers) == {"t"}
        pids = [server.pid, *(each.pid for each in psutil.Process(server.pid).children())]
    assert len(pids) > 1
    eventually(lambda: all(map(is_gone, pids)))


@on_windows
def test_arguments_pass_through_a_cmd_launcher_as_text(raw, tmp_path):
    server = raw("s", ["t"])
    server.connection["args"] += AWKWARD
    with MCPServers({"s": behind_launcher(server, tmp_path)}) as servers:
        assert servers.errors == {}
    assert server.launches[0]["arguments"] == AWKWARD


@on_windows
def test_a_line_break_is_not_passed_to_a_cmd_launcher(raw, tmp_path):
    server = raw("s", ["t"])
    server.connection["args"].append("a\nb")
    with MCPServers({"s": behind_launcher(server, tmp_path)}) as servers:
        assert "several lines" in str(servers.errors["s"])


@pytest.fixture
def selector_policy():
    """Jupyter and psycopg set this."""
    asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    yield
    asyncio.set_event_loop_policy(None)


@on_windows
def test_a_server_starts_under_the_selector_policy(raw, selector_policy):
    async def use():
        async with MCPServers(connections(raw("s", ["t"]))) as servers:
            return await servers.tools[0].ainvoke({})

    assert '"server": "s"' in str(asyncio.run(use()))


@on_windows
def test_a_server_ends_with_a_program_that_is_killed(raw):
    server = raw("s", ["t"], lingers=True)
    program = f"""
import time
from langchain_toolsearch import MCPServers
with MCPServers({connections(server)!r}):
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        eventually(lambda: "tools/list" in server.methods, 300)
        process.kill()
    eventually(lambda: is_gone(server.pid))
