"""The public `MCPServers`: the MCP layer, with the parts that it needs from `agent/`."""

from .agent.internals.mcp_tool import MCPTool
from .agent.internals.paused_work import resumable
from .agent.internals.running_node import has_checkpointer
from .mcp.elicitation.pausing import Pausing
from .mcp.servers import BaseMCPServers


class MCPServers(BaseMCPServers):
    __doc__ = BaseMCPServers.__doc__

    _pausing = Pausing(has_checkpointer, resumable)
    _tool_class = MCPTool
