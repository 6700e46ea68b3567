"""How well an index finds the right tools for requests whose answers are known."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple

from .errors import QueryError
from .index.relevance import Found, find
from .index.tool_index import ToolIndex, core_of
from .tools.origins import origin


class Case(NamedTuple):
    """A request, and the tools that serve it, each as a name or `server/original_name`.

    If `relevant` is empty, nothing should match.
    """

    query: str
    relevant: Sequence[str] | str


@dataclass(frozen=True)
class Miss:
    """A case whose relevant tool was not found, or that got a confident hit though it has none."""

    query: str
    missing: list[str]
    found: list[str]


@dataclass(frozen=True)
class Evaluation:
    """The scores of an index, from 0 to 1. They count only cases that have a relevant tool."""

    cases: int
    k: int
    hit_at_1: float
    hit_at_k: float
    recall_at_k: float
    mrr: float
    """The mean of 1 / the rank of the first relevant tool, which is 0 outside the first `k`."""
    latency_ms: float
    """The median time of a search."""
    misses: list[Miss]
    without_tool: int = 0
    """The number of cases where nothing should match."""
    declined: int = 0
    """How many of the cases where nothing should match got no hit, or a doubtful result."""


def evaluate(
    index: ToolIndex,
    cases: Iterable[Case | tuple[str, Sequence[str] | str] | Mapping[str, Any]],
    *,
    k: int = 5,
) -> Evaluation:
    """Score what an agent gets for each `(query, relevant)` pair, or mapping with those keys."""
    names = {
        f"{source.server}/{source.name}": tool.name
        for tool in index
        if (source := origin(tool)).server
    } | {tool.name: tool.name for tool in index}
    checked = [_checked(case, names) for case in cases]
    if not checked:
        raise ValueError("There are no cases to evaluate. Pass at least one.")

    ranks, recalls, seconds, declined = [], [], [], []
    misses: list[Miss] = []
    for query, relevant in checked:
        start = time.perf_counter()
        try:
            result = find(core_of(index), query, k)
        except QueryError:
            result = Found([], doubtful=True)
        seconds.append(time.perf_counter() - start)
        found = [hit.tool.name for hit in result.hits]
        if not relevant:
            declined.append(result.doubtful)
            misses += [] if result.doubtful else [Miss(query, [], found)]
            continue
        ranks.append(next((at for at, name in enumerate(found, 1) if name in relevant), 0))
        missing = [name for name in relevant if name not in found]
        recalls.append(1 - len(missing) / len(relevant))
        if missing:
            misses.append(Miss(query, missing, found))
    ranks = ranks or [0]
    return Evaluation(
        cases=len(checked),
        k=k,
        hit_at_1=fmean(rank == 1 for rank in ranks),
        hit_at_k=fmean(rank > 0 for rank in ranks),
        recall_at_k=fmean(recalls or [0]),
        mrr=fmean(1 / rank if rank else 0 for rank in ranks),
        latency_ms=median(seconds) * 1000,
        misses=misses,
        without_tool=len(declined),
        declined=sum(declined),
    )


def _checked(
    case: tuple[str, Sequence[str] | str] | Mapping[str, Any], names: Mapping[str, str]
) -> tuple[str, list[str]]:
    query, relevant = (case["query"], case["relevant"]) if isinstance(case, Mapping) else case
    labels = [relevant] if isinstance(relevant, str) else list(relevant)
    for label in labels:
        if label not in names:
            raise ValueError(
                f"The case {query!r} expects {label!r}, which is not in the index. "
                "Use a tool's name, or server/name."
            )
    return query, list(dict.fromkeys(names[label] for label in labels))
