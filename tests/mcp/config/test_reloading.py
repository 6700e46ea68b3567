import asyncio
import json
import time

import pytest

from langchain_toolsearch import ConfigError, MCPServers, ToolIndex

from ...agents import load
from ...samples import Watched
from ...servers import eventually, is_gone, named, names, reached, run
from ...servers.database import Database
from ..users import bearer, loaded_and_called, of_the_run, talk


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mcp.json"


def write(file, **entries):
    plain = {n: {k: v for k, v in each.items() if k != "transport"} for n, each in entries.items()}
    file.write_text(json.dumps({"mcpServers": plain}))


async def test_only_the_entries_that_changed_are_touched(file, raw, web):
    kept, gone, new = raw("kept", ["read"]), raw("gone", ["wipe"]), raw("new", ["send"])
    old, moved, quiet = web("old", ["read"]), web("moved", ["read"]), web("quiet", ["ping"])
    write(file, kept=kept.connection, gone=gone.connection, crm=old.connection, q=quiet.connection)
    index = ToolIndex(strategy="keyword")
    async with MCPServers.from_file(file, index=index) as servers:
        tool = named(servers, "ping")
        # The order of the entries and of their keys is no change.
        reordered = dict(reversed(kept.connection.items()))
        write(file, new=new.connection, crm=moved.connection, q=quiet.connection, kept=reordered)
        await servers.reload()
        assert {each.name for each in index} == {"read", "alt_1_read", "ping", "send"}
        assert reached(run(index.get("alt_1_read"))) == ("moved", "read")
        assert named(servers, "ping") is tool
        assert len(kept.starts) == 1
        assert quiet.requests.count("tools/list") == 1
        assert is_gone(gone.pid)
        assert not old.sessions
        assert set(servers.status()) == {"kept", "crm", "q", "new"}


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        '{"mcpServers": {"files": {"comm',
        "{}",
        '{"mcpServers": {"files": {"command": "${TOOLSEARCH_NOT_SET}"}}}',
        '{"mcpServers": {"flies": {"comand": "x"}}}',
    ],
)
async def test_a_broken_file_changes_nothing_and_can_be_mended(file, raw, text):
    server, other = raw("files", ["read"]), raw("mail", ["send"])
    write(file, files=server.connection)
    async with MCPServers.from_file(file) as servers:
        file.unlink() if text is None else file.write_text(text)
        with pytest.raises(ConfigError, match=r"mcp\.json"):
            await servers.reload()
        assert (names(servers), servers.errors) == ({"read"}, {})
        write(file, files=server.connection, mail=other.connection)
        await servers.reload()
        assert names(servers) == {"read", "send"}
    assert len(server.starts) == 1


async def test_an_entry_that_was_broken_before_blocks_nothing_and_starts_once_mended(file, raw):
    server, other = raw("files", ["read"]), raw("mail", ["send"])
    write(file, files={"comand": "x"}, junk={})
    async with MCPServers.from_file(file) as servers:
        write(file, files={"comand": "x"}, mail=other.connection)
        await servers.reload()
        assert (names(servers), [*servers.errors]) == ({"send"}, ["files"])
        write(file, files=server.connection, mail=other.connection)
        await servers.reload()
        assert (names(servers), servers.errors) == ({"read", "send"}, {})


async def test_new_restrictions_and_variables_apply(file, raw, web, monkeypatch):
    server, remote = raw("files", ["read", "wipe"]), web()
    keyed = {**remote.connection, "headers": {"X-Key": "${TOOLSEARCH_KEY}"}}
    monkeypatch.setenv("TOOLSEARCH_KEY", "first")
    write(file, files=server.connection, web=keyed)
    async with MCPServers.from_file(file) as servers:
        monkeypatch.setenv("TOOLSEARCH_KEY", "second")
        write(file, files={**server.connection, "excludeTools": ["wipe"]}, web=keyed)
        await servers.reload()
        assert names(servers) == {"read", "act"}
        run(named(servers, "act"))
        assert remote.call_headers[0]["x-key"] == "second"
        write(file, files={**server.connection, "disabled": True}, web=keyed)
        await servers.reload()
        assert names(servers) == {"act"}


