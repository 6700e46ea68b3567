"""How often one search loads every tool of a task, with and without the suppliers of ids."""

from statistics import fmean

from langchain_toolsearch import LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.suppliers import suppliers
from langchain_toolsearch.index.tool_index import core_of

from .common import Remembered, table

K = 5
WAYS = ["hits alone", "with suppliers", "with as many more by rank"]


def loaded(index: ToolIndex, query: str) -> list[set[str]]:
    """The names that one search loads in each of the `WAYS`."""
    core = core_of(index)
    hits = relevant(core, query, K).hits
    added = suppliers(core, core.catalog, query, hits, None)
    ranked = index.search(query, len(hits) + len(added)) if added else hits
    return [{each.tool.name for each in way} for way in (hits, [*hits, *added], ranked)]


def figures(index: ToolIndex, cases) -> list[tuple[float, float]]:
    """For each way, the percentage of cases with every tool loaded, and the mean tools loaded."""
    by_case = [
        [(100 * names.issuperset(case.relevant), len(names)) for names in loaded(index, case.query)]
        for case in cases
    ]
    return [tuple(map(fmean, zip(*way, strict=True))) for way in zip(*by_case, strict=True)]


def run(sets, plot):
    model = Remembered(LocalEmbeddings())
    table(
        "Every tool of a task",
        ["% with every tool / tools loaded", *WAYS],
        (
            [each.name, *figures(ToolIndex(each.tools, embeddings=model), each.cases)]
            for each in sets
        ),
    )
