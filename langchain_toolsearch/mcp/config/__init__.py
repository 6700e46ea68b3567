"""Checking connections that are given in code, and reading them from editors' config files."""

from .connections import HTTP_TRANSPORTS, SSE_FALLBACK, Connection, check_connection
from .server_list import connections_from, is_config, read_config

__all__ = [
    "HTTP_TRANSPORTS",
    "SSE_FALLBACK",
    "Connection",
    "check_connection",
    "connections_from",
    "is_config",
    "read_config",
]
