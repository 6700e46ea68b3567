import json
import webbrowser
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.cli import _run

from ....servers import run
from ....servers.guarded import GuardedServer


@pytest.fixture
def service():
    server = GuardedServer()
    yield server
    server.stop()


class Person:
    """Someone with an MCP file and a browser, who agrees to whatever a sign-in page asks."""

    def __init__(self, folder, url, capsys):
        self._folder, self._url, self._capsys = folder, url, capsys
        self.has(crm={})

    def has(self, file="mcp.json", **entries):
        self.file = self._folder / file
        self.file.parent.mkdir(exist_ok=True)
        servers = {name: {"url": self._url, **entry} for name, entry in entries.items()}
        self.file.write_text(json.dumps({"mcpServers": servers}))

    def types(self, command, server="crm", *options):
        code = _run([command, str(self.file), server, *map(str, options)])
        return SimpleNamespace(code=code, said="".join(self._capsys.readouterr()))

    def logs_in(self, *arguments):
        done = self.types("login", *arguments)
        assert done.code == 0, done.said

    def is_known_as(self):
        """What each entry's `whoami` answers, or else why it has no tools."""
        with MCPServers.from_file(self.file) as servers:
            answers = {t.metadata["mcp"]["server"]["name"]: run(t).text for t in servers.tools}
            return answers | {name: str(error) for name, error in servers.errors.items()}


@pytest.fixture
def person(service, tmp_path, state_folder, monkeypatch, capsys):
    monkeypatch.setattr(webbrowser, "open", build_opener(ProxyHandler({})).open)
    return Person(tmp_path, service.connection["url"], capsys)
