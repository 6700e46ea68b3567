"""The `login` and `logout` commands."""

import os
import threading
import webbrowser
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..errors import ConfigError
from ..mcp.auth.oauth.sign_in import sign_in
from ..mcp.auth.oauth.stored_credentials import takes_sign_in, with_stored_tokens
from ..mcp.auth.oauth.token_store import TokenStore
from ..mcp.config import Connection, read_config
from ..mcp.config.oauth import OAUTH, OAuthSettings
from ..mcp.faults import ServerError
from ..mcp_servers import MCPServers
from .output import Exit, note, say
from .sources import source_of


def log_in(file: Path, server: str, browser: bool, client_id: str | None, port: int) -> int:
    connection = _remote(read_config(file), file, server)
    if not takes_sign_in(connection):
        raise ConfigError(
            f"Server {server!r} would not use a sign-in. It needs an http or sse URL, and no "
            "Authorization header or password of its own."
        )
    settings = _settings(connection, server, client_id, port)

    def show(url: str) -> None:
        say(f"To sign in, open this page:\n{url}")
        if browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    # A server says how to sign in when it refuses a client that has no token.
    with MCPServers({server: connection}) as without_token:
        refusal = without_token.errors.get(server)
    try:
        sign_in(
            server,
            connection,
            settings,
            refusal if isinstance(refusal, ServerError) else None,
            show,
        )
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
    connections = read_config(file)
    url = _remote(connections, file, server)["url"]
    others = [
        TokenStore(name, url)
        for name, each in connections.items()
        if name != server and not isinstance(each, ConfigError) and each.get("url") == url
        if takes_sign_in(each)
    ]
    had_tokens = TokenStore(server, url).clear(others)
    say(f"Signed out of {server}." if had_tokens else f"You were not signed in to {server}.")
    return Exit.OK


def _settings(
    connection: Connection, server: str, client_id: str | None, port: int
) -> OAuthSettings:
    """Return the entry's settings, with the command's options in place of those that they name."""
    settings: OAuthSettings | ConfigError = connection.get(OAUTH) or OAuthSettings()
    if isinstance(settings, ConfigError):
        raise ConfigError(f"The OAuth settings of server {server!r} cannot be used: {settings}.")
    if client_id and client_id != settings.client_id:
        settings = replace(settings, client_id=client_id, client_secret="")
    if settings.client_id and not settings.client_secret:
        settings = replace(settings, client_secret=os.environ.get("MCP_CLIENT_SECRET", ""))
    return replace(settings, redirect_uri=f"http://127.0.0.1:{port}/callback") if port else settings


def _remote(
    connections: Mapping[str, Connection | ConfigError], file: Path, server: str
) -> Connection:
    if server not in connections:
        raise ConfigError(f"{file} has no server {server!r} switched on. It has: {[*connections]}.")
    if isinstance(connection := connections[server], ConfigError):
        raise connection
    if "url" not in connection:
        raise ConfigError(f"Server {server!r} runs on this machine, so there is no sign-in.")
    return connection
