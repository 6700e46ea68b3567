"""One server's entry in a config file, as a connection. Errors never quote a value from it."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from ...errors import ConfigError
from .commands import find_program, split_command
from .connections import SSE_FALLBACK
from .hosts import GEMINI, OTHER, Host
from .oauth import OAUTH, OAuthSettings, read_oauth
from .values import Table, at, duration, folded, names, table
from .variables import BARE_VARIABLE, Variables, file_text, with_home

_TRANSPORTS = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp"), "streamable_http"),
    **dict.fromkeys(("ws", "websocket"), "websocket"),
    "sse": "sse",
}
URL_KEYS = ("httpUrl", "url", "serverUrl")
# Each row has the file's key, our key, and the file's units per second. A later row wins.
_TIMEOUTS = (
    ("startup_timeout_ms", "start_timeout", 1000),
    ("startup_timeout_sec", "start_timeout", 1),
    ("tool_timeout_sec", "call_timeout", 1),
    ("start_timeout", "start_timeout", 1),
    ("call_timeout", "call_timeout", 1),
)
# In the arguments of these commands, `~` means the remote home, so we do not expand it.
_REMOTE_SHELLS = ("ssh", "wsl")
_SCHEMES = ("bearer", "basic", "token")


@dataclass
class ServerEntry:
    keys: Table
    document: Table
    host: Host
    workspace: Path
    variables: Variables
    warn: Callable[[str], None]

    def connection(self) -> dict[str, Any]:
        url = next(filter(None, map(self._text, URL_KEYS)), "")
        transport = self._transport(url)
        details = self._stdio() if transport == "stdio" else self._remote(url)
        if transport is None:
            # The protocol's advice for a URL of unknown kind is to try these two in this order.
            transport, details[SSE_FALLBACK] = "streamable_http", True
        return {"transport": transport, **details, **self._timeouts()}

    def _transport(self, url: str) -> str | None:
        """Return the entry's transport, or None for an HTTP URL with no type."""
        if self.keys.get("httpUrl"):
            return "streamable_http"
        if key := next(filter(self.keys.get, ("type", "transport", "transportType")), None):
            if folded(self.keys[key]) not in _TRANSPORTS:
                raise ConfigError(f'"{key}" must be "stdio", "http", "sse" or "ws"')
            return _TRANSPORTS[folded(self.keys[key])]
        if self.keys.get("command") or not url:
            return "stdio"
        return "websocket" if url.startswith(("ws://", "wss://")) else None

    def _stdio(self) -> dict[str, Any]:
        folder = self.workspace / with_home(self._text("cwd"))
        env, given = self._environment(), self.keys.get("args") or []
        command, *first_arguments = self._command_line(folder, env)
        if not command and "settings" in self.keys:
            raise ConfigError('it is an extension that only Zed can start. Give it a "command"')
        if not command:
            raise ConfigError('it needs a "command" or a "url"')
        if not isinstance(given, list):
            raise ConfigError('"args" must be a list, with one item for each argument')
        arguments = [
            self.variables.expand(argument, "args") for argument in first_arguments + given
        ]
        if Path(command).stem not in _REMOTE_SHELLS:
            arguments = [with_home(argument) for argument in arguments]
        connection = {"command": command, "args": arguments, "cwd": str(folder)}
        return connection | ({"env": env} if env else {})

    def _command_line(self, folder: Path, env: dict[str, str]) -> list[Any]:
        """Return the program, and any arguments that `command` holds, as they were written."""

        def program(text: object) -> str:
            command = with_home(self.variables.expand(text, "command").strip())
            return str(folder / command) if "/" in command or os.sep in command else command

        def is_program(text: str) -> bool:
            return bool(find_program(program(text), env))

        # We split before variables are filled in, so that a path from one stays one argument.
        written = self.keys.get("command") or ""
        words = (
            split_command(written.strip(), is_program) if isinstance(written, str) else [written]
        )
        return [program(words[0]), *words[1:]]

    def _environment(self) -> dict[str, str]:
        forwarded = self.keys.get("env_vars")
        if isinstance(forwarded, list):
            if any(at(item, "source") not in (None, "local") for item in forwarded):
                raise ConfigError('"env_vars" reads from another machine. Remove its "source"')
            forwarded = [at(item, "name") or item for item in forwarded]
        values = {name: os.environ.get(name) for name in names(forwarded, "env_vars")}
        if path := self._text("envFile"):
            text = file_text(self.workspace / with_home(path), "envFile")
            values |= dotenv_values(stream=io.StringIO(text))
        return {k: v for k, v in values.items() if v is not None} | self._table("env")

    def _remote(self, url: str) -> dict[str, Any]:
        if not re.match(r"(?i)(http|ws)s?://", url):
            raise ConfigError(
                'it needs a "url" that starts with http://, https://, ws:// or wss://'
            )
        headers = self._table("headers") | self._table("http_headers")
        for header, variable in self._table("env_http_headers").items():
            if value := os.environ.get(variable, "").strip():
                headers[header] = value
        if variable := self._text("bearer_token_env_var"):
            if not (token := os.environ.get(variable)):
                # Some people put the token itself here, so the error quotes only a variable's name.
                name = variable if BARE_VARIABLE.fullmatch(f"${variable}") else "that it names"
                raise ConfigError(
                    f'"bearer_token_env_var": the environment variable {name} is not set. Set it, '
                    "and try again"
                )
            headers = {k: v for k, v in headers.items() if k.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {token}"
        headers = {k: v.strip() for k, v in headers.items() if not _is_blank(k, v)}
        return {"url": url} | ({"headers": headers} if headers else {}) | self._oauth()

    def _oauth(self) -> dict[str, Any]:
        """Return the settings for `login`. No call needs them, so an error waits until then."""
        try:
            settings = read_oauth(self.keys, self.document, self.host, self.variables)
        except ConfigError as error:
            return {OAUTH: error}
        return {} if settings == OAuthSettings() else {OAUTH: settings}

    def _timeouts(self) -> dict[str, float]:
        timeouts = {
            ours: duration(self.keys[key], key) / units
            for key, ours, units in _TIMEOUTS
            if self.keys.get(key) is not None
        }
        if "call_timeout" not in timeouts and (seconds := self._plain_timeout()):
            timeouts["call_timeout"] = seconds
            if self.host is GEMINI:
                timeouts.setdefault("start_timeout", seconds)
        return timeouts

    def _plain_timeout(self) -> float | None:
        if not self.keys.get("timeout"):
            return None
        value, unit = duration(self.keys["timeout"], "timeout"), self.host.timeout_unit
        # A timeout is rarely under a second or over an hour, which settles most numbers' unit.
        if unit == "s" or (unit is None and value < 1000):
            return value
        if value >= 1000 if unit == "ms" else value > 3600:
            return value / 1000
        self.warn(
            '"timeout" is not used, as it could be seconds or milliseconds. Write "call_timeout", '
            "in seconds"
        )
        return None

    def _text(self, key: str) -> str:
        return self.variables.expand(self.keys.get(key) or "", key).strip()

    def _table(self, key: str) -> dict[str, str]:
        given = {k: v for k, v in table(self.keys.get(key), key).items() if v is not None}
        for name, value in given.items():
            if self.host is OTHER and BARE_VARIABLE.fullmatch(str(value).removeprefix("Bearer ")):
                self.warn(f'{name} in "{key}" is sent as written. For a variable, write ${{NAME}}')
        return {name: self.variables.expand(value, key) for name, value in given.items()}


def _is_blank(header: str, value: str) -> bool:
    """True if a header carries nothing, as when its variable is unset and has an empty default."""
    text = value.strip().lower()
    return not text or (header.lower() == "authorization" and text in _SCHEMES)
