"""How well an index finds the right tools for requests whose answers are known."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from statistics import fmean, median
from typing import Any, NamedTuple, Self

from .errors import QueryError
from .index.relevance import Found, find
from .index.suppliers import suppliers
from .index.tool_index import ToolIndex, core_of
from .tools.origins import origin

ToolNames = Sequence[str] | str


class _QueryAndTools(NamedTuple):
    query: str
    relevant: ToolNames


class Case(_QueryAndTools):
    """A request, the tools that serve it, and the tools that a search for it must not load.

    Each tool is a name or `server/original_name`. If the case names no tool at all, nothing should
    match. A case unpacks as the pair `query, relevant`.
    """

    _forbidden: ToolNames = ()

    def __new__(cls, query: str, relevant: ToolNames, forbidden: ToolNames = ()) -> Self:
        case = super().__new__(cls, query, relevant)
        case._forbidden = forbidden or ()
        return case

    @property
    def forbidden(self) -> ToolNames:
        return self._forbidden

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | ({"forbidden": self.forbidden} if self.forbidden else {})

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)

    __replace__ = _replace

    def __eq__(self, other: object) -> bool:
        return self.forbidden == getattr(other, "forbidden", ()) and super().__eq__(other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{key}={value!r}' for key, value in self._asdict().items())})"


CaseLike = Case | tuple[str, ToolNames] | tuple[str, ToolNames, ToolNames] | Mapping[str, Any]


@dataclass(frozen=True)
class Miss:
    """A case whose relevant tool was not loaded, or that got a confident hit though it has none."""

    query: str
    missing: list[str]
    found: list[str]
    """The tools that were loaded: the hits, and then the tools that supply their ids."""


@dataclass(frozen=True)
class Violation:
    """A case whose search loaded a tool that the case forbids."""

    query: str
    forbidden: list[str]
    """The forbidden tools that were loaded."""
    found: list[str]


@dataclass(frozen=True)
class Evaluation:
    """The scores of an index, from 0 to 1. They count only cases that have a relevant tool.

    The hit rates, the recall and `mrr` score the ranked hits. The rest score all that a search
    loads, which includes the tools that supply ids for the hits.
    """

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
    all_loaded: float = 0.0
    """The share of cases for which one search loaded every relevant tool."""
    mean_loaded: float = 0.0
    """The mean number of tools that a search loaded."""
    violations: list[Violation] = field(default_factory=list)


def evaluate(index: ToolIndex, cases: Iterable[CaseLike], *, k: int = 5) -> Evaluation:
    """Score what an agent gets for each case.

    A case is a `Case`, a tuple `(query, relevant)` or `(query, relevant, forbidden)`, or a mapping
    with those keys.
    """
    names = {
        f"{source.server}/{source.name}": tool.name
        for tool in index
        if (source := origin(tool)).server
    } | {tool.name: tool.name for tool in index}
    checked = [_checked(_as_case(case), names) for case in cases]
    if not checked:
        raise ValueError("There are no cases to evaluate. Pass at least one.")

    core = core_of(index)
    ranks, recalls, complete, counts, seconds, declined = [], [], [], [], [], []
    misses: list[Miss] = []
    violations: list[Violation] = []
    for case in checked:
        query, relevant = case
        start = time.perf_counter()
        try:
            result = find(core, query, k)
        except QueryError:
            result = Found([], doubtful=True)
        added = suppliers(core, core.catalog, query, result.hits, None)
        seconds.append(time.perf_counter() - start)
        ranked = [hit.tool.name for hit in result.hits]
        loaded = ranked + [each.tool.name for each in added]
        if forbidden := [name for name in loaded if name in case.forbidden]:
            violations.append(Violation(query, forbidden, loaded))
        if relevant:
            ranks.append(next((at for at, name in enumerate(ranked, 1) if name in relevant), 0))
            recalls.append(fmean(name in ranked for name in relevant))
            missing = [name for name in relevant if name not in loaded]
            misses += [Miss(query, missing, loaded)] if missing else []
            complete.append(not missing)
            counts.append(len(loaded))
        elif not case.forbidden:
            declined.append(result.doubtful)
            misses += [] if result.doubtful else [Miss(query, [], loaded)]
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
        all_loaded=fmean(complete or [0]),
        mean_loaded=fmean(counts or [0]),
        violations=violations,
    )


def misspelt_forbidden(keys: Iterable[object]) -> str | None:
    """Return a key that seems meant for `forbidden`. Were it ignored, every case would pass."""
    texts = [key for key in keys if isinstance(key, str)]
    alike = (key for key in texts if get_close_matches(key.casefold(), ["forbidden"], cutoff=0.7))
    return None if "forbidden" in texts else next(alike, None)


def _as_case(case: CaseLike) -> Case:
    if isinstance(case, Case):
        return case
    if not isinstance(case, Mapping):
        parts: list[Any] = [] if isinstance(case, str) else list(case)
    elif key := misspelt_forbidden(case):
        raise ValueError(f"A case has the key {key!r}. Rename it to 'forbidden'.")
    elif "query" in case and case.get("forbidden"):
        parts = [case["query"], case.get("relevant") or (), case["forbidden"]]
    else:
        parts = [case[key] for key in ("query", "relevant") if key in case]
    if len(parts) not in (2, 3):
        raise ValueError(
            f"{case!r:.200} is not a case. Pass (query, relevant), (query, relevant, forbidden), "
            "or a mapping with those keys."
        )
    return Case(*parts)


def _checked(case: Case, names: Mapping[str, str]) -> Case:
    """Return the case with each tool under the name that it has in the index."""

    def resolved(given: ToolNames, verb: str) -> list[str]:
        labels = [given] if isinstance(given, str) else list(given)
        for label in labels:
            if label not in names:
                raise ValueError(
                    f"The case {case.query!r} {verb} {label!r}, which is not in the index. "
                    "Use a tool's name, or server/name."
                )
        return list(dict.fromkeys(names[label] for label in labels))

    relevant, forbidden = resolved(case.relevant, "expects"), resolved(case.forbidden, "forbids")
    if both := [name for name in relevant if name in forbidden]:
        raise ValueError(
            f"The case {case.query!r} both expects and forbids {both[0]!r}. Remove it from one."
        )
    return Case(case.query, relevant, forbidden)
