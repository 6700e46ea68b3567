"""Ranking by meaning. Chroma finds the candidates, and their vectors give exact scores."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from langchain_core.utils import batch_iterate
from tqdm.auto import tqdm

from ...digests import digest
from ...errors import IndexUnavailableError
from ...tools.origins import Origin
from ..catalog import CatalogChange, Mask, Scope, regroup
from ..documents import Document
from ..vectors import records
from ..vectors.embedder import Embedder, Vectors
from ..vectors.lessons import Lesson, Lessons, Nearest, key_of
from ..vectors.matrix import HeldVectors, cosines
from ..vectors.store import Store
from ..words import clauses, without_stop_words
from .base import Strategy
from .examples import best_of, grouped, keeping, taught
from .hint_vectors import HINT_PREFIX, HintVectors, Scale, hint_texts
from .hints import with_hints

logger = logging.getLogger(__name__)

_CHUNK = 256
_CANDIDATES, _BY_HINTS = 32, 10
# An explanation gives the scores of a search for this many tools.
_EXPLAINED = 5
# In a request of several parts: how much a tool's best clause counts against the whole request,
# and how far each clause's best tool is lifted towards the best of all.
CLAUSE_WEIGHT = 0.7
CLAUSE_LIFT = 0.8
HINTS_MARGIN = 0.45

_ByTool = dict[Document, float]


class EmbeddedQuery(NamedTuple):
    """The outcome of the slow part of a search, which runs under no lock."""

    parts: list[str]
    """The whole query, then its clauses."""
    vectors: Vectors
    nearest: list[list[str]] | None
    """The record ids that Chroma found for each part, or None if it was not asked."""
    version: int
    """The version of the held vectors when Chroma was asked."""
    lessons: Nearest


class _Stages(NamedTuple):
    """The candidates' scores by their own text, then with hints, and then with lessons too."""

    plain: _ByTool
    hinted: _ByTool
    final: _ByTool


class _Record(NamedTuple):
    id: str
    """A digest of what is embedded, so that workers never write conflicting records."""
    text: str


