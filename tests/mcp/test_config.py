import json

import pytest

from langchain_toolsearch import ConfigError, MCPServers
from langchain_toolsearch.mcp.config import read_config

from ..servers import names

EDITED_BY_HAND = r"""
// VS Code
{
  "inputs": [],
  "servers": {
    "files": {"command": "npx", "args": ["C:\\Users\\Zoë", "${workspaceFolder}", 8080,],
              "env": {"KEY": "${env:MY_KEY}", "LEVEL": "${UNSET_HERE:-info}", "DEBUG": true}},
    /* "old": {"command": "x"}, */
    "off": {"command": "${UNSET_HERE}", "disabled": true},
    "also off": {"command": "x", "enabled": false},
    "web": {"type": "http", "url": "https://x.test/a//b,]", "headers": {"A": "Bearer ${MY_KEY}"}},
  },
}
"""


def write(tmp_path, entry):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    return tmp_path / "mcp.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_and_windows_save_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("MY_KEY", 'k"\\')
    file = tmp_path / ".vscode" / "mcp.json"
    file.parent.mkdir()
    file.write_text(EDITED_BY_HAND, encoding=encoding, newline="\r\n")
    assert read_config(file) == {
        "files": {
            "transport": "stdio",
            "command": "npx",
            "args": ["C:\\Users\\Zoë", str(tmp_path), "8080"],
            "env": {"KEY": 'k"\\', "LEVEL": "info", "DEBUG": "true"},
        },
        "web": {
            "transport": "streamable_http",
            "url": "https://x.test/a//b,]",
            "headers": {"A": 'Bearer k"\\'},
        },
    }


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"url": "http://x.test/mcp"}, "streamable_http"),
        ({"url": "http://x.test/sse/?a=1"}, "sse"),
        ({"url": "http://x.test/", "transport": "sse"}, "sse"),
        ({"serverUrl": "http://x.test/sse", "type": "streamable-http"}, "streamable_http"),
        ({"command": "x", "type": "STDIO"}, "stdio"),
    ],
)
def test_the_transport_is_stated_or_inferred(tmp_path, entry, transport):
    assert read_config(write(tmp_path, entry))["s"]["transport"] == transport


def test_an_env_file(tmp_path):
    (tmp_path / ".env").write_text("A=1\nB='two'\n")
    file = write(tmp_path, {"command": "x", "envFile": ".env", "env": {"A": "3"}})
    assert read_config(file)["s"]["env"] == {"A": "3", "B": "two"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "x", "env": {"A": "${env:UNSET_HERE}"}}, "variable UNSET_HERE is not set"),
        ({"command": "x", "args": ["${input:key}"]}, "only VS Code"),
        ({"command": "x", "args": "--key hunter2"}, "must be a list"),
        ({"type": "pigeon", "url": "hunter2"}, '"type" must be'),
        ({"type": "http"}, '"url"'),
        ({}, '"command" or a "url"'),
        ("hunter2", "must be an object"),
    ],
)
def test_a_bad_entry_names_its_server_and_cause_and_no_value(tmp_path, entry, message):
    with pytest.raises(ConfigError, match=f"server 's'.*{message}") as raised:
        read_config(write(tmp_path, entry))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"s": {\n"command": "C:\\Users"}}}', "line 2.*backslash"),
        ('{"mcpServers": {"s": {"command": "a"}, "s": {"command": "b"}}}', "'s' twice"),
        ('{"tools": []}', "lists no servers"),
        ("", "lists no servers"),
    ],
)
def test_a_bad_file(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_config(tmp_path / "mcp.json")


def test_from_file_starts_the_servers(tmp_path, raw):
    with MCPServers.from_file(write(tmp_path, raw("s", ["a"]).connection)) as servers:
        assert names(servers) == {"a"}
