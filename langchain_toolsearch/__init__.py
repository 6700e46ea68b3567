"""Tool search for LangChain and LangGraph agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent.graph import create_search_agent as create_search_agent
    from .agent.middleware.deep import DeepToolIndexMiddleware as DeepToolIndexMiddleware
    from .agent.middleware.hooks import ToolIndexMiddleware as ToolIndexMiddleware
    from .agent.model_node import SearchModelNode as SearchModelNode
    from .agent.state import LoadedTools as LoadedTools
    from .agent.state import SearchState as SearchState
    from .agent.tool_node import ToolSearchNode as ToolSearchNode
    from .agent.tool_search import ToolSearch as ToolSearch
    from .code.limits import ProgramLimits as ProgramLimits
    from .errors import ConfigError as ConfigError
    from .errors import IndexUnavailableError as IndexUnavailableError
    from .errors import QueryError as QueryError
    from .errors import StoredDataError as StoredDataError
    from .evaluation import Case as Case
    from .evaluation import Evaluation as Evaluation
    from .evaluation import evaluate as evaluate
    from .hint_writing.writing import write_hints as write_hints
    from .index.catalog import Scope as Scope
    from .index.core import Hit as Hit
    from .index.documents import Document as Document
    from .index.strategies.base import Strategy as Strategy
    from .index.tool_index import ToolIndex as ToolIndex
    from .index.vectors.local_model import LocalEmbeddings as LocalEmbeddings
    from .mcp.health import ServerStatus as ServerStatus
    from .mcp_servers import MCPServers as MCPServers
    from .search.records import searches_in as searches_in
    from .tools.annotations import may_destroy as may_destroy
    from .tools.origins import Origin as Origin
    from .tools.origins import origin as origin
    from .tools.resolver import NameResolver as NameResolver
    from .tools.tokens import estimate_tokens as estimate_tokens

# Names load on first use, so that `--help` is instant and `langchain` stays optional.
_MODULES = {
    "Case": "evaluation",
    "ConfigError": "errors",
    "DeepToolIndexMiddleware": "agent.middleware.deep",
    "Document": "index.documents",
    "Evaluation": "evaluation",
    "Hit": "index.core",
    "IndexUnavailableError": "errors",
    "LoadedTools": "agent.state",
    "LocalEmbeddings": "index.vectors.local_model",
    "MCPServers": "mcp_servers",
    "NameResolver": "tools.resolver",
    "Origin": "tools.origins",
    "ProgramLimits": "code.limits",
    "QueryError": "errors",
    "Scope": "index.catalog",
    "SearchModelNode": "agent.model_node",
    "SearchState": "agent.state",
    "ServerStatus": "mcp.health",
    "StoredDataError": "errors",
    "Strategy": "index.strategies.base",
    "ToolIndex": "index.tool_index",
    "ToolIndexMiddleware": "agent.middleware.hooks",
    "ToolSearch": "agent.tool_search",
    "ToolSearchNode": "agent.tool_node",
    "create_search_agent": "agent.graph",
    "estimate_tokens": "tools.tokens",
    "evaluate": "evaluation",
    "may_destroy": "tools.annotations",
    "origin": "tools.origins",
    "searches_in": "search.records",
    "write_hints": "hint_writing.writing",
}

if not TYPE_CHECKING:
    # `import *` must work without the extra.
    __all__ = [name for name in _MODULES if not name.endswith("Middleware")]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
