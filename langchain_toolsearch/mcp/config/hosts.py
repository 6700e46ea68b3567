"""MCP hosts, such as editors: which one a config file belongs to, and how it reads the file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .values import Table


@dataclass(frozen=True)
class Host:
    name: str
    paths: tuple[str, ...] = ()
    own_keys: tuple[str, ...] = ()
    timeout_unit: Literal["s", "ms"] | None = None
    variables: Literal["none", "braced", "also bare"] = "braced"
    redirect_uri: str = ""
    """Where the browser returns to after a sign-in, if an entry has a client but no address."""


CLAUDE_CODE = Host(
    "Claude Code",
    (".mcp.json", ".claude.json", ".claude-plugin/*", ".claude/*"),
    timeout_unit="ms",
    redirect_uri="http://localhost:0/callback",
)
GEMINI = Host(
    "Gemini CLI",
    (".gemini/settings.json", "gemini-extension.json"),
    own_keys=("httpUrl", "trust", "includeTools", "excludeTools"),
    timeout_unit="ms",
    variables="also bare",
    redirect_uri="http://localhost:7777/oauth/callback",
)
CLINE = Host("Cline", ("cline_mcp_settings.json",), timeout_unit="s")
CODEX = Host("Codex", ("*.toml",), variables="none")
ZED = Host("Zed", timeout_unit="s", variables="none")
# Claude Desktop, VS Code, Cursor and Windsurf agree on all of the above, and document no timeout.
OTHER = Host("other")

_HOSTS = (CODEX, CLAUDE_CODE, GEMINI, CLINE)
_SETTINGS_FOLDERS = (
    *(".vscode", ".cursor", ".gemini", ".codex", ".zed", ".windsurf", ".cline", ".roo"),
    *(".claude", ".claude-plugin"),
)
_USER_FILES = (".claude.json", "zed/settings.json", "Zed/settings.json", "User/*.json")


def host_of(file: Path, document: Table, entry: Table) -> Host:
    if "context_servers" in document:
        return ZED
    by_path = (h for h in _HOSTS if any(map(file.match, h.paths)))
    by_keys = (h for h in _HOSTS if any(key in entry for key in h.own_keys))
    return next(by_path, None) or next(by_keys, OTHER)


def root_of(file: Path) -> Path:
    """Return the folder of the project, plugin or extension that holds the file."""
    return file.parent.parent if file.parent.name in _SETTINGS_FOLDERS else file.parent


def is_plugin(file: Path) -> bool:
    in_plugin = file.name in (".mcp.json", "plugin.json")
    return in_plugin and (root_of(file) / ".claude-plugin").is_dir()


def workspace_of(file: Path) -> Path:
    """Return the folder in which servers start. For a user's or plugin's file, it is the cwd."""
    in_home = file.parent.name in _SETTINGS_FOLDERS and root_of(file) == Path.home()
    is_shared = in_home or is_plugin(file) or file.name == "gemini-extension.json"
    return Path.cwd() if is_shared or any(map(file.match, _USER_FILES)) else root_of(file)
