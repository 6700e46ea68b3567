import json
from pathlib import Path

import pytest

from langchain_toolsearch.errors import ConfigError
from langchain_toolsearch.mcp.config import SSE_FALLBACK, check_connection, is_config, read_config

EDITED_BY_HAND = r"""
// VS Code
{
  "inputs": [{"id": "port", "type": "promptString", "default": "80"}],
  "servers": {
    "files": {"command": "npx", "args": ["C:\\Users\\Zoë", "${workspaceFolder}", 8080,],
              "env": {"KEY": "${env:MY_KEY}", "LEVEL": "${UNSET_HERE:-info}", "DEBUG": true}},
    /* "old": {"command": "x"}, */
    "off": {"command": "${UNSET_HERE}", "disabled": true},
    "also off": {"command": "x", "enabled": false},
    "web": {"type": "http", "url": "https://x.test:${input:port}/a//b,]",
            "headers": {"A": "Bearer ${MY_KEY}"}},
  },
}
"""
CODEX = """
model = "any"
[mcp_servers.local]
command = "./run"
args = ["${LEFT_ALONE}"]
env = { A = "$MY_KEY" }
env_vars = ["MY_KEY", "UNSET_HERE", { name = "OTHER", source = "local" }]
startup_timeout_ms = 2500
tool_timeout_sec = 90
enabled_tools = ["read", "write", "drop"]
disabled_tools = ["write"]
tools.drop.approval_mode = "prompt"
tools.read.approval_mode = "approve"
[mcp_servers.web]
url = "https://x.test/sse"
bearer_token_env_var = "MY_KEY"
http_headers = { Region = "eu", authorization = "old" }
env_http_headers = { Team = "OTHER", Optional = "UNSET_HERE" }
startup_timeout_sec = 4
[mcp_servers.off]
command = "x"
enabled = false
"""
GEMINI, CLINE, ZED = ".gemini/settings.json", "cline_mcp_settings.json", ".zed/settings.json"
X = {"command": "x"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A project that is neither the home nor the working directory."""
    for name in ("home", "here", "project"):
        (tmp_path / name).mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("MY_KEY", 'k"\\')
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "project"


@pytest.fixture
def write(project):
    def write(name, content):
        file = project / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return file

    return write


@pytest.fixture
def read(write):
    """What becomes of one entry."""

    def read(entry, file="mcp.json", **settings):
        key = "context_servers" if file == ZED else "mcpServers"
        return read_config(write(file, {key: {"s": entry}, **settings})).get("s")

    return read


def limits(connection):
    return connection.get("include_tools"), connection.get("exclude_tools")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_and_windows_save_it(project, write, encoding):
    file = write(".vscode/mcp.json", "")
    file.write_text(EDITED_BY_HAND, encoding=encoding, newline="\r\n")
    assert read_config(file) == {
        "files": {
            "transport": "stdio",
            "command": "npx",
            "args": ["C:\\Users\\Zoë", str(project), "8080"],
            "env": {"KEY": 'k"\\', "LEVEL": "info", "DEBUG": "true"},
            "cwd": str(project),
        },
        "web": {
            "transport": "streamable_http",
            "url": "https://x.test:80/a//b,]",
            "headers": {"A": 'Bearer k"\\'},
        },
    }


def test_a_codex_file_is_read_as_codex_reads_it(project, write, monkeypatch, caplog):
    monkeypatch.setenv("OTHER", "o")
    connections = read_config(write(".codex/config.toml", "\ufeff" + CODEX))
    assert connections == {
        "local": {
            "transport": "stdio",
            "command": str(project / "run"),
            "args": ["${LEFT_ALONE}"],
            "cwd": str(project),
            "env": {"MY_KEY": 'k"\\', "OTHER": "o", "A": "$MY_KEY"},
            "start_timeout": 2.5,
            "call_timeout": 90,
            "include_tools": ["read", "write", "drop"],
            "exclude_tools": ["write", "drop"],
        },
        "web": {
            "transport": "streamable_http",
            "url": "https://x.test/sse",
            SSE_FALLBACK: True,
            "headers": {"Region": "eu", "Team": "o", "Authorization": 'Bearer k"\\'},
            "start_timeout": 4,
        },
    }
    assert "'drop' is left out" in caplog.text
    for name, connection in connections.items():
        check_connection(name, connection)


@pytest.mark.parametrize(
    "entry",
    [
        {"source": "custom", "command": "x", "args": ["${A}"], "env": {"B": "1"}},
        {"command": {"path": "x", "args": ["${A}"], "env": {"B": "1"}}, "settings": {}},
    ],
)
def test_both_of_zeds_command_forms_are_read(project, read, entry):
    assert read(entry, ZED, context_server_timeout=45) == {
        "transport": "stdio",
        "command": "x",
        "args": ["${A}"],
        "env": {"B": "1"},
        "cwd": str(project),
        "call_timeout": 45,
    }


def test_a_plugin_needs_no_wrapper_and_serves_the_open_project(project, write):
    write(".claude-plugin/plugin.json", {"name": "p"})
    entry = {"command": "${CLAUDE_PLUGIN_ROOT}/run", "args": ["${CLAUDE_PROJECT_DIR}"]}
    connections = read_config(write(".mcp.json", {"servers": entry, "bad": 1}))
    assert isinstance(connections["bad"], ConfigError)
    assert connections["servers"] == {
        "transport": "stdio",
        "command": str(project / "run"),
        "args": [str(Path.cwd())],
        "cwd": str(Path.cwd()),
        "env": {"CLAUDE_PLUGIN_ROOT": str(project)},
    }


def test_claudes_user_file_adds_the_servers_of_this_repository_only(write, monkeypatch):
    repository = Path.cwd()
    write(repository / ".git/HEAD", "")
    monkeypatch.chdir(write(repository / "src/a", "").parent)
    local = {"mcpServers": {"a": {"command": "local"}, "c": X}, "disabledMcpServers": ["b"]}
    projects = {"/elsewhere": {"mcpServers": {"d": X}}, str(repository): local}
    write(Path.home() / ".claude.json", {"mcpServers": {"a": X, "b": X}, "projects": projects})
    commands = {name: c["command"] for name, c in read_config("~/.claude.json").items()}
    assert commands == {"a": "local", "c": "x"}


@pytest.mark.parametrize("file", ["mcp.json", ".mcp.json", ".cursor/mcp.json", GEMINI, ZED])
def test_paths_start_from_the_project_or_the_home(project, read, file):
    connection = read({"command": "~/bin/x", "args": ["./server.py", "~/data", "~a"]}, file)
    assert connection["command"] == str(Path.home() / "bin/x")
    assert connection["args"] == ["./server.py", f"{Path.home()}/data", "~a"]
    assert connection["cwd"] == str(project)
    assert read({"command": "./run", "cwd": "sub"}, file)["command"] == str(project / "sub/run")


def test_a_users_own_file_serves_the_working_directory(read):
    connection = read(X | {"args": ["${workspaceFolder}"]}, Path.home() / ".cursor/mcp.json")
    assert connection["args"] == [connection["cwd"]] == [str(Path.cwd())]


def test_a_tilde_for_another_machine_is_left_alone(read):
    assert read({"command": "ssh", "args": ["host", "~/run"]})["args"] == ["host", "~/run"]


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"url": "http://x.test/", "transport": "sse"}, "sse"),
        ({"url": "wss://x.test/"}, "websocket"),
        ({"serverUrl": "http://x.test/sse", "type": "streamable-http"}, "streamable_http"),
        ({"command": "x", "type": "STDIO"}, "stdio"),
        ({"httpUrl": "http://x.test/sse"}, "streamable_http"),
        ({"url": "http://x.test/a", "transportType": "http"}, "streamable_http"),
    ],
)
def test_a_transport_that_is_stated_or_evident_is_the_only_one(read, entry, transport):
    assert read(entry)["transport"] == transport
    assert SSE_FALLBACK not in read(entry)


@pytest.mark.parametrize(
    ("file", "timeout", "start", "call"),
    [
        (GEMINI, 1800, 1.8, 1.8),
        (".mcp.json", 1800, None, 1.8),
        (".mcp.json", 60, None, None),
        (CLINE, 1800, None, 1800),
        (ZED, 1800, None, 1800),
        ("mcp.json", 60, None, 60),
        ("mcp.json", 30000, None, 30),
        ("mcp.json", 1800, None, None),
    ],
)
def test_a_timeout_has_its_programs_unit_or_a_warning(read, caplog, file, timeout, start, call):
    connection = read(X | {"timeout": timeout}, file)
    assert (connection.get("start_timeout"), connection.get("call_timeout")) == (start, call)
    assert ('Write "call_timeout"' in caplog.text) == (call is None)


def test_only_gemini_expands_a_variable_without_braces(read, caplog):
    entry = X | {"env": {"A": "$MY_KEY", "B": "pa$WORD$1$x"}}
    assert read(entry, GEMINI)["env"] == {"A": 'k"\\', "B": "pa$WORD$1$x"}
    assert "UNSET_HERE is not set" in str(read(X | {"args": ["$UNSET_HERE"]}, GEMINI))
    assert not caplog.text
    assert read(entry)["env"] == entry["env"]
    assert 'A in "env" is sent as written' in caplog.text


def test_values_come_from_other_files(read, write):
    write(".env", "A=1\nB='two'\n")
    write(Path.home() / "token", "t\n")
    entry = X | {"envFile": ".env", "env": {"A": "3", "C": "${file:~/token}"}}
    assert read(entry)["env"] == {"A": "3", "B": "two", "C": "t"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"disabledTools": ["a"], "excludeTools": ["b", "a"]}, (None, ["a", "b"])),
        ({"includeTools": ["a", "b"], "tools": ["b", "c"]}, (["b"], None)),
        ({"includeTools": [], "disabledTools": []}, ([], None)),
        ({"tools": ["*"], "autoApprove": ["a"]}, (None, None)),
        ({"tools": {"a": {"enabled": False}, "b": {}}}, (None, ["a"])),
        ({"include_tools": ["a"], "exclude_tools": ["b"]}, (["a"], ["b"])),
        ({"sandboxEnabled": False, "sandbox": {"network": {}}}, (None, None)),
    ],
)
def test_an_entrys_tool_lists_add_up(read, keys, expected):
    assert limits(read(X | keys)) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"mcp": {"allowed": ["a"]}},
        {"mcp": {"allowed": ["a", "B"], "excluded": ["b"]}},
        {"excludeMCPServers": ["B"]},
        {"allowedMcpServers": [{"serverName": "a"}]},
        {"permissions": {"deny": ["mcp__B"]}},
        {"permissions": {"deny": ["mcp__B__*"]}},
    ],
)
def test_the_files_own_lists_switch_servers_off(write, settings):
    assert [*read_config(write(GEMINI, {"mcpServers": {"a": X, "B": X}} | settings))] == ["a"]


def test_claudes_project_settings_limit_its_servers(write):
    rules = {"deny": ["Bash(rm *)", "mcp__a_b__drop", "mcp__c__x"], "ask": ["mcp__a_b__send"]}
    write(".claude/settings.json", {"permissions": rules})
    write(".claude/settings.local.json", {"disabledMcpjsonServers": ["c"]})
    file = write(".mcp.json", {"mcpServers": {"a.b": X, "c": X}})
    assert {n: limits(c) for n, c in read_config(file).items()} == {"a.b": (None, ["drop", "send"])}
    write(".claude/settings.json", "{")
    assert "settings.json, line 1" in str(read_config(file)["a.b"])


def test_geminis_other_settings_limit_its_servers(read, write):
    tools = {"exclude": ["a", "s__b", "mcp_s_c", "run_shell_command(rm)"]}
    assert limits(read(X, GEMINI, tools=tools)) == (None, ["a", "b", "c"])
    assert read({"url": "http://x.test"}, GEMINI, tools={"sandbox": True})["url"] == "http://x.test"
    write(".gemini/mcp-server-enablement.json", {"s": {"enabled": False}})
    assert read(X, GEMINI) is None


def test_zeds_profile_and_permissions_limit_its_servers(read):
    profile = {"context_servers": {"s": {"tools": {"a": True, "b": False}}}}
    assert limits(read(X, ZED, agent={"profiles": {"write": profile}})) == (None, ["b"])
    agent = {"default_profile": "mine", "profiles": {"mine": profile}}
    assert limits(read(X, ZED, agent=agent)) == (["a"], ["b"])
    tools = {"mcp:s:a": {"default": "allow"}, "mcp:s:b": {"default": "deny"}, "mcp:t:c": {}}
    agent = {"tool_permissions": {"default": "deny", "tools": tools}}
    assert limits(read(X, ZED, agent=agent)) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": {"sandbox": "docker"}}, '"tools.sandbox" asks for a sandbox'),
        ({"mcp": {"allowed": []}}, '"mcp.allowed" is empty'),
        ({"mcp": {"excluded": "s"}}, '"mcp.excluded" must be a list'),
        ({"permissions": {"deny": ["mcp__s__drop_*"]}}, '"permissions.deny" holds a pattern'),
        ({"permissions": {"ask": ["mcp__*"]}}, '"permissions.ask" asks before calls'),
        ({"servers": {"s": {"command": "y"}}}, "two lists"),
    ],
)
def test_a_setting_that_cannot_be_honoured_refuses_the_server(read, settings, message):
    assert message in str(read(X, GEMINI, **settings))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (X | {"env": {"A": "hunter2${env:UNSET_HERE}"}}, "variable UNSET_HERE is not set"),
        (X | {"args": ["${input:key}"]}, "${input:key} is a prompt that only VS Code"),
        (X | {"args": ["${A:=hunter2}"]}, '"args" holds a ${...}'),
        (X | {"args": "--key hunter2"}, "must be a list"),
        (X | {"envFile": "hunter2\0"}, '"envFile" is missing'),
        (X | {"sandboxEnabled": True}, '"sandboxEnabled" asks for a sandbox'),
        (X | {"sandbox": {"network": "hunter2"}}, '"sandbox" asks for a sandbox'),
        (X | {"default_tools_approval_mode": "prompt"}, "asks before calls"),
        (X | {"experimental_environment": "remote"}, "another machine"),
        (X | {"excludeTools": ["hunter2*"]}, '"excludeTools" holds a pattern'),
        (X | {"includeTools": ["run(hunter2)"]}, '"includeTools" holds a pattern'),
        (X | {"disabledTools": "hunter2"}, '"disabledTools" must be a list'),
        (X | {"tools": {"exclude": ["hunter2"]}}, '"tools" must be a list'),
        (X | {"disabled": "hunter2"}, "true or false"),
        (X | {"timeout": "hunter2"}, "a number above 0"),
        ({"url": "http://x.test", "bearer_token_env_var": "hunter2"}, "bearer_token_env_var"),
        ({"url": "http://x.test", "headersHelper": "hunter2"}, '"headersHelper"'),
        ({"url": "unix:///hunter2"}, "starts with http://"),
        ({"type": "pigeon", "url": "hunter2"}, '"type" must be'),
        ({"settings": {"token": "hunter2"}}, "only Zed"),
        ({"type": "http"}, '"url"'),
        ({}, '"command" or a "url"'),
        ("hunter2", "must be an object"),
    ],
)
def test_a_bad_entry_costs_only_its_server_and_quotes_no_value(write, entry, message):
    file = write("mcp.json", {"mcpServers": {"z": X, "s": entry, "a": X}})
    connections = read_config(file)
    assert [*connections] == ["z", "s", "a"]
    assert connections["z"]["command"] == connections["a"]["command"] == "x"
    assert isinstance(error := connections["s"], ConfigError)
    assert str(error).startswith(f"{file}, server 's': ") and message in str(error)
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"mcpServers": {"s": {\n"command": "C:\\Users"}}}', "line 2.*backslash"),
        ("a.json", '{"mcpServers": {"s": {"command": "a"}, "s": {"command": "b"}}}', "'s' twice"),
        ("a.json", '{"tools": []}', "lists no servers"),
        ("a.json", '{"mcpservers": {"s": {"command": "a"}}}', "lists no servers"),
        ("a.json", "", "lists no servers"),
        ("a.toml", "[mcp_servers.s]\ncommand = npx", "not valid TOML.*line 2"),
        ("a.toml", 'model = "any"', "lists no servers"),
    ],
)
def test_a_file_that_is_no_config_raises(write, name, text, message):
    with pytest.raises(ConfigError, match=message):
        read_config(write(name, text))


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"name": "run", "parameters": {"command": "string"}}, False),
        ({"function": {"name": "get", "url": "http://x.test"}}, False),
        ({"result": {"tools": [{"name": "a"}]}}, False),
        ({"tools": [{"name": "a"}], "source": {"url": "http://x.test"}}, False),
        ({"get": {"url": "http://x.test", "inputSchema": {}}}, False),
        ({"name": X, "tools": X, "$schema": "s"}, True),
        ({"name": "extension", "mcpServers": {}}, True),
        ({"mcp": {"servers": {"s": X}}}, True),
    ],
)
def test_definitions_and_configs_are_told_apart(document, expected):
    assert is_config([document], "file.json") is expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"transport": "pigeon"}, 'needs a "transport"'),
        ({"transport": "sse"}, 'needs a "url"'),
        ({"disabledTools": ["a"]}, '"disabledTools".*"exclude_tools"'),
        ({"enabled_tools": ["a"]}, '"enabled_tools".*"include_tools"'),
        ({"include_tools": "a"}, "a list of names"),
        ({"exclude_tools": ["drop_*"]}, "exact name"),
        ({"call_timeout": 0}, "above 0"),
        ({"call_timeout": float("nan")}, "above 0"),
        ({"start_timeout": True}, "above 0"),
        ({"disabled": True}, "Leave the server out"),
        ({"sandboxEnabled": True}, "sandbox"),
    ],
)
def test_a_connection_in_code_is_refused_if_a_limit_would_not_hold(keys, message):
    with pytest.raises(ConfigError, match=f"Server 's'.*{message}"):
        check_connection("s", {"transport": "stdio", **X, **keys})


def test_only_headers_that_carry_nothing_are_left_out(read):
    headers = {"Authorization": "Bearer ${UNSET:-}", "X-Key": "${UNSET:-}", "X-Mode": "basic"}
    assert read({"url": "http://x.test", "headers": headers})["headers"] == {"X-Mode": "basic"}
