"""The `search` command, and the search that `explain` looks into."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from ..files.definitions import names_of
from ..index.core import Hit
from ..index.relevance import Found, find, server_meant
from ..index.suppliers import Supplier, suppliers
from ..index.tool_index import ToolIndex, core_of
from ..tools.binding import Binding
from ..tools.valid_names import name_for_model
from .output import Exit, note, print_json, say, table
from .sources import Source, open_index

_DOUBTFUL = "Doubtful: the model is told that these may not fit, and prefetch loads nothing."


@dataclass(frozen=True)
class ShownSearch:
    """What one search loads for an agent."""

    index: ToolIndex
    query: str
    k: int
    server: str | None
    found: Found
    suppliers: list[Supplier]

    def loads(self, tool: BaseTool) -> bool:
        loaded: list[Hit | Supplier] = [*self.found.hits, *self.suppliers]
        return any(each.tool.name == tool.name for each in loaded)

    def row(self, hit: Hit) -> dict[str, Any]:
        why = self.index.explain(self.query, hit)
        return self.names(hit.tool) | {"score": round(hit.score, 3), "why": why}

    def supplier_row(self, supplier: Supplier) -> dict[str, Any]:
        needer = self.names(supplier.needed_by)["name"]
        return self.names(supplier.tool) | {"argument": supplier.argument, "needed_by": needer}

    def names(self, tool: BaseTool) -> dict[str, Any]:
        return names_of(binding_in(self.index, tool))


def binding_in(index: ToolIndex, tool: BaseTool) -> Binding:
    """Return the tool under the name that a model would see."""
    return Binding(name_for_model(tool.name, lambda name: False, index.__contains__), tool)


def check_query(query: str) -> None:
    if not query.strip():
        raise ValueError("QUERY is empty. Say what the tool should do.")


def searched(
    index: ToolIndex, source: Source, query: str, k: int, server: str | None, **options: Any
) -> ShownSearch:
    core = core_of(index)
    meant = server_meant(server, [*core.catalog.by_server, *source.errors]) if server else None
    if server and not meant:
        raise ValueError(f"No tool comes from a server {server!r}. `tools` lists the servers.")
    found = find(core, query, k, meant, **options)
    supplying = suppliers(core, core.catalog, query, found.hits, None)
    return ShownSearch(index, query, k, meant, found, supplying)


def show_notes(search: ShownSearch, source: Source) -> None:
    if search.found.in_other_script:
        language = core_of(search.index).catalog.language.name or "another script"
        note(f"The tools are described in {language}. Translate the query, or see --embeddings.")
    if source.own_search and source.own_search.allow:
        note("warning: your ToolSearch's allow is not applied, because this search has no user.")


def report_search(
    file: Path, query: str, k: int, server: str | None, as_json: bool, options: dict[str, Any]
) -> int:
    check_query(query)
    with open_index(file, **options) as (index, source):
        search = searched(index, source, query, k, server)
        hits = [search.row(hit) for hit in search.found.hits]
        supplying = [search.supplier_row(each) for each in search.suppliers]
        if as_json:
            found = {"hits": hits, "suppliers": supplying, "doubtful": search.found.doubtful}
            print_json({"query": query, **found, "errors": source.errors})
        elif hits:
            table(["score", "tool", "server", "why"], map(cells, hits))
            for each in supplying:
                say("Also loaded: {name} supplies {argument} for {needed_by}.".format_map(each))
            if search.found.doubtful:
                say(_DOUBTFUL)
        else:
            say("No tool matches.")
        show_notes(search, source)
    return source.exit_code or (Exit.OK if hits else Exit.NOTHING_FOUND)


def cells(row: dict[str, Any]) -> list[str]:
    score = "-" if row["score"] is None else f"{row['score']:.3f}"
    return [score, row["name"], row["server"] or "-", row["why"]]
