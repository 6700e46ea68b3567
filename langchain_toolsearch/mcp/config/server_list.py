"""The servers that a file lists, each as a connection or as the reason that it has none."""

import logging
import os
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...files.reading import read_values
from .connections import Connection
from .entry import URL_KEYS, ServerEntry
from .hosts import ZED, host_of, is_plugin, root_of, workspace_of
from .restrictions import ToolLimits, is_off, limit_by_entry, refuse_unsupported
from .settings import limit_by_settings, refuse_sandbox, settings_beside, switches_off
from .values import Table, at
from .variables import Variables

logger = logging.getLogger(__name__)

_LISTS = ("mcpServers", "servers", "mcp.servers", "context_servers", "mcp_servers")
_DEFINITION_KEYS = {"inputSchema", "input_schema", "parameters"}


def read_config(path: str | os.PathLike[str]) -> dict[str, Connection | ConfigError]:
    """Return the enabled servers in the file's order. A bad entry's value is its error."""
    return connections_from(read_values(path), path)


def is_config(values: list[Any], path: str | os.PathLike[str]) -> bool:
    return len(values) == 1 and isinstance(values[0], dict) and bool(_lists(values[0], Path(path)))


def connections_from(
    values: list[Any], path: str | os.PathLike[str]
) -> dict[str, Connection | ConfigError]:
    if not is_config(values, path):
        raise ConfigError(
            f'{path} lists no servers. They go under "mcpServers", "servers", "context_servers" '
            'or "mcp_servers".'
        )
    # We do not resolve symlinks: a link into a dotfiles folder belongs to the project it is in.
    file, document = Path(os.path.normpath(Path(path).expanduser().absolute())), values[0]
    lists = _lists(document, file)
    entries = {name: entry for servers in lists for name, entry in servers.items()}
    local = _claude_project(document).get("mcpServers")
    connections: dict[str, Connection | ConfigError] = {}
    for name, entry in (entries | (local if isinstance(local, dict) else {})).items():
        place = f"{path}, server {name!r}"
        try:
            if any(servers[name] != entries[name] for servers in lists if name in servers):
                raise ConfigError("two lists give it different entries. Keep one")
            if connection := _connection(name, entry, document, file, place):
                connections[name] = connection
        except ConfigError as error:
            connections[name] = ConfigError(f"{place}: {str(error).rstrip('.')}.")
    return connections


def _lists(document: Table, file: Path) -> list[Table]:
    found = (at(document, key) for key in _LISTS)
    lists: list[Table] = [each for each in found if isinstance(each, dict) and not _is_server(each)]
    if lists:
        return lists
    if file.name == ".claude.json":
        return [{}]
    # A plugin's file has no key around its servers, and a tool's definition is an object too.
    entries = {key: value for key, value in document.items() if key != "$schema"}
    if isinstance(document.get("name") or at(document, "function.name"), str):
        return []
    has_only_entries = file.name == ".mcp.json" or all(
        isinstance(e, dict) for e in entries.values()
    )
    return [entries] if has_only_entries and any(map(_is_server, entries.values())) else []


def _is_server(entry: object) -> bool:
    if not isinstance(entry, dict) or _DEFINITION_KEYS & entry.keys():
        return False
    return any(isinstance(entry.get(key), str) for key in ("command", *URL_KEYS))


def _claude_project(document: Table) -> Table:
    """Return what `~/.claude.json` holds for the working directory, or for its repository."""
    if not isinstance(projects := document.get("projects"), dict):
        return {}
    here = Path.cwd()
    repository = next((f for f in (here, *here.parents) if (f / ".git").exists()), here)
    by_folder = {Path(folder): project for folder, project in projects.items()}
    project = by_folder.get(repository) or by_folder.get(here)
    # The list of rejected servers is about the project's .mcp.json, not about this file.
    keys = ("mcpServers", "disabledMcpServers")
    return {key: project.get(key) for key in keys} if isinstance(project, dict) else {}


def _connection(
    name: str, entry: object, document: Table, file: Path, place: str
) -> Connection | None:
    def warn(message: str) -> None:
        logger.warning("%s: %s.", place, message)

    if not name or not isinstance(entry, dict):
        raise ConfigError("its entry must be an object, under a name that is not empty")
    host, workspace = host_of(file, document, entry), workspace_of(file)
    if is_off(entry):
        return None
    settings = [document, _claude_project(document), *settings_beside(file, host, workspace)]
    if any(switches_off(each, name) for each in settings):
        return None
    if host is ZED:
        entry = {"timeout": document.get("context_server_timeout")} | entry
        if isinstance(command := entry.get("command"), dict):
            entry |= command | {"command": command.get("path")}
    refuse_unsupported(entry)
    limits = ToolLimits(warn)
    limit_by_entry(limits, entry)
    for each in settings:
        limit_by_settings(limits, each, name)
    variables = Variables(host, file, workspace, document)
    connection = ServerEntry(entry, document, host, workspace, variables, warn).connection()
    if connection["transport"] == "stdio":
        refuse_sandbox(document)
        if is_plugin(file):
            connection["env"] = {"CLAUDE_PLUGIN_ROOT": str(root_of(file))} | connection.get(
                "env", {}
            )
    return connection | limits.as_keys()
