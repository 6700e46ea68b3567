import asyncio
import json
import logging
import shlex
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch

from ..agents import Driver, find
from ..servers import IS_WINDOWS, WITH_FASTMCP, Served, free_port, named, run
from . import command

BROWSER = """
import pathlib, sys, urllib.request
pathlib.Path(__file__).with_name("opened").touch()
urllib.request.urlopen(sys.argv[1])
"""


@pytest.fixture(scope="module")
def hosted_server():
    with Served(WITH_FASTMCP, "team", "oauth") as server:
        yield server


@pytest.fixture
def hosted(hosted_server, tmp_path, state_folder, monkeypatch):
    hosted_server.control(reset=True)
    hosted_server.file = tmp_path / "mcp.json"
    entries = {
        "hr": {"url": hosted_server.connection["url"]},
        "local": {"command": "x", "disabled": True},
    }
    hosted_server.file.write_text(json.dumps({"mcpServers": entries}))
    # It follows the redirects, as a person who agrees would, and leaves a mark.
    browser = tmp_path / "browser.py"
    browser.write_text(BROWSER)
    line = shlex.join([Path(sys.executable).as_posix(), browser.as_posix()])
    monkeypatch.setenv("BROWSER", f"{line} %s")
    return hosted_server


def login(hosted, *options, **environment):
    done = command("login", hosted.file, "hr", *options, **environment)
    assert done.returncode == 0 and "Signed in to hr" in done.stdout, done.stderr
    return done


def notes(servers):
    return run(named(servers, "search_notes"))


def token_file(tmp_path):
    [file] = (tmp_path / "state").rglob("*.json")
    return file


def test_tokens_are_private_used_and_removed(hosted, tmp_path, caplog):
    done, file = login(hosted), token_file(tmp_path)
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)]
    # On Windows the user's profile folder keeps others out.
    assert IS_WINDOWS or modes == [0o600, 0o700]
    token = json.loads(file.read_text())["access_token"]
    assert "search_notes" in command("tools", hosted.file).stdout
    caplog.set_level(logging.DEBUG)
    with MCPServers.from_file(hosted.file) as servers:
        assert notes(servers).status == "success"
        assert "***" in run(named(servers, "leak")).text
        assert "Signed out" in command("logout", hosted.file, "hr").stdout and not file.exists()
        assert "Sign in again with `langchain-toolsearch login FILE hr`" in notes(servers).text
    assert token not in done.stdout + done.stderr + caplog.text
    assert "not signed in" in command("logout", hosted.file, "hr").stdout


def test_a_library_call_opens_no_browser_and_takes_up_a_later_login(hosted, tmp_path):
    index = ToolIndex(strategy="keyword")
    with MCPServers.from_file(hosted.file, index=index) as servers:
        assert "langchain-toolsearch login" in str(servers.errors["hr"])
        said = Driver("agent", "sync", ToolSearch(index), [find("notes"), "ok"]).run().results[0]
        assert "sign in again" in said.text and "down" not in said.text
        assert not (tmp_path / "opened").exists()
        login(hosted)
        asyncio.run(servers.refresh())
        assert notes(servers).status == "success"


def test_a_rejected_token_is_refreshed_once_however_many_use_it(hosted):
    login(hosted)
    with MCPServers.from_file(hosted.file) as one, MCPServers.from_file(hosted.file) as other:
        for refreshes in (1, 2):
            hosted.control(forget=["access_tokens"])
            with ThreadPoolExecutor(8) as pool:
                assert {each.status for each in pool.map(notes, [one, other] * 4)} == {"success"}
            assert hosted.control()["refreshes"] == refreshes
        hosted.control(forget=["access_tokens", "refresh_tokens"])
        assert "Sign in again" in notes(one).text


def test_a_token_is_refreshed_before_it_expires(hosted, tmp_path):
    login(hosted)
    file = token_file(tmp_path)
    stored = json.loads(file.read_text())
    assert 3000 < stored["renew_at"] - time.time() < 3600
    file.write_text(json.dumps(stored | {"renew_at": 0}))
    with MCPServers.from_file(hosted.file) as servers:
        assert notes(servers).status == "success" and hosted.control()["refreshes"] == 1


def test_an_outage_of_the_sign_in_service_loses_no_token(hosted, tmp_path):
    login(hosted)
    file = token_file(tmp_path)
    stored = json.loads(file.read_text())
    stored["refresh"]["url"] = f"http://127.0.0.1:{free_port()}/token"
    file.write_text(text := json.dumps(stored | {"renew_at": 0}))
    with MCPServers.from_file(hosted.file) as servers:
        assert notes(servers).status == "success"
        hosted.control(forget=["access_tokens"])
        assert "Try again later" in notes(servers).text and file.read_text() == text


def test_tokens_go_only_to_their_own_url(hosted, web):
    login(hosted)
    seen = []
    other = web(fault=lambda message, reply: seen.append(reply.headers.get("authorization")))
    hosted.file.write_text(json.dumps({"mcpServers": {"hr": {"url": other.connection["url"]}}}))
    with MCPServers.from_file(hosted.file) as servers:
        assert servers.errors == {} and set(seen) == {None}
    done = command("login", hosted.file, "hr")
    assert done.returncode == 3 and "Traceback" not in done.stderr


def test_a_damaged_token_file_costs_only_a_new_login(hosted, tmp_path):
    login(hosted)
    token_file(tmp_path).write_text('{"access_token": "secret-12345"')
    with MCPServers.from_file(hosted.file) as servers:
        said = str(servers.errors["hr"])
    assert "damaged" in said and "login" in said and "secret" not in said
    login(hosted)


def test_a_client_that_was_registered_by_hand(hosted):
    port = free_port()
    about = {
        "redirect_uris": [f"http://127.0.0.1:{port}/callback"],
        "token_endpoint_auth_method": "client_secret_post",
    }
    headers = {"Content-Type": "application/json"}
    with urlopen(Request(f"{hosted.base}/register", json.dumps(about).encode(), headers)) as reply:
        app = json.load(reply)
    options = ["--client-id", app["client_id"], "--port", port]
    login(hosted, *options, MCP_CLIENT_SECRET=app["client_secret"])
    hosted.control(forget=["access_tokens"])
    with MCPServers.from_file(hosted.file) as servers:
        assert notes(servers).text == f"notes for {app['client_id']}"


def test_a_refusal_and_a_wrong_name_are_reported(hosted, tmp_path):
    hosted.control(deny=True)
    done = command("login", hosted.file, "hr")
    assert done.returncode == 3 and "access_denied" in done.stderr
    assert "Traceback" not in done.stderr and not [*tmp_path.glob("state/**/*.json")]
    done = command("login", hosted.file, "hq")
    assert done.returncode == 2 and "['hr']" in done.stderr
