"""The tokens that an earlier release's `login` left are found, and go on working."""

import json
import tarfile

import pytest
from platformdirs import user_state_path

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.auth.oauth.token_store import TokenFile, TokenStore

from ..samples import ROOT
from ..servers import run
from ..servers.guarded import GuardedServer


@pytest.fixture
def stored(state_folder):
    """Unpack the sample, and return its file of tokens."""
    folder = user_state_path("langchain-toolsearch")
    with tarfile.open(ROOT / "tests/stored/login-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    [file] = folder.glob("tokens/*.json")
    return file


def url_in(file):
    return json.loads(file.read_text())["refresh"]["form"]["resource"]


def test_the_file_is_found_under_the_name_that_the_release_gave_it(stored):
    tokens = TokenStore("crm", url_in(stored)).file.read()
    assert tokens.access_token == json.loads(stored.read_text())["access_token"]


def test_its_refresh_token_gets_new_tokens_that_the_next_program_uses(stored, tmp_path, request):
    service = GuardedServer()
    request.addfinalizer(service.stop)
    service._grants["refresh-1"] = {"person": "old ann"}
    # The service is at another port than it was then.
    url = service.connection["url"]
    moved = stored.read_text().replace(url_in(stored).removesuffix("/mcp"), service.base)
    TokenFile(url).path.write_text(moved)
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": {"url": url}}}))
    for _ in range(2):
        with MCPServers.from_file(tmp_path / "mcp.json") as servers:
            assert run(servers.tools[0]).text == "old ann"
    assert len(service.token_forms) == 1
