"""Stdio servers that misbehave."""

import asyncio
import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.transport import framing

from ...servers import (
    Callbacks,
    connections,
    eventually,
    is_gone,
    named,
    names,
    on_posix,
    reached,
    run,
)

RESULT = '"result": {"content": [{"type": "text", "text": "%s"}]}'


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ('{"jsonrpc": "2.0", "id": ID, ' + RESULT % r"caf\ud83d" + "}", "caf\ufffd"),
        ('{"jsonrpc": "2.0", "id": ID, ' + RESULT % "café" + "}", "caf\ufffd"),
        ('working\n....{"jsonrpc": "2.0", "id": ID, ' + RESULT % "done" + "}", "done"),
        ('{ "jsonrpc": "2.0", "id": ID, ' + RESULT % "spaced" + " }", "spaced"),
        ('\xef\xbb\xbf{\t"jsonrpc": "2.0", "id": ID, ' + RESULT % "marked" + "}\r", "marked"),
        ('{"jsonrpc": "2.0", "id": ID, "result": {"content": [}', "not a valid message"),
        ('{"result": ' + "[" * 999 + "]" * 999 + ', "jsonrpc": "2.0", "id": ID}', "too deeply"),
        ('{"jsonrpc": "2.0", "id": ID, ' + RESULT % ("x" * 2**21) + "}", "over the limit"),
    ],
    ids=["half a character", "Latin-1", "dots", "a space", "a BOM", "no JSON", "deep", "large"],
)
def test_an_odd_answer_is_mended_or_fails_at_once_and_the_session_stays(
    raw, line, read, monkeypatch
):
    monkeypatch.setattr(framing, "MAX_MESSAGE", 2**20)
    server = raw("s", ["t"], line=line)
    with MCPServers(connections(server), call_timeout=30) as servers:
        assert read in run(servers.tools[0]).text
        server.set(["t"])
        assert reached(run(servers.tools[0])) == ("s", "t") and len(server.starts) == 1


def test_a_result_of_50_mb_arrives(raw):
    text = "x" * 50_000_000
    server = raw("s", ["t"], result={"content": [{"type": "text", "text": "x"}]}, times=len(text))
    with MCPServers(connections(server)) as servers:
        assert run(servers.tools[0]).text == text


def test_a_busy_server_is_told_of_a_timeout_and_left_to_finish(raw):
    server = raw("s", ["t"], call_delay=1.5)
    with MCPServers(connections(server), call_timeout=0.2) as servers:
        assert "timed out" in run(servers.tools[0]).text
        eventually(lambda: "notifications/cancelled" in server.methods)
        assert servers.errors == {} and len(server.starts) == 1 and "ping" not in server.methods


async def test_a_server_is_told_of_a_cancelled_call(raw):
    server = raw("s", ["t"], call_delay=0.5)
    async with MCPServers(connections(server)) as servers:
        calling = asyncio.create_task(servers.tools[0].ainvoke({}))
        await asyncio.to_thread(eventually, lambda: server.calls)
        calling.cancel()
        await asyncio.to_thread(eventually, lambda: "notifications/cancelled" in server.methods)


@on_posix
def test_ctrl_c_ends_a_sync_call_while_the_server_still_works(sdk, ctrl_c):
    def press():
        eventually(lambda: server.stalls)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    server = sdk()
    with MCPServers({"s": server.connection}, call_timeout=9_000) as servers:
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            run(named(servers, "stall"), seconds=9_000)
        assert run(named(servers, "count")).text == "1"


def test_a_slow_server_arrives_later_and_is_started_once(raw):
    server = raw("s", ["t"], start_delay=1.5)
    with MCPServers(connections(server), start_timeout=0.3) as servers:
        assert servers.tools == [] and "timed out" in str(servers.errors["s"])
        eventually(lambda: servers.tools and not servers.errors)
    assert len(server.starts) == 1


def test_backoff_grows_for_a_server_that_dies_after_each_listing(raw):
    server = raw("s", ["t"], dies_after="tools/list")
    with MCPServers(connections(server)):
        eventually(lambda: len(server.starts) > 4)
    assert server.starts[4] - server.starts[3] >= 2


def test_an_old_server_that_exits_on_an_unknown_request_still_works(raw):
    with MCPServers(connections(raw("s", ["t"], dies_on="server/discover"))) as servers:
        assert names(servers) == {"t"} and servers.errors == {}


@pytest.mark.parametrize("ending", ["close", "crash"])
def test_no_helper_process_is_left(raw, ending):
    server = raw("s", ["t"], helper=True, call_delay=600 if ending == "crash" else 0)
    with MCPServers(connections(server)) as servers, ThreadPoolExecutor() as pool:
        helpers = [each.pid for each in psutil.Process(server.pid).children()]
        assert helpers
        if ending == "crash":
            calling = pool.submit(run, servers.tools[0])
            eventually(lambda: server.calls)
            server.set(["t"])
            server.kill()
            assert "lost during the call" in calling.result().text
            eventually(lambda: all(map(is_gone, helpers)))
    eventually(lambda: all(map(is_gone, helpers)))


def test_a_launchers_child_serves_and_is_not_left(raw):
    server = raw("s", ["t"], start_delay=0.5, lingers=True)
    command = [server.connection["command"], *server.connection["args"]]
    launch = f"import subprocess; subprocess.Popen({json.dumps(command)})"
    launcher = {"transport": "stdio", "command": sys.executable, "args": ["-S", "-c", launch]}
    with MCPServers({"s": launcher}) as servers:
        time.sleep(0.3)
        assert reached(run(servers.tools[0])) == ("s", "t")
    eventually(lambda: is_gone(server.pid))


def test_an_answer_just_before_the_exit_is_not_lost(raw):
    async def slowly(message, context):
        await asyncio.sleep(0.5)

    notice = {"method": "notifications/message", "params": {"level": "info", "data": "done"}}
    server = raw("s", ["last"], dies_after="tools/call", notices=[notice])
    with MCPServers(connections(server), callbacks=Callbacks(on_logging_message=slowly)) as servers:
        assert run(servers.tools[0]).status == "success"
