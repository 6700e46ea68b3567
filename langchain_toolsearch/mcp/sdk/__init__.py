"""All that differs between the two MCP SDKs. An application has one or the other."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from mcp import types as types
from mcp.client.stdio import get_default_environment as default_environment

from .lenient import lenient_result

VERSION = version("mcp")

if TYPE_CHECKING or not VERSION.startswith("1."):
    from . import version_2 as _installed
    from .version_2 import ClientV2 as MCPClient
else:
    from . import version_1 as _installed
    from .version_1 import ClientV1 as MCPClient

ProtocolError, httpx = _installed.ProtocolError, _installed.httpx
parse, inner, serialized = _installed.parse, _installed.inner, _installed.serialized
remote, is_error = _installed.remote, _installed.is_error
argument_headers, header_problem = _installed.argument_headers, _installed.header_problem

__all__ = ["MCPClient", "default_environment", "lenient_result", "types"]
