"""`MCPServers` as users get it: the MCP layer, joined to LangGraph's interrupts."""

from .agent.internals.paused_work import can_pause, resumable
from .mcp.elicitation.pausing import Pausing
from .mcp.servers import BaseMCPServers


class MCPServers(BaseMCPServers):
    __doc__ = BaseMCPServers.__doc__

    _pausing = Pausing(can_pause, resumable)