async def test_a_call_that_is_under_way_finishes_first(file, web):
    old, new = web("old"), web("new")
    write(file, web=old.connection)
    async with MCPServers.from_file(file) as servers:
        calling = asyncio.create_task(asyncio.to_thread(run, named(servers, "act"), seconds=1))
        await asyncio.to_thread(eventually, lambda: old.calls)
        write(file, web=new.connection)
        await asyncio.gather(servers.reload(), servers.reload())
        assert reached(await calling) == ("old", "act")
        assert reached(run(named(servers, "act"))) == ("new", "act")
    assert new.requests.count("initialize") == 1


async def test_a_server_added_in_code_stays_and_the_folder_may_change(file, web, monkeypatch):
    write(file, web=web().connection)
    monkeypatch.chdir(file.parent)
    async with MCPServers.from_file(file.name) as servers:
        await servers.add("extra", web("extra", ["more"]).connection)
        monkeypatch.chdir(file.parent.parent)
        write(file)
        await servers.reload()
        assert names(servers) == {"more"}


def test_users_move_to_a_changed_entry_and_keep_their_other_sessions(file, web):
    old, new, kept = web("old"), web("new"), web("kept", ["ping"])
    write(file, web=old.connection, kept=kept.connection)
    index = ToolIndex(strategy="keyword")
    options = {"user": of_the_run, "credentials": lambda user, _: bearer(user)}
    with MCPServers.from_file(file, index=index, **options) as servers:
        servers.index = index
        talk(servers, "ann", load("act"))
        write(file, web=new.connection, kept=kept.connection)
        asyncio.run(servers.reload())
        assert reached(talk(servers, "ann", *loaded_and_called("act")).results[-1])[0] == "new"
        assert not old.sessions
    assert kept.requests.count("initialize") == 1


async def test_tools_that_could_not_be_indexed_show_as_failed_and_are_tried_again(file, web):
    write(file)
    index = ToolIndex(embeddings=(embeddings := Watched()))
    async with MCPServers.from_file(file, index=index) as servers:
        embeddings.down = True
        write(file, web=web().connection)
        await servers.reload()
        assert servers.status()["web"].state == "failed"
        embeddings.down = False
        await asyncio.to_thread(eventually, lambda: "act" in index)


async def test_new_servers_name_their_tools_in_order_unless_one_hangs(file, web):
    first, second, hung = web("first"), web("second"), web(kind=Database)
    first.route, hung.hangs = lambda _: time.sleep(0.1), {"*"}
    write(file)
    async with MCPServers.from_file(file, start_timeout=3_600) as servers:
        write(file, first=first.connection, second=second.connection)
        await servers.reload()
        assert reached(run(named(servers, "act")))[0] == "first"
        write(file, hung=hung.connection, other=web("other", ["ping"]).connection)
        reloading = asyncio.create_task(servers.reload())
        await asyncio.to_thread(eventually, lambda: "ping" in names(servers))
        assert servers.status()["hung"].state == "starting"
    await reloading


async def test_a_server_keeps_its_place_in_the_status_while_it_restarts(file, raw, web):
    server, other, seen = raw("files", ["read"]), web(), set()
    write(file, files=server.connection, web=other.connection)
    async with MCPServers.from_file(file) as servers:
        write(file, files={**server.connection, "env": {"A": "1"}}, web=other.connection)
        reloading = asyncio.create_task(servers.reload())
        while not reloading.done():
            seen.add(tuple(servers.status()))
            await asyncio.sleep(0)
    assert seen == {("files", "web")}


async def test_servers_that_have_no_file_say_so():
    async with MCPServers() as servers:
        with pytest.raises(RuntimeError, match="from_file"):
            await servers.reload()
