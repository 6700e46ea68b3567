"""Ranking by keywords: BM25F over a tool's name, description, parameters, server and hints."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, count, islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..catalog import Scope
from ..documents import Document
from ..typos import corrected
from ..words import pairs, stems, topic_terms
from .base import Strategy
from .headlines import closeness_to, headlines_of, promoted
from .hints import fullness, with_hints, wording

Scores = NDArray[np.float64]
_Postings = dict[str, tuple[NDArray[np.int32], NDArray[np.float32]]]

K1 = 1.2
B = 0.5
# Some descriptions are whole manuals, and a word in one must still count.
MAX_DILUTION = 1.5
PAIR_WEIGHT = 0.4
# A number in a request is mostly an argument, and says little about the tool.
NUMBER_WEIGHT = 0.3
# A name's words share this, so that `get_issue` beats `get_issue_labels` for "get issue".
NAME_BONUS = 0.3
# A query's words share this, so that a tool gains by having all of a short query, in any field.
QUERY_BONUS = 1.5
# All of a server's tools share its instructions, so their words are kept apart, under this mark.
_OF_SERVER = " "
INSTRUCTIONS_WEIGHT = 0.3
# Hints are scored as a second text, under this mark, and the two scores are averaged. The mark
# alone is a term of each tool with hints, whose weight says for how many texts the two count.
_OF_HINTS = "+"
# Under this mark, a whole hint is one term.
_WHOLE_HINT = "="
HINTS_WEIGHT = 0.85
HINTS_MARGIN = 0.2
_MARKS = ("", _OF_SERVER, _OF_HINTS)
# So many of the best matches have their headlines compared with the query.
_COMPARED = 24
# `explain` leaves out a lower closeness to a headline, which hardly changes a score.
_NOTABLE = 0.1


class _Field(NamedTuple):
    weight: float
    # A typical length in words, in place of BM25's average over the catalog. A tool's weights
    # then depend on that tool alone, and changing one touches no other.
    length: int
    with_pairs: bool = False


_FIELDS = {
    "name": _Field(2.0, 3, with_pairs=True),
    "title": _Field(1.0, 3),
    "description": _Field(1.0, 14, with_pairs=True),
    "hints": _Field(2.0, 30, with_pairs=True),
    "server": _Field(1.0, 2, with_pairs=True),
    "parameters": _Field(0.5, 6),
    "parameter descriptions": _Field(0.5, 30),
    "choices": _Field(1.0, 10),
}


class Keywords(NamedTuple):
    """A query as keyword search reads it."""

    words: set[str]
    """The stems of its words."""
    terms: dict[str, float]
    """The weight of each word, and of each pair of neighbouring words."""


class WordMatch(NamedTuple):
    shares_topic: bool
    """True if the tool shares more with the query than such words as `list` and `all`."""
    is_whole: bool
    """True if the tool has every word of the query."""


class _NewPostings(NamedTuple):
    """The postings of the next change, sorted by term."""

    counts: dict[str, int]
    """The number of postings that each term has."""
    positions: NDArray[np.int32]
    """Positions among the added documents, which get their slots later."""
    weights: NDArray[np.float32]


_NO_TERMS = _NewPostings({}, np.zeros(0, np.int32), np.zeros(0, np.float32))


class KeywordStrategy(Strategy):
    hint = "Use keywords, like 'create calendar event'."
    cut = 0.4
    doubt = 0.5
    may_translate = False

    def __init__(
        self, rarity_power: float = 1.0, b: float = B, hints_weight: float = HINTS_WEIGHT
    ) -> None:
        self._rarity_power, self._b, self._hints_weight = rarity_power, b, hints_weight
        self._postings: _Postings = {}
        self._prepared = _NO_TERMS
        self._headlines: dict[Document, bytes] = {}
        self._new_headlines: dict[Document, bytes] = {}

    def prepare(self, added: list[Document]) -> None:
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        terms, weights, sizes = array("i"), array("f"), []
        for own in map(self._weights, added):
            terms.extend(map(numbers.__getitem__, own))
            weights.extend(own.values())
            sizes.append(len(own))
        self._new_headlines = {document: headlines_of(document) for document in added}
        order = np.argsort(terms, kind="stable")
        self._prepared = _NewPostings(
            dict(zip(numbers, np.bincount(terms).tolist(), strict=True)),
            np.repeat(np.arange(len(added), dtype=np.int32), sizes)[order],
            np.asarray(weights)[order],
        )

    def update(self, added: list[Document], removed: list[Document]) -> None:
        gone: defaultdict[str, list[int]] = defaultdict(list)
        for document in removed:
            del self._headlines[document]
            for term in self._weights(document):
                gone[term].append(document.slot)
        for term, gone_slots in gone.items():
            slots, weights = self._postings.pop(term)
            if len(slots) > len(gone_slots):
                kept = np.isin(slots, gone_slots, invert=True)
                self._postings[term] = slots[kept], weights[kept]

        new, self._prepared = self._prepared, _NO_TERMS
        new_slots = np.array([document.slot for document in added], np.int32)[new.positions]
        bounds = pairwise(accumulate(new.counts.values(), initial=0))
        for term, (start, end) in zip(new.counts, bounds, strict=True):
            # A view would keep the whole change in memory for as long as one term lasts.
            slots, weights = new_slots[start:end].copy(), new.weights[start:end].copy()
            if old := self._postings.get(term):
                slots, weights = np.append(old[0], slots), np.append(old[1], weights)
            self._postings[term] = slots, weights
        self._headlines |= self._new_headlines
        self._new_headlines = {}

    def rank(self, query: str, scope: Scope, k: int) -> list[tuple[Document, float]]:
        keywords = self.read(query, scope)
        rows = self.readings(keywords, scope, hints_suffice=True)
        found = (each for row in rows for each in best(row, scope, max(k, _COMPARED)))
        documents = list(dict.fromkeys(found))
        closeness = self.closeness(keywords, documents)
        scores = promoted(rows[:, [each.slot for each in documents]], closeness)
        totals = with_hints(documents, scores, HINTS_MARGIN)
        if repeated := self._postings.get(_WHOLE_HINT + wording(query)):
            has_it = np.isin([each.slot for each in documents], repeated[0])
            totals = promoted(totals, has_it.astype(np.float64))
        return list(zip(documents, totals.tolist(), strict=True))

    def doubts(self, query: str, scope: Scope, best: tuple[Document, float]) -> bool:
        match = self.match(query, scope, best[0])
        return super().doubts(query, scope, best) or not (match.shares_topic or match.is_whole)

    def match(self, query: str, scope: Scope, document: Document) -> WordMatch:
        """Say how far a tool's words show that it fits the query."""
        words, has = self._words(query, scope), partial(self._has, document)
        return WordMatch(any(map(has, topic_terms(words))), bool(words) and all(map(has, words)))

    def read(self, query: str, scope: Scope) -> Keywords:
        return _keywords(self._words(query, scope))

    def closeness(self, query: Keywords, documents: list[Document]) -> Scores:
        """Return from 0 to 1 how nearly the query restates a headline of each tool."""
        return closeness_to(map(self._headlines.__getitem__, documents), query.words, query.terms)

    def readings(self, query: Keywords, scope: Scope, *, hints_suffice: bool = False) -> Scores:
        """Return a row of scores without hints and, if any tool has hints, a row with them.

        With `hints_suffice`, a match in the hints is not averaged down by a text that lacks it.
        Hybrid search does not need that, since its vectors find such a tool.
        """
        plain = self.scores(query, scope)
        if _OF_HINTS not in self._postings:
            return plain[None]
        of_hints = self._hints_weight * self.scores(query, scope, _OF_HINTS)
        rows, (having, texts) = np.array([plain, plain + of_hints]), self._postings[_OF_HINTS]
        rows[1, having] /= texts
        if hints_suffice:
            rows[1] = np.maximum(rows[1], of_hints)
        return rows

    def scores(self, query: Keywords, scope: Scope, mark: str = "") -> Scores:
        """Return each slot's BM25F score. A word that only one tool has adds at most about 1."""
        terms, slots, visible = query.terms, len(scope.by_slot), scope.visible
        shares = {word: QUERY_BONUS / len(query.words) for word in terms if word in query.words}
        found = [term for term in terms if mark + term in self._postings]
        of_server = [word for word in shares if not mark and _OF_SERVER + word in self._postings]
        if not found and not of_server:
            return np.zeros(slots)
        # Other users' tools must not make a word common.
        total = len(self._headlines) if visible is None else max(int(visible.sum()), 1)

        def holders(term: str) -> int:
            if term not in self._postings:
                return 0
            having = self._postings[term][0]
            return len(having) if visible is None else int(visible[having].sum())

        scale = math.log(1 + total)
        matched, weighted = [], []
        for term in found:
            having, weights = self._postings[mark + term]
            # A few tools' hints cannot show that a word is common, but the tools' texts do.
            spread = max(holders(term), holders(mark + term))
            rarity = (_idf(spread, total) / scale) ** self._rarity_power
            matched.append(having)
            weighted.append((weights + shares.get(term, 0.0)) * (terms[term] * rarity))
        for word in of_server:
            having, weights = self._postings[_OF_SERVER + word]
            # A word of the instructions counts in full only if no tool's own text has it.
            matched.append(having)
            weighted.append(weights / 10 if holders(word) else weights + shares[word])
        matches = np.concatenate(matched, dtype=np.intp)
        return np.asarray(np.bincount(matches, np.concatenate(weighted, dtype="f8"), slots), "f8")

    def explain(self, query: str, document: Document) -> str:
        # A word that any tool has is no typo, and a correction counts if this tool has it.
        keywords = _keywords(
            corrected(query, lambda word: [document] if self._having(word) else [])
        )
        words = [term for term in keywords.terms if term in keywords.words]
        terms = dict.fromkeys([*words, *keywords.terms])
        shared = []
        texts = self._texts(document) | {"instructions": document.instructions}
        for field, text in texts.items():
            own = stems(text)
            if matches := [t for t in terms if t in own] or [w for w in words if w in pairs(own)]:
                shared.append(f"{field}: {', '.join(matches)}")
        [closeness] = closeness_to([headlines_of(document)], keywords.words, terms)
        if closeness >= _NOTABLE:
            shared.append(f"restates its name, title or first sentence: {closeness:.2f}")
        return "; ".join(shared)

    def _words(self, query: str, scope: Scope) -> list[str]:
        """Return the query's stems, with its typos corrected to words of the tools in scope."""
        # The words of hidden tools must neither be offered, nor keep a typo from being mended.
        return corrected(query, lambda word: scope.at(chain(*self._having(word))))

    def _has(self, document: Document, term: str) -> bool:
        return any(document.slot in slots for slots in self._having(term))

    def _having(self, term: str) -> list[NDArray[np.int32]]:
        """Return the slots of the tools that have a term, for each mark that it is kept under."""
        return [self._postings[mark + term][0] for mark in _MARKS if mark + term in self._postings]

    def _texts(self, document: Document) -> dict[str, str]:
        # A title is mostly the name again, which must not count twice.
        of_name = set(stems(document.origin.name)) if document.title else set()
        parameters = document.parameters
        return {
            "name": document.origin.name,
            "title": " ".join(w for w in document.title.split() if not set(stems(w)) <= of_name),
            "description": document.description,
            "server": document.origin.server or "",
            "parameters": " ".join(each.name for each in parameters),
            "parameter descriptions": " ".join(each.description for each in parameters),
            "choices": " ".join(choice for each in parameters for choice in each.choices),
            "hints": " ".join(document.hints),
        }

    def _weights(self, document: Document) -> dict[str, float]:
        """Return the BM25F weight of each of the tool's terms."""
        texts = self._texts(document)
        of_hints = self._saturated({"hints": texts.pop("hints")})
        weights = self._saturated(texts) | {_OF_HINTS + t: each for t, each in of_hints.items()}
        if document.hints:
            weights[_OF_HINTS] = 1 + fullness(document)
            weights |= {_WHOLE_HINT + wording(hint): 0.0 for hint in document.hints}
        name_words = set(stems(document.origin.name))
        for word in name_words:
            weights[word] += NAME_BONUS / len(name_words)
        instructions = stems(document.instructions)
        return weights | {_OF_SERVER + word: INSTRUCTIONS_WEIGHT for word in instructions}

    def _saturated(self, texts: dict[str, str]) -> dict[str, float]:
        frequencies: defaultdict[str, float] = defaultdict(float)
        for name, text in texts.items():
            if not text:
                continue
            field, words = _FIELDS[name], stems(text)
            share = field.weight / min(1 + self._b * (len(words) / field.length - 1), MAX_DILUTION)
            for term in words + pairs(words) if field.with_pairs else words:
                frequencies[term] += share
        return {term: frequency / (K1 + frequency) for term, frequency in frequencies.items()}


