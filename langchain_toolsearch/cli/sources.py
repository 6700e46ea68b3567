"""Getting tools from the FILE argument, which names MCP servers or holds definitions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.tools import BaseTool

from ..files.definitions import failed_servers, tools_from
from ..files.hints import read_hints
from ..files.reading import read_values
from ..index.tool_index import ToolIndex
from ..mcp.config import connections_from, is_config
from .models import load_embeddings
from .output import Exit, note

if TYPE_CHECKING:
    from ..mcp_servers import MCPServers


class Source(NamedTuple):
    tools: list[BaseTool]
    errors: dict[str, str]

    @property
    def exit_code(self) -> Exit:
        return Exit.SERVER_FAILED if self.errors else Exit.OK


def index_options(
    hints: Path | None, embeddings: str | None, path: Path | None, collection: str
) -> dict[str, Any]:
    """Turn command-line options into keyword arguments for `ToolIndex`."""
    return {
        "hints": read_hints(hints) if hints else None,
        "embeddings": load_embeddings(embeddings) if embeddings else None,
        "path": path,
        "collection": collection,
    }


@contextmanager
def opened(file: Path, index: ToolIndex | None = None) -> Iterator[Source]:
    """Yield the file's tools, and add them to `index`. Its servers run until the block ends."""
    values = read_values(file)
    if not is_config(values, file):
        tools = tools_from(values, file)
        for server in failed_servers(values):
            note(f"warning: {file} lacks the server {server}, which had failed when it was saved.")
        if index is not None:
            index.add(tools)
        yield Source(tools, {})
        return
    # A file of definitions need not wait for the MCP SDK and LangGraph to be imported.
    from ..mcp.auth.oauth.stored_credentials import with_stored_tokens
    from ..mcp_servers import MCPServers

    with MCPServers(with_stored_tokens(connections_from(values, file)), index=index) as servers:
        yield source_of(servers)


def source_of(servers: "MCPServers") -> Source:
    errors = {name: str(error) for name, error in servers.errors.items()}
    for name, cause in errors.items():
        note(f"Server {name} failed: {cause}")
    return Source(servers.tools, errors)
