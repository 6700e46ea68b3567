"""MCP servers, and names for their tools."""
