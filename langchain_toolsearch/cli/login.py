"""The `login` and `logout` commands."""

import os
import threading
import webbrowser
from pathlib import Path

from ..errors import ConfigError
from ..mcp.auth.oauth.login import App, sign_in
from ..mcp.auth.oauth.tokens import TokenFile, takes_sign_in, with_stored_tokens
from ..mcp.config import Connection, read_config
from ..mcp.faults import ServerError
from ..mcp_servers import MCPServers
from .output import Exit, note, say
from .sources import source_of


def log_in(file: Path, server: str, browser: bool, client_id: str | None, port: int) -> int:
    connection = _remote(file, server)
    if not takes_sign_in(connection):
        raise ConfigError(
            f"Server {server!r} would not use a sign-in. It needs an http or sse URL, and no "
            "Authorization header or password of its own."
        )

    def show(url: str) -> None:
        say(f"To sign in, open this page:\n{url}")
        if browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    app = App(client_id, os.environ.get("MCP_CLIENT_SECRET")) if client_id else None
    try:
        sign_in(connection, show, app, port)
    except ServerError as error:
        note(f"error: could not sign in to {server}: {error}")
        return Exit.SERVER_FAILED
    except OSError as error:
        raise ValueError(f"The tokens could not be stored: {error}.") from None
    with MCPServers(with_stored_tokens({server: connection})) as servers:
        source = source_of(servers)
    if not source.errors:
        say(f"Signed in to {server}. Tools: {len(source.tools)}.")
    return source.exit_code


def log_out(file: Path, server: str) -> int:
    had_tokens = TokenFile(_remote(file, server)["url"]).remove()
    say(f"Signed out of {server}." if had_tokens else f"You were not signed in to {server}.")
    return Exit.OK


def _remote(file: Path, server: str) -> Connection:
    connections = read_config(file)
    if server not in connections:
        raise ConfigError(f"{file} has no server {server!r} switched on. It has: {[*connections]}.")
    if isinstance(connection := connections[server], ConfigError):
        raise connection
    if "url" not in connection:
        raise ConfigError(f"Server {server!r} runs on this machine, so there is no sign-in.")
    return connection
