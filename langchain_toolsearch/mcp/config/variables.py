"""Expanding `${...}`, `$VAR` and `~` in a config file's values."""

import os
import re
from pathlib import Path

from ...errors import ConfigError
from ...files.reading import read_text
from .hosts import Host, root_of
from .values import Table, at

_REFERENCE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}|\$([A-Za-z_]\w*)", re.ASCII)
# Any other text after a dollar sign may be part of a password, so no message repeats it.
BARE_VARIABLE = re.compile(r"(?<!\w)\$[A-Z_][A-Z0-9_]*\b")


def with_home(text: str) -> str:
    return str(Path.home()) + text[1:] if re.match(r"~($|[/\\])", text) else text


def file_text(path: Path, key: str) -> str:
    try:
        return read_text(path)
    except ConfigError:
        raise ConfigError(f'the file in "{key}" is missing or is not text. Fix its path') from None


class Variables:
    def __init__(self, host: Host, file: Path, workspace: Path, document: Table) -> None:
        self._syntax = host.variables
        self._workspace = workspace
        inputs = document.get("inputs") or at(document, "mcp.inputs")
        self._inputs = {
            f"input:{at(item, 'id')}": at(item, "default")
            for item in (inputs if isinstance(inputs, list) else [])
        }
        in_workspace = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR")
        self._values = {
            **os.environ,
            **dict.fromkeys(in_workspace, str(workspace)),
            **dict.fromkeys(("CLAUDE_PLUGIN_ROOT", "extensionPath"), str(root_of(file))),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
        }

    def expand(self, value: object, key: str) -> str:
        if isinstance(value, int | float):
            return str(value).lower()
        if not isinstance(value, str):
            raise ConfigError(f'"{key}" must hold text')
        if self._syntax == "none":
            return value
        return _REFERENCE.sub(lambda match: self._replacement(match, key), value)

    def _replacement(self, match: re.Match[str], key: str) -> str:
        name, default, bare = match.groups()
        if bare:
            is_meant = bare in self._values or BARE_VARIABLE.match(match.string, match.start())
            return (
                self._variable(bare, key) if self._syntax == "also bare" and is_meant else match[0]
            )
        if name.startswith("input:"):
            return self._input(name, key)
        if name.startswith("file:"):
            return file_text(self._workspace / with_home(name.removeprefix("file:")), key).strip()
        if default is not None:
            return self._values.get(name) or default
        return self._variable(name, key)

    def _variable(self, name: str, key: str) -> str:
        if name in self._values:
            return self._values[name]
        if name.isidentifier():
            raise ConfigError(f"the environment variable {name} is not set. Set it, and try again")
        raise ConfigError(
            f'"{key}" holds a ${{...}} that only its editor can fill in. Use ${{env:NAME}} instead'
        )

    def _input(self, name: str, key: str) -> str:
        default = self._inputs.get(name)
        if not default or not isinstance(default, str) or "${input:" in default:
            raise ConfigError(
                f"${{{name}}} is a prompt that only VS Code can show. Use ${{env:NAME}} instead, "
                'or give the input a "default"'
            )
        return self.expand(default, key)
