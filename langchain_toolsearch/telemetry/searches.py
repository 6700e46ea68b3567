"""The telemetry of searches, prefetches and changes to an index."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from opentelemetry.trace import SpanKind

from .operation import SERVER, Duration, Operation

_SOURCE = "tools"
_MOST_NAMES = 20
# A search takes a few milliseconds, which is less than the convention's first bucket.
_QUICK_BUCKETS = tuple(0.01 * 2**n for n in range(-3, 14))


class Retrieval(Operation):
    """One search of an index, as the GenAI convention's `retrieval` operation."""

    duration = Duration(
        "gen_ai.client.operation.duration", "GenAI operation duration.", _QUICK_BUCKETS
    )
    kind = SpanKind.CLIENT

    def __init__(self, strategy: object, query: str, k: int, server: str | None) -> None:
        super().__init__()
        labels = {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.data_source.id": _SOURCE,
            "toolsearch.strategy": type(strategy).__name__,
        }
        self.start(f"retrieval {_SOURCE}", labels)
        self.describe({"gen_ai.retrieval.top_k": k, SERVER: server})
        self.reveal({"gen_ai.retrieval.query.text": query})

    def found(self, hits: Sequence[Any], weak: Sequence[Any] = ()) -> None:
        """Record the `Hit`s that the search returns, and those that it dropped as too weak."""
        if self.span.is_recording():
            self.describe({"gen_ai.retrieval.documents": _scored(hits)})
            self.describe({"toolsearch.weak_hits": _scored(weak) or None})


class Prefetch(Operation):
    """A search for the user's message, and the loading of its hits."""

    duration = Duration("toolsearch.prefetch.duration", "Duration of a prefetch.", _QUICK_BUCKETS)

    def __init__(self) -> None:
        super().__init__()
        self.start("prefetch_tools", {})


def note_loaded(hits: Sequence[Mapping[str, Any]]) -> None:
    """Tell the running search call or prefetch which of a report's hits were loaded."""
    if operation := Operation.current():
        loaded = [hit["name"] for hit in hits if hit["loaded"]]
        crowded_out = [hit["name"] for hit in hits if not hit["loaded"]]
        operation.describe({"toolsearch.loaded": loaded, "toolsearch.no_room": crowded_out or None})
        operation.label({"toolsearch.loaded_any": bool(loaded)})


class Indexing(Operation):
    """A change to an index. Most listings change nothing, and they get no span."""

    duration = Duration("toolsearch.index.duration", "Duration of a change to an index.")

    def __enter__(self) -> Self:
        return self

    def planned(self, added: Sequence[Any], removed: Sequence[Any]) -> None:
        """Record the `Document`s that are to be added and removed."""
        if (added or removed) and not self._token:
            self.start("index_tools", {})
            self.make_current()
        for verb, documents in (("added", added), ("removed", removed)):
            key, names = f"toolsearch.index.{verb}", [d.name for d in documents[:_MOST_NAMES]]
            self.describe({key: len(documents), f"{key}_names": names})


def _scored(hits: Iterable[Any]) -> tuple[dict[str, Any], ...]:
    return tuple({"id": hit.tool.name, "score": round(float(hit.score), 4)} for hit in hits)