class VectorStrategy(Strategy):
    """The index calls `request`, `embed` and `tidy` under no lock, since they can be slow."""

    cut = 0.65
    floor = 0.2
    doubt = 0.28

    def __init__(self, embedder: Embedder, tools: Store, lessons: Store) -> None:
        self._embedder, self._store, self._lessons = embedder, tools, Lessons(lessons)
        self._held = HeldVectors()
        self._prepared: dict[str, Vectors] = {}
        self._coming: dict[Document, _Record] = {}
        self._inherited: dict[str, Vectors] = {}
        self._hints = HintVectors()
        self._by_lesson_key: dict[str, list[Document]] = {}
        self.embeddings = embedder.embeddings
        self.may_translate = not embedder.is_english

    def reuse(self, other: "VectorStrategy") -> None:
        """Take over the vectors of an index that is no longer used, so as not to embed them again.

        The two must have been made with the same options, and this one must still be empty.
        """
        self._store = other._store
        self._inherited = other._held.all() | other._hints.by_record

    def take(self, added: list[Document], embedded: dict[str, Vectors]) -> dict[str, str]:
        """Collect the next change's vectors. Return the texts that lack one, by record id."""
        # A change is taken again after its texts are embedded, and building them is slow.
        self._coming = {each: self._coming.get(each) or _record_of(each) for each in added}
        texts = dict(self._coming.values())
        texts |= {r: text for document in added for r, text in hint_texts(document).items()}
        vectors = self._held.known(texts)
        for known in (self._hints.by_record, self._inherited, embedded):
            vectors |= {record: known[record] for record in texts if record in known}
        self._prepared = vectors
        return {record: text for record, text in texts.items() if record not in vectors}

    def embed(self, texts: dict[str, str]) -> dict[str, Vectors]:
        """Return these records' vectors. Those that the store lacks are embedded and stored."""
        vectors = self._store.read(partial(records.read, ids=list(texts))) or {}
        if missing := [record for record in texts if record not in vectors]:
            self._store.check_model()
            self._embed_and_store(missing, texts, vectors)
        self._store.load(_of_tools(vectors))
        return vectors

    def prepare(self, added: list[Document]) -> None:
        # `take` has collected the vectors. `tidy` may have dropped them since they were embedded.
        self._store.load(_of_tools(self._prepared))

    def update(self, added: list[Document], removed: list[Document]) -> None:
        prepared, self._prepared = self._prepared, {}
        taken, self._coming = self._coming, {}
        coming = {each.slot: (taken.get(each) or _record_of(each)).id for each in added}
        gone = {each.slot: _record_of(each).id for each in removed}
        self._held.change(gone, coming, prepared)
        change = CatalogChange(added, removed)
        self._hints.update(change, prepared, self._held.matrix)
        regroup(self._by_lesson_key, lambda each: [key_of(each.origin)], change)

    def tidy(self, no_change: AbstractContextManager[object]) -> None:
        self._store.compact(self._held, no_change)

    def prune(self) -> int:
        needed = {*self._held.slots, *self._hints.by_record}
        return self._store.change(partial(records.delete_all, but=needed), deletes=True)

    def learn(self, served: Sequence[tuple[str, Origin]]) -> None:
        self._store.check_model()
        vectors = self._embedder.queries([without_stop_words(query) for query, _ in served])
        pairs = zip(served, vectors, strict=True)
        self._lessons.teach([Lesson(key_of(tool), v, time.time()) for (_, tool), v in pairs])

    def forget(self, tool: Origin | None) -> int:
        # The first check calls the embedding model, which must not happen under the lessons' lock.
        self._store.check_model()
        return self._lessons.forget(key_of(tool) if tool else None)

    def count_lessons(self, tools: Mapping[str, Origin]) -> dict[str, int]:
        """Return the number of lessons of each of these tools that has any, the most first."""
        counts = self._lessons.counts()
        by_name = Counter({name: counts[key_of(tools[name])] for name in sorted(tools)})
        return dict((+by_name).most_common())

    def request(self, query: str, k: int | None, *, fall_back: bool = False) -> EmbeddedQuery:
        """Embed the query and, if `k` is given, ask Chroma for candidates to the best `k`.

        With `fall_back`, an outage of Chroma is only logged. The index then scans its own copy of
        the vectors, and does without lessons.
        """
        self._store.check_model()
        self._embedder.probe  # noqa: B018 - scores need it, and its first use embeds a text
        parts = [query, *clauses(query)]
        vectors = self._embedder.queries([without_stop_words(part) for part in parts])
        version = self._held.version
        try:
            nearest = None if k is None else self._ask_chroma(vectors, _candidates(k))
            lessons = self._lessons.nearest(vectors[0])
        except IndexUnavailableError as error:
            if not fall_back:
                raise
            logger.warning("Searching without Chroma, and so without lessons. %s", error)
            nearest, lessons = None, []
        return EmbeddedQuery(parts, vectors, nearest, version, lessons)

    def rank(self, query: str, scope: Scope, k: int) -> list[tuple[Document, float]]:
        return self.answer(self.request(query, None if scope.server else k), scope, k)

    def answer(self, request: EmbeddedQuery, scope: Scope, k: int) -> list[tuple[Document, float]]:
        return list(self._stages(request, scope, k).final.items())

    def explain_request(self, request: EmbeddedQuery, document: Document) -> str:
        return f"meaning: {self._similarity(request.vectors, [document])[:, 0].max():.2f}"

    def explain_gains(self, request: EmbeddedQuery, scope: Scope, document: Document) -> list[str]:
        """Say what hints and lessons add to a tool's score, which depends on its rivals."""
        plain, hinted, final = self._stages(request, scope, _EXPLAINED, document)
        said = []
        if gain := round(hinted[document] - plain[document], 2):
            said.append(f"hints {'add' if gain > 0 else 'take away'} {abs(gain):.2f}")
        if gain := round(final[document] - hinted[document], 2):
            own = self._near_lessons(request, scope).get(document)
            cause = f"its nearest lesson: {own[0]:.2f}" if own else "it is first without them"
            said.append(f"lessons add {gain:.2f} ({cause})")
        return said

    def _near_lessons(self, request: EmbeddedQuery, scope: Scope) -> dict[Document, list[float]]:
        if not request.lessons:
            return {}
        keys, raw = zip(*request.lessons, strict=True)
        scaled = self._scale(scope.visible)(np.array(raw)).tolist()
        return grouped(
            (document, nearness)
            for key, nearness in zip(keys, scaled, strict=True)
            for document in self._by_lesson_key.get(key, ())
            if document in scope
        )

    def _stages(self, request: EmbeddedQuery, scope: Scope, k: int, *also: Document) -> _Stages:
        scale = self._scale(scope.visible)
        found = [*self._nearest(request, scope, k), *also]
        found += self._hints.nearest(request.vectors, scope, max(2 * k, _BY_HINTS), scale)
        plain, hinted = self._weighed(request, found, scope, k)
        lessons = self._near_lessons(request, scope)
        if not lessons or not hinted:
            return _Stages(plain, hinted, hinted)
        match = best_of(hinted)
        # Nothing is loaded for a match under the floor, so that one need not pass the cut.
        cut = self.cut if hinted[match] >= self.floor else 0.0
        if lessons.keys() - hinted.keys():
            plain, hinted = self._weighed(request, [*found, *lessons], scope, k)
        return _Stages(plain, hinted, keeping(match, taught(hinted, lessons), cut))

    def _weighed(
        self, request: EmbeddedQuery, found: list[Document], scope: Scope, k: int
    ) -> tuple[_ByTool, _ByTool]:
        """Return the candidates' scores without hints, and with them."""
        repeated = self._hints.repeated_by(request.parts[0], scope)
        documents, rows = self._score(request, list(dict.fromkeys(found + repeated)), scope, k)
        if not documents:
            return {}, {}
        scores = blend(rows)
        plain = dict(zip(documents, scores[0].tolist(), strict=True))
        if not self._hints:
            return plain, plain
        weighed = with_hints(documents, scores, HINTS_MARGIN)
        hinted = dict(zip(documents, weighed.tolist(), strict=True))
        return plain, taught(hinted, {each: [1.0] for each in repeated}) if repeated else hinted

    def _ask_chroma(self, vectors: Vectors, count: int) -> list[list[str]] | None:
        if count > records.MAX_RECORDS:
            return None
        return self._store.query(
            lambda tools: tools.query(vectors, n_results=count, include=[])["ids"], self._held
        )

    def _score(
        self, request: EmbeddedQuery, documents: list[Document], scope: Scope, k: int
    ) -> tuple[list[Document], Vectors]:
        """Return the candidates, and their scores in the form that `_similarity` has."""
        return documents, self._similarity(request.vectors, documents, scope.visible)

    def _similarity(
        self, vectors: Vectors, documents: list[Document], visible: Mask | None = None
    ) -> Vectors:
        """Return for each query a row without hints and, if any tool has hints, a row with them."""
        scale = self._scale(visible)
        tools = self._held.matrix[[document.slot for document in documents]]
        rows = np.repeat(scale(cosines(vectors, tools))[:, None], 2 if self._hints else 1, axis=1)
        if having := [at for at, document in enumerate(documents) if document.hints]:
            owners = [documents[at] for at in having]
            rows[:, 1, having] = self._hints.similarity(vectors, owners, rows[:, 0, having], scale)
        return rows

    def _scale(self, visible: Mask | None) -> Scale:
        """Return what puts cosines on a scale where an unrelated query gets 0, whatever the model.

        Some models put all texts between 0.7 and 1. Without this, no one weight for keyword
        scores and no one cut could serve them as well as the default model.
        """
        unrelated = min(float(self._embedder.probe @ self._held.mean_of(visible)), 0.95)
        return lambda nearness: (nearness - unrelated) / (1 - unrelated)

    def _nearest(self, request: EmbeddedQuery, scope: Scope, k: int) -> list[Document]:
        held, count = self._held, _candidates(k)
        if request.nearest is not None and request.version == held.version:
            found = [
                [slot for record in ids for slot in held.slots.get(record, ())]
                for ids in request.nearest
            ]
            fringe = held.nearest_on_fringe(request.vectors, found, count)
            *usable, on_fringe = (list(scope.at(slots)) for slots in [*found, fringe])
            pairs = zip(usable, request.nearest, strict=True)
            is_fringe_usable = len(fringe) < count or len(on_fringe) * 2 >= len(fringe)
            if is_fringe_usable and all(len(own) * 2 >= len(ids) for own, ids in pairs):
                return list(dict.fromkeys(chain(on_fringe, *usable)))
        # Scan exactly: Chroma was not asked, its answer is stale, or most of it is out of scope.
        slots_in_scope = [document.slot for document in scope]
        return list(scope.at(held.nearest_among(slots_in_scope, request.vectors, count)))

    def _embed_and_store(
        self, missing: list[str], texts: dict[str, str], vectors: dict[str, Vectors]
    ) -> None:
        """Store the vectors at ever longer intervals, since each write to a folder copies it."""
        unstored: dict[str, Vectors] = {}
        with tqdm(
            desc="Embedding tools", total=len(missing), unit="tool", delay=2, disable=None
        ) as progress:
            for chunk in batch_iterate(_CHUNK, missing):
                try:
                    embedded = self._embedder.documents([texts[record] for record in chunk])
                except IndexUnavailableError:
                    with suppress(IndexUnavailableError):
                        if unstored:
                            self._store.change(partial(records.write, vectors=unstored))
                    raise
                unstored.update(zip(chunk, embedded, strict=True))
                progress.update(len(chunk))
                if len(unstored) * 2 >= len(vectors) or chunk[-1] == missing[-1]:
                    self._store.change(partial(records.write, vectors=unstored))
                    vectors.update(unstored)
                    unstored = {}


def _candidates(k: int) -> int:
    return max(_CANDIDATES, 4 * k)


def _of_tools(vectors: Mapping[str, Vectors]) -> dict[str, Vectors]:
    return {r: vector for r, vector in vectors.items() if not r.startswith(HINT_PREFIX)}


def _record_of(document: Document) -> _Record:
    text = document.text
    return _Record(digest(f"{document.name}\0{text}", 32), text)


def blend(scores: Vectors) -> Vectors:
    """Merge the scores for the whole request, which come first, with those for each clause."""
    whole: Vectors = scores[0]
    by_clause = scores[1:]
    if not len(by_clause):
        return whole
    tops = by_clause.max(axis=-1, keepdims=True)
    lifted = by_clause + CLAUSE_LIFT * (tops.max(axis=0) - tops)
    blended: Vectors = (1 - CLAUSE_WEIGHT) * whole + CLAUSE_WEIGHT * lifted.max(axis=0)
    return blended
