"""Tool search for LangChain and LangGraph agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .catalog import Scope as Scope
    from .documents import Document as Document
    from .embeddings import LocalEmbeddings as LocalEmbeddings
    from .errors import ConfigError as ConfigError
    from .errors import IndexUnavailableError as IndexUnavailableError
    from .errors import QueryError as QueryError
    from .errors import StoredDataError as StoredDataError
    from .evaluation import Case as Case
    from .evaluation import Evaluation as Evaluation
    from .evaluation import evaluate as evaluate
    from .graph import create_search_agent as create_search_agent
    from .index import Hit as Hit
    from .index import ToolIndex as ToolIndex
    from .mcp.names import NameResolver as NameResolver
    from .mcp.servers import MCPServers as MCPServers
    from .middleware import ToolIndexMiddleware as ToolIndexMiddleware
    from .node import ToolSearchNode as ToolSearchNode
    from .origins import Origin as Origin
    from .origins import origin as origin
    from .search import ToolSearch as ToolSearch
    from .state import LoadedTools as LoadedTools
    from .state import SearchState as SearchState
    from .strategies.base import Strategy as Strategy
    from .tokens import estimate_tokens as estimate_tokens

# Names load on first use, so that `--help` is instant and `langchain` stays optional.
_MODULES = {
    "Case": "evaluation",
    "ConfigError": "errors",
    "Document": "documents",
    "Evaluation": "evaluation",
    "Hit": "index",
    "IndexUnavailableError": "errors",
    "LoadedTools": "state",
    "LocalEmbeddings": "embeddings",
    "MCPServers": "mcp.servers",
    "NameResolver": "mcp.names",
    "Origin": "origins",
    "QueryError": "errors",
    "Scope": "catalog",
    "SearchState": "state",
    "StoredDataError": "errors",
    "Strategy": "strategies.base",
    "ToolIndex": "index",
    "ToolIndexMiddleware": "middleware",
    "ToolSearch": "search",
    "ToolSearchNode": "node",
    "create_search_agent": "graph",
    "estimate_tokens": "tokens",
    "evaluate": "evaluation",
    "origin": "origins",
}

if not TYPE_CHECKING:
    # `import *` must work without the extra.
    __all__ = [name for name in _MODULES if name != "ToolIndexMiddleware"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
