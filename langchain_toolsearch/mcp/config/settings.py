"""The rules outside an entry that switch its server off, or take tools from it."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from ...errors import ConfigError
from ...files.reading import read_values
from .hosts import CLAUDE_CODE, GEMINI, Host
from .restrictions import EDITORS_READERS, NO_PROMPT, NO_SANDBOX, ToolLimits
from .values import Table, at, flag, names, table

_ALLOWED = ("mcp.allowed", "allowMCPServers", "allowedMcpServers")
_DENIED = (
    *("mcp.excluded", "excludeMCPServers"),
    *("disabledMcpServers", "disabledMcpjsonServers", "deniedMcpServers"),
)


def settings_beside(file: Path, host: Host, workspace: Path) -> list[Table]:
    """Read the project's other files, in which the host records what is disabled."""
    if host is CLAUDE_CODE:
        folder = workspace / ".claude"
        return [_read(folder / name) for name in ("settings.json", "settings.local.json")]
    if host is GEMINI:
        states = _read(file.with_name("mcp-server-enablement.json"))
        return [{"excludeMCPServers": [n for n in states if at(states[n], "enabled") is False]}]
    return []


def _read(file: Path) -> Table:
    values = read_values(file) if file.exists() else []
    return table(values[0], file.name) if values else {}


def switches_off(settings: Table, server: str) -> bool:
    if settings.get("chat.mcp.access") == "none" or settings.get("chat.mcp.enabled") is False:
        return True
    if any(server.lower() in map(str.lower, _servers(settings, key)) for key in _DENIED):
        return True
    if "*" in _claude_rules(settings, "permissions.deny", server):
        return True
    # Versions of Gemini CLI disagree on what this means.
    if at(settings, "mcp.allowed") == []:
        raise ConfigError('"mcp.allowed" is empty. List the servers to use, or remove it')
    return any(
        at(settings, k) is not None and server not in _servers(settings, k) for k in _ALLOWED
    )


def _servers(settings: Table, key: str) -> list[str]:
    listed = at(settings, key)
    if isinstance(listed, list):
        listed = [at(item, "serverName") or item for item in listed]
    return names(listed, key)


def limit_by_settings(limits: ToolLimits, settings: Table, server: str) -> None:
    limits.exclude(_claude_rules(settings, "permissions.deny", server), "permissions.deny")
    for tool in _claude_rules(settings, "permissions.ask", server):
        if tool == "*":
            raise ConfigError(f'"permissions.ask" {NO_PROMPT}')
        limits.needs_approval(tool, "permissions.ask")
    for key in ("tools.exclude", "excludeTools"):
        limits.exclude(_gemini_rules(settings, key, server), key)
    if "context_servers" in settings:
        _limit_by_zed_profile(limits, settings, server)
        _limit_by_zed_permissions(limits, settings, server)


def refuse_sandbox(settings: Table) -> None:
    """Raise if Gemini CLI's sandbox is on, since it would also confine the servers."""
    for key in ("tools.sandbox", "sandbox"):
        # VS Code's object of rules applies only to entries with "sandboxEnabled".
        value = at(settings, key)
        if at(value, "enabled") if isinstance(value, dict) else value:
            raise ConfigError(f'"{key}" {NO_SANDBOX}')


def _claude_rules(settings: Table, key: str, server: str) -> list[str]:
    """Return the tools that rules such as `mcp__server__tool` name, with `*` for all."""
    spelling, tools = re.sub(r"[^A-Za-z0-9_-]", "_", server), []
    for rule in names(at(settings, key), key):
        match = re.fullmatch(r"mcp__(.+?)(?:__(.+))?", rule)
        if rule.startswith(prefix := f"mcp__{spelling}__"):
            tools.append(rule.removeprefix(prefix))
        elif match and (fnmatchcase(spelling, match[1]) or match[1] == server):
            tools.append(match[2] or "*")
        elif (tool := rule.partition("(")[0]) in EDITORS_READERS:
            tools.append(tool)
    return tools


def _gemini_rules(settings: Table, key: str, server: str) -> list[str]:
    """Return the tools in one of Gemini CLI's lists, without this server's prefix."""
    return [
        rule.removeprefix(f"mcp_{server}_").removeprefix(f"{server}__")
        for rule in names(at(settings, key), key)
        if not rule.startswith(("run_shell_command(", "ShellTool("))
    ]


def _limit_by_zed_profile(limits: ToolLimits, settings: Table, server: str) -> None:
    key = "agent.profiles"
    name = str(at(settings, "agent.default_profile") or "write")
    profile = table(table(at(settings, key), key).get(name), key)
    tools = table(at(table(profile.get("context_servers"), key).get(server), "tools"), key)
    limits.exclude([tool for tool in tools if not flag(tools[tool], key)], key)
    if not flag(profile.get("enable_all_context_servers"), key, default=name == "write"):
        limits.keep_only(tool for tool in tools if flag(tools[tool], key))


def _limit_by_zed_permissions(limits: ToolLimits, settings: Table, server: str) -> None:
    key, prefix = "agent.tool_permissions", f"mcp:{server}:"
    rules = {
        name.removeprefix(prefix): table(rule, key)
        for name, rule in table(at(settings, f"{key}.tools"), key).items()
        if name.startswith(prefix)
    }
    for tool, rule in rules.items():
        if rule.get("default") == "deny" or rule.get("always_deny"):
            limits.exclude([tool], key)
        elif rule.get("default") == "confirm" or rule.get("always_confirm"):
            limits.needs_approval(tool, key)
    if at(settings, f"{key}.default") == "deny":
        limits.keep_only(tool for tool in rules if rules[tool].get("default") == "allow")
