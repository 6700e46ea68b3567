"""The public `MCPServers`: the MCP layer, with the parts that it needs from `agent/`."""

from .agent.internals.mcp_tool import MCPTool
from .agent.internals.paused_work import can_pause, resumable
from .mcp.elicitation.pausing import Pausing
from .mcp.servers import BaseMCPServers


class MCPServers(BaseMCPServers):
    __doc__ = BaseMCPServers.__doc__

    _pausing = Pausing(can_pause, resumable)
    _tool_class = MCPTool
