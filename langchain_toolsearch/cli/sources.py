"""Getting tools from the FILE argument, which names MCP servers, definitions or Python code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.tools import BaseTool

from ..errors import ConfigError
from ..files.definitions import failed_servers, tools_from
from ..files.hints import read_hints
from ..files.reading import read_values
from ..index.documents import HINTS_KEY
from ..index.strategies.hybrid import HybridStrategy
from ..index.strategies.keyword import KeywordStrategy
from ..index.strategies.regex import RegexStrategy
from ..index.strategies.vector import VectorStrategy
from ..index.tool_index import ToolIndex, core_of
from ..mcp.config import connections_from, is_config
from .models import load_embeddings
from .output import Exit, note
from .python_tools import imported, names_python

if TYPE_CHECKING:
    from ..mcp_servers import MCPServers
    from ..search.options import Options

STRATEGIES = {
    "hybrid": HybridStrategy,
    "vector": VectorStrategy,
    "keyword": KeywordStrategy,
    "regex": RegexStrategy,
}


class Source(NamedTuple):
    tools: list[BaseTool]
    errors: dict[str, str]
    own_index: ToolIndex | None = None
    """The index that Python code has built, if FILE names one or its `ToolSearch`."""
    own_search: "Options | None" = None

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
def open_index(file: str | os.PathLike[str], **options: Any) -> Iterator[tuple[ToolIndex, Source]]:
    """Yield an index of any FILE's tools, and its source. Servers run until the block ends.

    `options` are those of `ToolIndex`, and one that is None counts as not given.
    """
    if names_python(file):
        source = _python_source(os.fspath(file))
        chosen = index_for(source, options)
        yield chosen if isinstance(chosen, ToolIndex) else ToolIndex(source.tools, **chosen), source
    else:
        index = ToolIndex(**_given(options))
        with opened(file, index) as source:
            yield index, source


def index_for(source: Source, options: dict[str, Any]) -> ToolIndex | dict[str, Any]:
    """Return the source's own index if these options fit it, or else the options for a new one.

    A new index differs from the source's own only by these options, and by having no lessons.
    """
    given = _given(options)
    if (own := source.own_index) is None:
        return given
    core, strategy = core_of(own), given.setdefault("strategy", strategy_of(own))
    if strategy == strategy_of(own) and given.keys() <= {"strategy", "collection"}:
        return own
    if strategy not in STRATEGIES:
        raise ConfigError(
            f"These options need a new index, which cannot share your {strategy}. Set them in "
            "your code, or add --strategy."
        )
    if core.vectors and strategy in ("hybrid", "vector"):
        given.setdefault("embeddings", core.vectors.embeddings)
        if "path" not in given and own.lessons():
            note(f"warning: these options need a new {strategy} index, without your lessons.")
    hints = given["hints"] = {key: list(texts) for key, texts in given.get("hints", {}).items()}
    for each in core.catalog.by_name.values():
        known = [*(each.tool.metadata or {}).get(HINTS_KEY, ()), *hints.get(each.origin.path, ())]
        hints.setdefault(each.origin.path, []).extend(t for t in each.hints if t not in known)
    return given


def strategy_of(index: ToolIndex) -> str:
    """Return the name of an index's strategy, which is its class's name if it is not built in."""
    kind = type(core_of(index).strategy)
    return next((name for name, each in STRATEGIES.items() if each is kind), kind.__name__)


@contextmanager
def opened(file: str | os.PathLike[str], index: ToolIndex | None = None) -> Iterator[Source]:
    """Yield FILE's tools, and add them to `index`. Its servers run until the block ends."""
    values = None if names_python(file) else read_values(file)
    if values is None or not is_config(values, file):
        source = _python_source(os.fspath(file)) if values is None else _defined(values, file)
        if index is not None:
            index.add(source.tools)
        yield source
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


def _defined(values: list[Any], file: object) -> Source:
    tools = tools_from(values, file)
    for server in failed_servers(values):
        note(f"warning: {file} lacks the server {server}, which had failed when it was saved.")
    return Source(tools, {})


def _python_source(reference: str) -> Source:
    from ..search.options import Options

    found = imported(reference)
    search = found if isinstance(found, Options) else None
    index = search.index if search else found if isinstance(found, ToolIndex) else None
    try:
        tools = list(ToolIndex(found, strategy="regex") if index is None else index)
    except Exception as error:
        raise ConfigError(
            f"{reference} must be a tool, a list or dict of tools or functions, a toolkit, a "
            f"ToolIndex or a ToolSearch. {error}"
        ) from None
    if not tools:
        raise ConfigError(
            f"{reference} has no tools. If your app adds them when it starts, name a function "
            "that does so, as in app:build_index(), or give the config file of its MCP servers."
        )
    return Source(tools, {}, index, search)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
