"""`ToolIndex`: the catalog, and one consistent view of it per search."""

import heapq
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from langchain_core.embeddings import Embeddings
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool

from ..errors import QueryError
from ..tools.origins import origin
from .catalog import Allow, Catalog, Scope, tie_break
from .documents import Document, ToolLike, as_tool, document_of, same_tool
from .locks import ReadWriteLock
from .strategies.base import Strategy
from .strategies.hybrid import HybridStrategy
from .strategies.keyword import KeywordStrategy
from .strategies.regex import RegexStrategy
from .strategies.vector import VectorStrategy
from .vectors.embedder import Embedder
from .vectors.local_model import LocalEmbeddings

StrategyName = Literal["hybrid", "vector", "keyword", "regex"]

MAX_QUERY = 20_000


@dataclass(frozen=True, slots=True)
class Hit:
    tool: BaseTool
    score: float
    """Higher is better. Scores compare only within one search."""
    exact: bool = False
    """Whether the query names this tool."""


class ToolIndex:
    """A searchable catalog of tools. It is safe to share between threads.

    Args:
        tools: `BaseTool`s or functions.
        strategy: "hybrid", "vector", "keyword", "regex" or a `Strategy`.
        embeddings: Any LangChain `Embeddings`. The default is all-MiniLM-L6-v2, run locally.
        path: A folder that keeps the vectors, so that the next start embeds nothing.
        client: A Chroma client that keeps them instead. Workers can share its server.
        collection: The Chroma collection in `path` or `client`.
        hints: Extra keywords and example requests by tool name. They are indexed, and never
            sent to the model.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike] = (),
        *,
        strategy: StrategyName | Strategy = "hybrid",
        embeddings: Embeddings | None = None,
        path: str | os.PathLike[str] | None = None,
        client: Any = None,
        collection: str = "tools",
        hints: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if path is not None and client is not None:
            raise ValueError("Pass path= or client=, not both: each says where vectors are kept.")
        self.strategy = _strategy(strategy, embeddings, path, client, collection)
        self.catalog = Catalog()
        self.awaited: set[object] = set()
        """Sources that have yet to list their tools, so that an unknown name may still come."""
        self._hints = dict(hints or {})
        self._changing = threading.Lock()
        self._view = ReadWriteLock()
        self.add(tools)

    def __len__(self) -> int:
        return len(self.catalog.by_name)

    def __contains__(self, name: object) -> bool:
        return name in self.catalog.by_name

    def __iter__(self) -> Iterator[BaseTool]:
        return (document.tool for document in self.catalog.by_name.values())

    def get(self, name: str) -> BaseTool | None:
        document = self.catalog.by_name.get(name)
        return document.tool if document else None

    def add(self, tools: Iterable[ToolLike]) -> None:
        """Add tools. One with a known name replaces the tool of that name."""
        self.update(add=tools)

    def remove(self, names: Iterable[str] | str) -> None:
        """Remove the tools with these names. An unknown name is passed over."""
        self.update(remove=names)

    def update(self, *, add: Iterable[ToolLike] = (), remove: Iterable[str] | str = ()) -> None:
        """Remove and add in one step: a search sees all of it or none, even if it fails."""
        added = self._documents(add)
        names = [remove] if isinstance(remove, str) else list(remove)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("Tools are removed by name. Pass tool.name, not the tool.")
        with self._changing:
            known = self.catalog.by_name
            leaving = dict.fromkeys([*names, *(document.name for document in added)])
            removed = [known[name] for name in leaving if name in known]
            if added or removed:
                self.strategy.prepare(added)
                with self._view.writing():
                    self.catalog.change(added, removed)
                    self.strategy.update(added, removed)

    def search(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """The best `k` tools, best first. Tools that the query names come before all others.

        Args:
            query: What the tool should do, or a pattern for the regex strategy.
            k: The most hits to return.
            server: Search only this server's tools.
            allow: Search only the tools for which this is true.
        """
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if len(query) > MAX_QUERY:
            raise QueryError(f"The query is over {MAX_QUERY:,} characters. Send a shorter one.")
        with self._view.reading():
            if not query.strip() or not self.catalog.by_name:
                return []
            scope = Scope(self.catalog, server, allow)
            named = [document for document in self.catalog.named_in(query) if document in scope]
            try:
                scored = [pair for pair in self.strategy.rank(query, scope, k) if pair[0] in scope]
            except QueryError:
                # A name such as `c++` need not be a valid pattern.
                if not named:
                    raise
                scored = []
        ranked = heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], tie_break(pair[0])))
        top = ranked[0][1] if ranked else 1.0
        hits = [Hit(document.tool, top, exact=True) for document in named]
        hits += [Hit(document.tool, score) for document, score in ranked if document not in named]
        return hits[:k]

    async def asearch(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """`search`, off the event loop."""
        return await run_in_executor(None, self.search, query, k, server, allow=allow)

    def has_server(self, server: str, *, allow: Allow | None = None) -> bool:
        """Whether any allowed tool comes from this server."""
        with self._view.reading():
            return any(Scope(self.catalog, server, allow))

    def explain(self, query: str, hit: Hit) -> str:
        """Say why a hit matched its query."""
        if hit.exact:
            return "exact name"
        with self._view.reading():
            return self.strategy.explain(query, self.catalog.by_name[hit.tool.name])

    def prune(self) -> int:
        """Delete the stored vectors of tools that this index does not hold, and count them.

        Running workers put back the vectors that they still need, without embedding again.
        """
        with self._changing:
            return self.strategy.prune() if isinstance(self.strategy, VectorStrategy) else 0

    def _documents(self, tools: Iterable[ToolLike]) -> list[Document]:
        if isinstance(tools, BaseTool) or callable(tools):
            tools = [tools]
        documents: dict[str, Document] = {}
        for tool in map(as_tool, tools):
            first = documents.get(tool.name)
            if first is None:
                documents[tool.name] = document_of(tool, self._hints.get(tool.name, ()))
            elif not same_tool(first.tool, tool):
                raise ValueError(
                    f"Two different tools are named {tool.name!r}: {_describe(first.tool)} and "
                    f"{_describe(tool)}. Rename one, or load MCP tools through MCPServers, which "
                    "keeps their names apart."
                )
        return list(documents.values())


def _describe(tool: BaseTool) -> str:
    server = origin(tool).server
    return f"{tool.description[:80]!r} ({f'from server {server!r}' if server else 'local'})"


def _strategy(
    strategy: StrategyName | Strategy,
    embeddings: Embeddings | None,
    path: str | os.PathLike[str] | None,
    client: Any,
    collection: str,
) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    if strategy == "regex":
        return RegexStrategy()
    if strategy == "keyword":
        return KeywordStrategy()
    if strategy not in ("hybrid", "vector"):
        raise ValueError(
            f'Unknown strategy {strategy!r}. Use "hybrid", "vector", "keyword", "regex" or an '
            "instance of a Strategy subclass."
        )
    # Importing Chroma takes a second, which the other strategies need not wait for.
    from .vectors.chroma import DiskStore, MemoryStore, SharedStore

    embedder = Embedder(LocalEmbeddings() if embeddings is None else embeddings)
    kind = HybridStrategy if strategy == "hybrid" else VectorStrategy
    if client is not None:
        return kind(
            embedder, partial(SharedStore, client=client, name=collection, embedder=embedder)
        )
    if path is not None:
        return kind(
            embedder, partial(DiskStore, path=Path(path), name=collection, embedder=embedder)
        )
    return kind(embedder, MemoryStore)