def _keywords(words: list[str]) -> Keywords:
    terms = dict.fromkeys(pairs(words), PAIR_WEIGHT)
    terms |= {word: NUMBER_WEIGHT if word.isdigit() else 1.0 for word in words}
    return Keywords(set(words), terms)


def best(scores: Scores, scope: Scope, k: int) -> list[Document]:
    """Return the `k` best documents in scope that score above zero, and ties with the last."""
    documents = scope.at(_descending(scores, k))
    chosen = list(islice(documents, k))
    for document in documents:
        if scores[document.slot] < scores[chosen[-1].slot]:
            break
        chosen.append(document)
    return chosen


def _descending(scores: Scores, k: int) -> Iterator[int]:
    """Yield slots by falling score. The top band is sorted first, as it is nearly always enough."""
    # The k best of the blocks' maxima give a threshold that at least k scores reach.
    blocks = np.maximum.reduceat(scores, np.arange(0, len(scores), 256))
    threshold = np.sort(blocks)[-k - 1] if len(blocks) > k else 0
    band = np.flatnonzero(scores >= threshold if threshold else scores > 0)
    yield from band[np.argsort(-scores[band])].tolist()
    if threshold:
        rest = np.flatnonzero((scores > 0) & (scores < threshold))
        yield from rest[np.argsort(-scores[rest])].tolist()


def _idf(having: int, total: int) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))
