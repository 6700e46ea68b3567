"""Applies edits of the MCP config file. Each worker watches the file, so every worker gets them."""

import asyncio
import logging
from pathlib import Path

from langchain_toolsearch import MCPServers

logger = logging.getLogger(__name__)


async def reload_on_change(servers: MCPServers, file: Path) -> None:
    seen = None
    while True:
        await asyncio.sleep(1)
        try:
            if (content := file.read_bytes() if file.exists() else b"") != seen:
                seen = content
                await servers.reload()
        except Exception as error:
            logger.error("The reload failed: %s", error)
