"""Scores tools as the suppliers of another tool's id, for one query."""

from collections.abc import Mapping
from typing import NamedTuple

from ..documents import Document
from .phrases import OWN, Noun, QueryWords
from .profiles import LISTED, ToolProfile

# A score is the tool's evidence, which a few steps of this size raise or lower.
_STEP = 0.5
_GOOD_SCORE = 2.0
# Local tools are of mixed styles if more than this many, and this share, are named otherwise.
_FEW, _FEW_SHARE = 5, 0.2


class Fit(NamedTuple):
    document: Document
    score: float
    is_good: bool
    searches: bool
    lists_own: bool
    """True if it returns the caller's own things, as `list_my_orders` does."""
    is_indirect: bool
    """True if it requires another id, which the tool that needs it does not."""


def fits_of(
    candidates: Mapping[Document, ToolProfile], needer: ToolProfile, noun: Noun, query: QueryWords
) -> list[Fit]:
    """Score those of a server's tools, or of the local ones, that may supply the id of `noun`."""
    if not needer.server:
        candidates = _related(candidates, needer, noun[-1])
    fits = (_fit(document, each, needer, noun, query) for document, each in candidates.items())
    return list(filter(None, fits))


def _related(
    local: Mapping[Document, ToolProfile], needer: ToolProfile, kind: str
) -> Mapping[Document, ToolProfile]:
    """Return the local tools that seem to share their ids with `needer`.

    No server shows which local tools belong together, but those that do are named in one style.
    Where styles are mixed, the tools have many sources, and one's `user_id` is not another's.
    """
    alike = {
        document: each
        for document, each in local.items()
        if not (each.style and needer.style) or each.style == needer.style
    }
    is_mixed = len(local) - len(alike) > max(len(local) * _FEW_SHARE, _FEW)
    return {} if is_mixed and kind not in needer.words else alike


def _fit(
    document: Document, other: ToolProfile, needer: ToolProfile, noun: Noun, query: QueryWords
) -> Fit | None:
    """Return how well `other` supplies the id to `needer`, or None if it does not."""
    kind = noun[-1]
    if other is needer or not (evidence := other.evidence(kind)):
        return None
    # These words narrow what it returns, as `popular` does in `list_popular_movies`.
    unshared = other.qualifiers - needer.words - set(noun)
    narrowing = {word for word in unshared if not kind.startswith(word)}
    lacks_a_word = not other.words.issuperset(noun[:-1])
    is_declared = kind in other.result.mentioned
    other_ids = other.id_kinds - needer.id_kinds
    is_trusted = needer.server or is_declared or (other_ids and kind in query.owned)
    if not is_trusted and (lacks_a_word or not _is_plain(other, evidence, narrowing)):
        return None
    asked = query.words if kind in query.own else query.words - {OWN}
    special = narrowing | (other_ids - needer.words)
    gains = [
        other.searches and not other.looks_up_one,
        len(other.words & (needer.words | set(noun)) - {kind}) / 2,
        2 * bool(special and special <= asked),
    ]
    losses = [
        len(narrowing - asked),
        lacks_a_word,
        2 * len(other_ids - asked),
        0 if other.searches else max(len(other.required - needer.required) - len(other_ids), 0) / 2,
    ]
    score = evidence + _STEP * (sum(gains) - sum(losses))
    is_good = is_declared or score >= _GOOD_SCORE
    return Fit(document, score, is_good, other.searches, narrowing == {OWN}, bool(other_ids))


def _is_plain(other: ToolProfile, evidence: float, narrowing: set[str]) -> bool:
    """Return True if a tool is clearly a lookup, which a local tool must be."""
    if evidence >= LISTED or other.searches:
        return len(narrowing) <= 1
    # `whoami`, or `get_customer(email)`.
    return narrowing == {OWN} or bool(other.required and not narrowing)
