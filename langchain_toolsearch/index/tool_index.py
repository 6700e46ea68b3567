"""`ToolIndex`, the public API of an index. `IndexCore` holds its state."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.embeddings import Embeddings
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool

from ..errors import QueryError
from ..tools.origins import Origin, origin
from ..tools.resolver import NameResolver
from .catalog import Allow
from .core import MAX_QUERY, Hit, IndexCore
from .documents import Tools, distinct_tools
from .locality import is_local
from .retriever import IndexRetriever
from .strategies.base import Strategy
from .strategies.choice import StrategyName, chosen_strategy


class ToolIndex:
    """A searchable catalog of tools. It is safe to share between threads.

    Args:
        tools: `BaseTool`s or functions, in a list or as the values of a dict.
        strategy: "hybrid", "vector", "keyword", "regex" or a `Strategy`.
        embeddings: Any LangChain `Embeddings`. The default is all-MiniLM-L6-v2, run locally.
        path: A folder that keeps the vectors, so that the next start embeds nothing.
        client: A Chroma client that keeps them instead. Workers can share its server.
        collection: The Chroma collection in `path` or `client`.
        hints: Extra keywords and example requests, by name, original name or
            `server/original_name`. They are indexed, and never sent to the model.
        resolver: Names the tools of servers. The default keeps its names in memory.
    """

    def __init__(
        self,
        tools: Tools = (),
        *,
        strategy: StrategyName | Strategy = "hybrid",
        embeddings: Embeddings | None = None,
        path: str | os.PathLike[str] | None = None,
        client: Any = None,
        collection: str = "tools",
        hints: Mapping[str, Sequence[str]] | None = None,
        resolver: NameResolver | None = None,
    ) -> None:
        ranker = chosen_strategy(strategy, embeddings, path, client, collection)
        self._core = IndexCore(
            ranker, hints or {}, resolver, is_local(strategy, embeddings, client)
        )
        self.add(tools)

    def __len__(self) -> int:
        return len(self._core.catalog.by_name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._core.catalog.find(name))

    def __iter__(self) -> Iterator[BaseTool]:
        return (document.tool for document in self._core.catalog.by_name.values())

    def get(self, name: str) -> BaseTool | None:
        """Return the tool with this name or `server/original_name`, or None."""
        documents = self._core.catalog.find(name)
        if len(documents) > 1:
            names = " or ".join(document.name for document in documents)
            raise ValueError(f"Several tools are {name!r}. Give the name of one: {names}.")
        return documents[0].tool if documents else None

    def add(self, tools: Tools) -> None:
        """Add tools. A tool replaces any indexed tool of the same name."""
        self.update(add=tools)

    def remove(self, names: Iterable[str] | str) -> None:
        """Remove the tools with these names. Unknown names are ignored."""
        self.update(remove=names)

    def update(self, *, add: Tools = (), remove: Iterable[str] | str = ()) -> None:
        """Remove and add tools atomically: a search sees the whole change or none of it."""
        names = [remove] if isinstance(remove, str) else list(remove)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("Tools are removed by name. Pass tool.name, not the tool.")
        self._core.update(distinct_tools(add, lambda tool: tool.name).values(), names)

    def set_server(self, name: str, tools: Tools) -> None:
        """Replace one server's tools. Each gets a name that no other tool has had.

        Args:
            name: The server's name, which is its identity. Any source of tools can be a server.
            tools: All of its current tools. The index holds copies, and does not change these.
        """
        if not isinstance(name, str) or not name:
            raise ValueError(f"A server's name must be a non-empty string, not {name!r}.")
        self._core.set_server(name, tools)

    def has_server(self, server: str, *, allow: Allow | None = None) -> bool:
        """Return True if any allowed tool comes from this server."""
        return self._core.catalog.has_server(server, allow)

    def search(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """Return the best `k` tools, best first. Tools that the query names come first.

        Args:
            query: What the tool should do, or a pattern for the regex strategy.
            k: The most hits to return.
            server: Search only this server's tools.
            allow: Search only the tools for which this is true.
        """
        core = self._core
        core.renew_expired()
        return core.search_by(core.strategy, core.catalog, query, k, server, allow)

    async def asearch(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """Run `search` in a thread."""
        return await run_in_executor(None, self.search, query, k, server, allow=allow)

    def as_retriever(self, *, k: int = 5) -> IndexRetriever:
        """Return this ranking as a `retriever` for LangChain's `ToolSearchMiddleware`.

        A search returns up to `k` of that middleware's tools. The index need not hold them.
        """
        return IndexRetriever(self._core, k)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            fix = ". As a retriever, pass index.as_retriever()." if name == "retrieve" else ""
            raise AttributeError(f"'ToolIndex' object has no attribute {name!r}{fix}", name=name)

    def explain(self, query: str, hit: Hit) -> str:
        """Say why a hit matched its query."""
        return "exact name" if hit.exact else self._core.explain(query, hit.tool.name)

    def learn(self, query: str, name: str) -> None:
        """Record that this tool served this request, so that similar requests find the tool."""
        self.learn_all([(query, name)])

    def learn_all(self, served: Iterable[tuple[str, str]]) -> None:
        """Record many `(query, name)` pairs in one write."""
        strategy, lessons = self._core.teacher.strategy, []
        for query, name in served:
            if not query.strip() or len(query) > MAX_QUERY:
                raise QueryError(f"A lesson needs a query of 1 to {MAX_QUERY:,} characters.")
            if (tool := self._origin_of(name)) is None:
                raise ValueError(f"There is no tool {name!r}. Call learn(query, name) with one.")
            lessons.append((query, tool))
        if lessons:
            strategy.learn(lessons)

    def lessons(self) -> dict[str, int]:
        """Count the lessons by tool name, the most first, once those that are queued are learnt.

        The lessons of a tool that the index does not hold are kept, and counted when it is back.
        """
        if not self._core.vectors:
            return {}
        self._core.teacher.wait()
        return self._core.vectors.count_lessons(self._origins())

    def forget(self, name: str | None = None) -> int:
        """Delete one tool's lessons, or all lessons, and return how many were deleted."""
        teacher = self._core.teacher
        if (tool := None if name is None else self._origin_of(name)) is None and name is not None:
            raise ValueError(f"There is no tool {name!r}. Add it first, or forget() all lessons.")
        teacher.wait()
        return teacher.strategy.forget(tool)

    def prune(self) -> int:
        """Delete the stored vectors of tools that this index does not hold, and return how many.

        Running workers put back the vectors that they still need, without embedding again.
        """
        return self._core.vectors.prune() if self._core.vectors else 0

    def _origin_of(self, name: str) -> Origin | None:
        if tool := self.get(name):
            return origin(tool)
        known = self._origins()
        return known.get(name) or next((each for each in known.values() if each.path == name), None)

    def _origins(self) -> dict[str, Origin]:
        """Return the origins by name of agents' deferred tools, users' tools and shared tools."""
        catalog = self._core.catalog
        origins = {each.name: each.origin for each in catalog.by_slot if each}
        origins |= self._core.personal.origins.copy()
        return origins | {name: each.origin for name, each in catalog.by_name.items()}


def core_of(index: ToolIndex) -> IndexCore:
    """Return the part of an index that the other layers of this package use."""
    return index._core
