"""`IndexRetriever`: an index's ranking for LangChain's own `ToolSearchMiddleware`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool

from ..errors import QueryError
from ..tools.origins import origin, unmarked
from .catalog import Lookup
from .core import IndexCore
from .documents import Document
from .private_tools import PrivateCatalog
from .relevance import find

logger = logging.getLogger(__name__)

MAX_TOOL_SETS = 16
"""How many sets of tools that the index lacks stay indexed. Each user may have another set."""


@dataclass(frozen=True)
class _ToolSet:
    """Two sets are equal if their tools have the same texts, since objects may be made anew."""

    texts: tuple[object, ...]
    tools: Sequence[BaseTool] = field(compare=False)


class IndexRetriever:
    """Ranks the tools that the middleware passes, whether or not the index holds them."""

    def __init__(self, core: IndexCore, k: int) -> None:
        if isinstance(k, bool) or not isinstance(k, int) or k < 1:
            raise ValueError(f"k is a number of tools, such as 5, and not {k!r}.")
        self._core, self.k = core, k
        self._indexed = lru_cache(MAX_TOOL_SETS)(lambda each: core.index_privately(each.tools))

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any = None) -> list[Any]:
        """Return the best of `tools`. Each `Hit` has the fields of LangChain's `SearchHit`."""
        catalog, given = self._catalog_for({tool.name: tool for tool in tools})

        def is_given(tool: BaseTool) -> bool:
            return tool.name in given

        try:
            found = find(self._core, query, self.k, None, is_given, fall_back=True, catalog=catalog)
        except QueryError as error:
            # The middleware would end the run over an exception, and this is the model's mistake.
            logger.warning("A search found nothing, because of its query. %s", error)
            return []
        return [replace(hit, tool=given[hit.tool.name]) for hit in found.hits[: self.k]]

    async def aretrieve(
        self, query: str, tools: Sequence[BaseTool], runtime: Any = None
    ) -> list[Any]:
        """Run `retrieve` in a thread."""
        return await run_in_executor(None, self.retrieve, query, tools, runtime)

    def _catalog_for(self, tools: Mapping[str, BaseTool]) -> tuple[Lookup, dict[str, BaseTool]]:
        """Return a catalog that has all of these tools, and the tools by their names in it."""
        given, missing = dict[str, BaseTool](), list[BaseTool]()
        for tool in tools.values():
            # The index may hold a tool under an alias, which must not be another tool's name.
            names = (each.name for each in self._documents_for(tool))
            free = (n for n in names if n == tool.name or not (n in tools or n in given))
            if (name := next(free, None)) is None:
                missing.append(tool)
            given[name or tool.name] = tool
        if not missing:
            return self._core.catalog, given
        texts = tuple((tool.name, origin(tool), tool.description, *tool.args) for tool in missing)
        return PrivateCatalog(self._core.catalog, self._indexed(_ToolSet(texts, missing))), given

    def _documents_for(self, tool: BaseTool) -> list[Document]:
        """Return the indexed tools with this tool's original name and description, best first."""
        catalog, source = self._core.catalog, origin(tool)
        if (held := catalog.by_name.get(tool.name)) and held.tool is tool:
            return [held]
        alike = (d for d in catalog.namesakes(source.name) if unmarked(d.tool) == unmarked(tool))
        return sorted(alike, key=lambda each: (each.origin != source, each.name != tool.name))
