"""A connection: a dict of `langchain-mcp-adapters`, plus our tool lists and timeouts."""

from collections.abc import Mapping
from typing import Any

from ...errors import ConfigError
from .restrictions import TOOL_LISTS, is_off, refuse_unsupported
from .values import duration, folded, tool_names

Connection = Mapping[str, Any]

SSE_FALLBACK = "_sse_fallback"
"""The key that marks a connection whose entry names no transport, so that SSE is tried too."""

HTTP_TRANSPORTS = ("sse", "http", "streamable_http", "streamable-http")
_TRANSPORTS = ("stdio", *HTTP_TRANSPORTS, "websocket")


def check_connection(name: object, connection: object) -> None:
    """Refuse a connection that no retry could make work, or whose limits would not hold."""
    if not isinstance(name, str) or not name:
        raise ConfigError(f"A server's name must be a non-empty string, not {name!r}.")
    if not isinstance(connection, Mapping) or connection.get("transport") not in _TRANSPORTS:
        raise ConfigError(
            f'Server {name!r} needs a "transport": "stdio", "streamable_http", "sse" or '
            '"websocket". To read an editor\'s file, use MCPServers.from_file.'
        )
    transport = connection["transport"]
    needed = "command" if transport == "stdio" else "url"
    if not connection.get(needed):
        raise ConfigError(f'Server {name!r} uses {transport}, so it needs a "{needed}".')
    try:
        _check_limits(connection)
    except ConfigError as error:
        raise ConfigError(f"Server {name!r}: {error}.") from None


def _check_limits(connection: Connection) -> None:
    for key, value in connection.items():
        if ours := TOOL_LISTS.get(folded(key)):
            if key != ours:
                raise ConfigError(f'"{key}" is read only from files. In code, write "{ours}"')
            tool_names(value, key)
        elif key in ("start_timeout", "call_timeout") and value is not None:
            duration(value, key)
    if is_off(connection):
        raise ConfigError('"disabled" and "enabled" are read only from files. Leave the server out')
    refuse_unsupported(connection)
