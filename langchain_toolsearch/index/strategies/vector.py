"""Nearness in meaning: Chroma finds the candidates, and their vectors give exact scores."""

import hashlib
from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from tqdm.auto import tqdm

from ..catalog import Scope
from ..documents import Document
from ..vectors.embedder import Embedder, Vectors
from ..vectors.matrix import HeldVectors, cosines
from ..words import clauses, without_stop_words
from .base import Strategy

if TYPE_CHECKING:
    from ..vectors.chroma import Held, MemoryStore, SharedStore

_CHUNK = 256
_CANDIDATES = 32
_MAX_CANDIDATES = 1_000
# In a request of several parts: how much a tool's best clause counts against the whole request,
# and how far each clause's best tool is lifted towards the best of all.
CLAUSE_WEIGHT = 0.7
CLAUSE_LIFT = 0.8


class VectorStrategy(Strategy):
    cut = 0.65
    floor = 0.2

    def __init__(
        self, embedder: Embedder, store: "Callable[[Held], MemoryStore | SharedStore]"
    ) -> None:
        self._embedder = embedder
        self._held = HeldVectors()
        self._store = store(self._held.all)
        self._prepared: dict[str, Vectors] = {}

    def prepare(self, added: list[Document]) -> None:
        records = {_record_id(document): document for document in added}
        vectors = self._held.known(records)
        if new := [record for record in records if record not in vectors]:
            vectors |= self._read_or_embed({record: records[record] for record in new})
            for start in range(0, len(new), _CHUNK * 8):
                chunk = new[start : start + _CHUNK * 8]
                self._store.add(chunk, np.array([vectors[record] for record in chunk]))
        self._prepared = vectors

    def update(self, added: list[Document], removed: list[Document]) -> None:
        prepared, self._prepared = self._prepared, {}
        gone = [_record_id(document) for document in removed]
        self._held.change(gone, {_record_id(each): each.slot for each in added}, prepared)
        self._store.tidy(len(self._held.slots))

    def rank(self, query: str, scope: Scope, k: int) -> list[tuple[Document, float]]:
        self._store.check_model()
        parts = [query, *clauses(query)]
        vectors = self._embed(parts)
        documents = self._nearest(vectors, scope, k)
        documents, scores = self._score(parts, vectors, documents, scope, k)
        return list(zip(documents, _blend(scores).tolist(), strict=True)) if documents else []

    def explain(self, query: str, document: Document) -> str:
        nearness = self._similarity(self._embed([query, *clauses(query)]), [document])
        return f"meaning: {nearness.max():.2f}"

    def prune(self) -> int:
        with self._store.archive() as archive:
            return archive.keep_only(set(self._held.slots)) if archive else 0

    def _score(
        self, parts: list[str], vectors: Vectors, documents: list[Document], scope: Scope, k: int
    ) -> tuple[list[Document], Vectors]:
        """The candidates, and a row of their scores for each part of the request."""
        return documents, self._similarity(vectors, documents)

    def _embed(self, parts: list[str]) -> Vectors:
        return self._embedder.queries([without_stop_words(part) for part in parts])

    def _similarity(self, vectors: Vectors, documents: list[Document]) -> Vectors:
        """Cosines on a scale where an unrelated query gets 0, whatever the model.

        Some models put all texts between 0.7 and 1. Without this, no one weight for keyword
        scores and no one cut could serve them as well as the default model.
        """
        unrelated = min(float(self._embedder.probe @ self._held.mean), 0.95)
        nearness = cosines(vectors, self._held.matrix[[document.slot for document in documents]])
        return np.asarray((nearness - unrelated) / (1 - unrelated), np.float32)

    def _nearest(self, vectors: Vectors, scope: Scope, k: int) -> list[Document]:
        held = self._held
        count = max(_CANDIDATES, 4 * k)
        if scope.server is None and count <= _MAX_CANDIDATES:
            found = [
                list(scope.at(held.slots[record] for record in records if record in held.slots))
                for records in self._store.nearest(vectors, count)
            ]
            fringe = held.nearest_on_fringe(vectors, count)
            on_fringe = list(scope.at(fringe))
            enough = min(map(len, found)) * 2 >= count and len(on_fringe) * 2 >= len(fringe)
            if enough:
                return list(dict.fromkeys(chain(*found, on_fringe)))
        # A filter, or other workers' records, left too few of the answers.
        return list(scope.at(held.nearest_among([each.slot for each in scope], vectors, count)))

    def _read_or_embed(self, records: dict[str, Document]) -> dict[str, Vectors]:
        with self._store.archive() as archive:
            vectors = archive.read(list(records)) if archive else {}
            missing = [record for record in records if record not in vectors]
            with tqdm(
                desc="Embedding tools", total=len(missing), unit="tool", delay=2, disable=None
            ) as progress:
                for start in range(0, len(missing), _CHUNK):
                    chunk = missing[start : start + _CHUNK]
                    embedded = self._embedder.documents([records[each].text for each in chunk])
                    if archive:
                        archive.write(chunk, embedded)
                    vectors.update(zip(chunk, embedded, strict=True))
                    progress.update(len(chunk))
        return vectors


def _record_id(document: Document) -> str:
    content = f"{document.name}\0{document.text}".encode(errors="backslashreplace")
    return hashlib.sha256(content).hexdigest()[:32]


def _blend(scores: Vectors) -> Vectors:
    """One score per tool, from a row for the whole request and a row for each clause."""
    whole: Vectors = scores[0]
    by_clause = scores[1:]
    if not len(by_clause):
        return whole
    tops = by_clause.max(axis=1, keepdims=True)
    lifted = by_clause + CLAUSE_LIFT * (tops.max() - tops)
    blended: Vectors = (1 - CLAUSE_WEIGHT) * whole + CLAUSE_WEIGHT * lifted.max(axis=0)
    return blended
