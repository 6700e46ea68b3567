"""All that differs between the two MCP SDKs. An application has one or the other."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from mcp import types as types
from mcp.client.stdio import get_default_environment as default_environment

VERSION = version("mcp")

if TYPE_CHECKING or not VERSION.startswith("1."):
    from .version_2 import (
        Client,
        ProtocolError,
        authorization,
        httpx,
        inner,
        is_error,
        parse,
        remote,
        serialized,
    )
else:
    from .version_1 import (
        Client,
        ProtocolError,
        authorization,
        httpx,
        inner,
        is_error,
        parse,
        remote,
        serialized,
    )

__all__ = [
    "VERSION",
    "Client",
    "ProtocolError",
    "authorization",
    "default_environment",
    "httpx",
    "inner",
    "is_error",
    "parse",
    "remote",
    "serialized",
    "types",
]
