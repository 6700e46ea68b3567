"""How a stdio entry's program is found, and which variables it gets."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from langchain_toolsearch import MCPServers
from langchain_toolsearch.mcp.config import read_config

from ...servers import connections, names


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    for name in ("run it", "run it.exe"):
        shutil.copy(sys.executable, folder / name)
    return folder


def written(project, **entry):
    (project / "mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    return project / "mcp.json"


@pytest.mark.parametrize(
    ("command", "program", "arguments"),
    [
        ("no-such-npx -y some-server", "no-such-npx", ["-y", "some-server"]),
        (r"""tool "a b" C:\x 'c#d'""", "tool", ["a b", r"C:\x", "c#d"]),
        ("tool ${workspaceFolder}/a.js", "tool", ["PROJECT/a.js"]),
        ("PROJECT/run it", "PROJECT/run it", []),
        ("./run it --fast", "PROJECT/run it", ["--fast"]),
        ("${workspaceFolder}/run it --fast", "PROJECT/run it", ["--fast"]),
        ('"PROJECT/not built" --fast', "PROJECT/not built", ["--fast"]),
        ("PROJECT/not built", "PROJECT/not built", []),
    ],
)
def test_a_command_may_hold_its_arguments_and_a_path_may_hold_spaces(
    project, command, program, arguments
):
    def placed(text):
        return text.replace("PROJECT", str(project))

    connection = read_config(written(project, command=placed(command), args=["last"]))["s"]
    assert Path(connection["command"]) == Path(placed(program))
    assert connection["args"] == [*map(placed, arguments), "last"]


def test_a_quote_that_is_not_closed_costs_only_its_entry(project):
    assert "never closed" in str(read_config(written(project, command='tool "a b'))["s"])


def test_a_server_whose_command_holds_its_arguments_starts(raw, project):
    connection = raw("s", ["t"]).connection
    line = " ".join([connection["command"], *(f'"{each}"' for each in connection["args"])])
    with MCPServers.from_file(written(project, command=line)) as servers:
        assert names(servers) == {"t"}


def test_a_server_inherits_proxy_and_certificate_variables_and_no_others(raw, monkeypatch):
    passed = {"HTTPS_PROXY": "http://proxy.test:1", "NODE_EXTRA_CA_CERTS": "ca.pem"}
    for name, value in (passed | {"OPENAI_API_KEY": "sk-1", "http_proxy": "http://a.test"}).items():
        monkeypatch.setenv(name, value)
    server = raw("s", ["t"])
    server.connection["env"] = {"HTTP_PROXY": "http://own.test"}
    with MCPServers(connections(server)):
        environment = server.launches[0]["environment"]
    assert passed.items() <= environment.items()
    assert "OPENAI_API_KEY" not in environment
    assert [v for k, v in environment.items() if k.lower() == "http_proxy"] == ["http://own.test"]
