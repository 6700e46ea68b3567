"""Servers that people use, on whichever SDK is installed."""

import asyncio
import json
import shutil
import subprocess

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, may_destroy
from langchain_toolsearch.scripted import call

from ..agents import BUILDERS, Driver, find, load
from ..programs import program
from ..servers import (
    HERE,
    IS_SDK_2,
    WITH_FASTMCP,
    eventually,
    free_port,
    from_a_registry,
    is_listening,
    named,
    on_sdk_2,
    run,
)

FAST = [*WITH_FASTMCP, str(HERE / "fast.py")]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_reference_servers_list_and_answer(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "note.txt").write_text("tulips")
    npx = ["npx", "--yes"]
    started = {
        "git": from_a_registry("uvx", "mcp-server-git"),
        "files": from_a_registry(*npx, "@modelcontextprotocol/server-filesystem", str(tmp_path)),
        "everything": from_a_registry(*npx, "@modelcontextprotocol/server-everything"),
        "fast": from_a_registry(*FAST, "stdio"),
    }
    with MCPServers(started, start_timeout=300) as servers:
        assert servers.errors == {}
        assert "note.txt" in run(named(servers, "git_status"), repo_path=str(tmp_path)).text
        assert run(named(servers, "read_text_file"), path=f"{tmp_path}/note.txt").text == "tulips"
        assert "hello" in run(named(servers, "echo"), message="hello").text
        assert run(named(servers, "add"), a=1, b=2).text == "3"


def test_a_program_joins_the_reference_servers(tmp_path):
    (tmp_path / "rows.json").write_text('[{"a": 1}, {"a": 2}]')
    (tmp_path / "empty.txt").touch()
    npx, index = ["npx", "--yes"], ToolIndex(strategy="keyword")
    started = {
        "files": from_a_registry(*npx, "@modelcontextprotocol/server-filesystem", str(tmp_path)),
        "everything": from_a_registry(*npx, "@modelcontextprotocol/server-everything"),
        "fast": from_a_registry(*FAST, "stdio"),
    }
    code = f"""
        import json
        folder = {str(tmp_path)!r}
        rows = json.loads((await read_text_file(path=folder + "/rows.json"))["content"])
        total = (await add(a=rows[0]["a"], b=rows[1]["a"]))["result"]
        await write_file(path=folder + "/total.txt", content=str(total))
        missing = False
        try:
            await read_text_file(path=folder + "/missing.txt")
        except RuntimeError as error:
            missing = "ENOENT" in str(error)
        weather = await get_structured_content(location="Chicago")
        empty = (await read_text_file(path=folder + "/empty.txt"))["content"]
        [missing, sorted(weather), empty, await get_sum(a=1, b=2), await get_tiny_image()]
    """
    found = load("get-structured-content", "get-sum", "get-tiny-image")
    replies = [load("read_text_file", "write_file", "add"), found, program(code), "ok"]
    with MCPServers(started, index=index, start_timeout=300):
        search = ToolSearch(index, code=True, needs_approval=may_destroy)
        for kind in BUILDERS:
            # FastMCP's `add` has no annotations, so it may destroy too.
            talk = Driver(kind, "sync", search, replies).run().decide("approve")
            assert talk.asked == ["write_file"]
            last_value = talk.decide("approve").results[-1].text.splitlines()[-1]
            *values, picture = json.loads(last_value)
            keys = ["conditions", "humidity", "temperature"]
            assert values == [True, keys, "", "The sum of 1 and 2 is 3."]
            assert "[The tool returned image/png" in picture
    assert (tmp_path / "total.txt").read_text() == "3"


@pytest.fixture
def fast():
    started = []

    def start(*options):
        port = free_port()
        started.append(subprocess.Popen([*FAST, str(port), *options]))
        eventually(lambda: is_listening(port), 300)
        return {"transport": "streamable_http", "url": f"http://127.0.0.1:{port}/mcp"}

    yield start
    for process in started:
        process.terminate()
        process.wait()


def test_fastmcp_over_http_and_a_server_of_only_the_2026_protocol(fast):
    with MCPServers({"both": fast(), "new": fast("only-2026")}) as servers:
        assert [run(tool, a=1, b=2).text for tool in servers.tools] == ["3"] * (1 + IS_SDK_2)
        assert IS_SDK_2 or "2026-07-28 needs mcp 2" in str(servers.errors["new"])


@on_sdk_2
async def test_langchains_own_client_gets_names_in_one_line(fast):
    from langchain.mcp import MCPAdapter

    index, url = ToolIndex(strategy="keyword"), fast()["url"]
    for server in "ab":
        index.set_server(server, await MCPAdapter(url).list_tools())
    replies = [find("add", server="b"), call("alt_1_add", a="1", b=2), "ok"]
    result = await asyncio.to_thread(Driver("middleware", "async", index, replies).run)
    assert result.results[-1].text == "3"


def test_a_files_restrictions_hold_and_a_bad_entry_costs_only_its_server(raw, tmp_path):
    def entry(label, **more):
        connection = raw(label, ["read", "write"]).connection
        return {"command": connection["command"], "args": connection["args"], **more}

    entries = {
        "a": entry("a", disabledTools=["write"]),
        "b": entry("b", includeTools=["write"]),
        "boxed": entry("boxed", sandboxEnabled=True),
        "unset": entry("unset", env={"KEY": "${NO_SUCH_VARIABLE}"}),
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": entries}))
    with MCPServers.from_file(tmp_path / "mcp.json") as servers:
        assert [json.loads(run(tool).text)["server"] + tool.name for tool in servers.tools] == [
            "aread",
            "bwrite",
        ]
        assert "sandboxEnabled" in str(servers.errors["boxed"])
        assert "NO_SUCH_VARIABLE" in str(servers.errors["unset"])
    assert len(list(tmp_path.glob("*.pid"))) == 2
