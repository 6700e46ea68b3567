"""The MCP files of Claude Desktop, Claude Code, Cursor and VS Code, as adapter connections."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from ..errors import ConfigError
from ..files.reading import parse_json, read_text

Connection = Mapping[str, Any]

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_TRANSPORTS = {
    "stdio": "stdio",
    "sse": "sse",
    "http": "streamable_http",
    "streamablehttp": "streamable_http",
    "ws": "websocket",
    "websocket": "websocket",
}


def read_config(path: str | os.PathLike[str]) -> dict[str, Connection]:
    return connections_from(parse_json(read_text(path), path), path)


def connections_from(values: list[Any], path: str | os.PathLike[str]) -> dict[str, Connection]:
    if len(values) != 1 or (servers := servers_in(values[0])) is None:
        raise ConfigError(f'{path} lists no servers. They go under "mcpServers" or "servers".')
    file = Path(path).expanduser().absolute()
    in_editor_folder = file.parent.name in (".vscode", ".cursor")
    workspace = file.parent.parent if in_editor_folder else file.parent
    connections = {}
    for name, entry in servers.items():
        try:
            if not isinstance(entry, dict):
                raise ConfigError("its entry must be an object")
            if _flag(entry, "enabled", True) and not _flag(entry, "disabled", False):
                connections[name] = _Entry(entry, workspace).connection()
        except ConfigError as error:
            raise ConfigError(f"{path}, server {name!r}: {str(error).rstrip('.')}.") from None
    return connections


def servers_in(document: object) -> dict[str, Any] | None:
    """A config's entries by server name, or None if the document is not a config."""
    if not isinstance(document, dict):
        return None
    for key in ("mcpServers", "servers"):
        if isinstance(servers := document.get(key), dict):
            return servers
    # VS Code's settings.json
    return servers_in(document.get("mcp"))


def check_connection(name: object, connection: object) -> None:
    """Refuse a connection that no retry could make work."""
    if not isinstance(name, str) or not name:
        raise ConfigError(f"A server's name must be a non-empty string, not {name!r}.")
    transport = connection.get("transport") if isinstance(connection, Mapping) else None
    if not isinstance(connection, Mapping) or _transport(transport) is None:
        raise ConfigError(
            f'Server {name!r} needs a "transport": "stdio", "streamable_http", "sse" or '
            '"websocket". To read an editor\'s file, use MCPServers.from_file.'
        )
    needed = "command" if transport == "stdio" else "url"
    if not connection.get(needed):
        raise ConfigError(f'Server {name!r} uses {transport}, so it needs a "{needed}".')


def _transport(spelling: object) -> str | None:
    return _TRANSPORTS.get(re.sub(r"[-_\s]", "", str(spelling)).lower())


def _flag(entry: dict[str, Any], key: str, default: bool) -> bool:
    value = str(entry.get(key, default)).lower()
    if value not in ("true", "false", "none"):
        raise ConfigError(f'"{key}" must be true or false')
    return default if value == "none" else value == "true"


class _Entry:
    """One server. Its errors name keys and variables, and never quote a value."""

    def __init__(self, entry: dict[str, Any], workspace: Path) -> None:
        self._entry = entry
        self._workspace = workspace
        self._variables = {
            **os.environ,
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def connection(self) -> Connection:
        url = self._text("url") or self._text("serverUrl")
        if stated := self._entry.get("type") or self._entry.get("transport"):
            transport = _transport(stated)
        elif "command" in self._entry or not url:
            transport = "stdio"
        else:
            is_sse = url.split("?")[0].rstrip("/").endswith("/sse")
            transport = "sse" if is_sse else "streamable_http"
        if transport is None:
            raise ConfigError('"type" must be "stdio", "http", "sse" or "ws"')
        if transport == "stdio":
            return self._stdio()
        if not url:
            raise ConfigError('it needs a "url"')
        headers = self._table("headers")
        return {"transport": transport, "url": url} | ({"headers": headers} if headers else {})

    def _stdio(self) -> Connection:
        command, arguments = self._text("command"), self._entry.get("args") or []
        if not command:
            raise ConfigError('it needs a "command" or a "url"')
        if not isinstance(arguments, list):
            raise ConfigError('"args" must be a list, with one item for each argument')
        connection: dict[str, Any] = {
            "transport": "stdio",
            "command": command,
            "args": [self._expanded(argument, "args") for argument in arguments],
        }
        environment: dict[str, str] = {}
        if env_file := self._text("envFile"):
            values = dotenv_values(stream=io.StringIO(read_text(self._workspace / env_file)))
            environment = {key: value for key, value in values.items() if value is not None}
        if environment := environment | self._table("env"):
            connection["env"] = environment
        if folder := self._text("cwd"):
            connection["cwd"] = str(self._workspace / Path(folder).expanduser())
        return connection

    def _text(self, key: str) -> str:
        return self._expanded(self._entry.get(key) or "", key).strip()

    def _table(self, key: str) -> dict[str, str]:
        table = self._entry.get(key) or {}
        if not isinstance(table, dict):
            raise ConfigError(f'"{key}" must be an object')
        return {name: self._expanded(v, key) for name, v in table.items() if v is not None}

    def _expanded(self, value: object, key: str) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            raise ConfigError(f'"{key}" must hold text')
        return _VARIABLE.sub(self._value_of, value)

    def _value_of(self, match: re.Match[str]) -> str:
        name, default = match.groups()
        if name.startswith("input:"):
            raise ConfigError(
                f"${{{name}}} is a prompt that only VS Code can show. Use ${{env:NAME}} instead"
            )
        value = self._variables.get(name)
        if default is not None:
            return value or default
        if value is None:
            raise ConfigError(f"the environment variable {name} is not set. Set it, and try again")
        return value
