"""Connecting to MCP servers, and offering their tools as LangChain tools."""
