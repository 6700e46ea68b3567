"""Ranking by meaning and keywords together, which is the default strategy."""

from functools import cached_property
from itertools import chain

import numpy as np

from ..catalog import Scope
from ..documents import Document
from ..vectors.embedder import Vectors
from .examples import best_of
from .fit import allowance, fit
from .headlines import promoted
from .keyword import KeywordStrategy, best
from .vector import EmbeddedQuery, VectorStrategy, blend

KEYWORD_WEIGHT = 0.14
# The vector has the topic already. What it blurs is the common word, such as `list` against
# `add`, so rare words count for less here than in plain BM25.
RARITY_POWER = 0.5
# The vector also prefers a short text already, so length counts for less as well.
LENGTH_WEIGHT = 0.25
# The vector has the hints already, too.
HINTS_WEIGHT = 0.7
# A match that has no word of the query's topic needs this much similarity.
MEANING_ALONE = 0.26


class HybridStrategy(VectorStrategy):
    """Adds the two scores. Unlike rank fusion, that keeps how far ahead the best match is."""

    cut = 0.6
    doubt = 0.15
    """This applies to `fit`, and not to the score."""
    sure = 0.7

    @cached_property
    def keywords(self) -> KeywordStrategy:
        return KeywordStrategy(RARITY_POWER, LENGTH_WEIGHT, HINTS_WEIGHT)

    def prepare(self, added: list[Document]) -> None:
        super().prepare(added)
        self.keywords.prepare(added)

    def update(self, added: list[Document], removed: list[Document]) -> None:
        self.keywords.update(added, removed)
        super().update(added, removed)

    def explain_request(self, request: EmbeddedQuery, document: Document) -> str:
        keywords = self.keywords.explain(request.parts[0], document)
        return "; ".join(filter(None, [super().explain_request(request, document), keywords]))

    def doubts_answer(
        self, request: EmbeddedQuery, scope: Scope, best: tuple[Document, float]
    ) -> bool:
        """Return True if the best match may not fit. A lesson can only remove that doubt."""
        is_doubted = self._doubts(request, scope, best)
        if not is_doubted or not request.lessons:
            return is_doubted
        untaught = request._replace(lessons=[])
        if not (scores := dict(self.answer(untaught, scope, 1))):
            return True
        match = best_of(scores)
        return self._doubts(untaught, scope, (match, scores[match]))

    def _doubts(self, request: EmbeddedQuery, scope: Scope, best: tuple[Document, float]) -> bool:
        """Return True if no tool is near enough in meaning, and the best lacks some words."""
        query, (match, score), visible = request.parts[0], best, scope.visible
        if score >= self.sure or (words := self.keywords.match(query, scope, match)).is_whole:
            return False
        documents, rows = self._score(request, [match, *self._nearest(request, scope, 1)], scope, 1)
        by_examples = max(score - float(blend(rows)[0].max()), 0)
        meanings = blend(self._similarity(request.vectors, documents, visible))[0]
        pair = np.array([request.vectors[0], self._held.matrix[documents[meanings.argmax()].slot]])
        to_catalog, tool_to_catalog = self._scale(visible)(pair @ self._held.mean_of(visible))
        size = len(self._held.slots) if visible is None else int(visible.sum())
        to_tool = float(meanings.max()) + by_examples + allowance(query)
        if to_tool < MEANING_ALONE and not words.shares_topic:
            return True
        return bool(fit(to_tool, to_catalog, tool_to_catalog, size) < self.doubt)

    def _score(
        self, request: EmbeddedQuery, documents: list[Document], scope: Scope, k: int
    ) -> tuple[list[Document], Vectors]:
        parts = [self.keywords.read(part, scope) for part in request.parts]
        rows = [self.keywords.readings(part, scope) for part in parts]
        matches = [document for row in chain(*rows) for document in best(row, scope, 2 * k)]
        documents = list(dict.fromkeys(documents + matches))
        slots = [document.slot for document in documents]
        keywords = np.array([each[:, slots] for each in rows])
        closeness = np.array([self.keywords.closeness(p, documents) for p in parts])
        similarity = self._similarity(request.vectors, documents, scope.visible)
        scores = promoted(similarity + KEYWORD_WEIGHT * keywords, closeness[:, None])
        return documents, scores.astype(np.float32)
