"""Connections: checked where they are given in code, and read from editors' files."""

from .connections import HTTP_TRANSPORTS, SSE_FALLBACK, Connection, check_connection
from .servers import connections_from, is_config, read_config

__all__ = [
    "HTTP_TRANSPORTS",
    "SSE_FALLBACK",
    "Connection",
    "check_connection",
    "connections_from",
    "is_config",
    "read_config",
]
