"""Which hits are relevant enough to load, for agents, `evaluate` and the command line alike."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import EmbeddingError
from ..telemetry.searches import Retrieval
from ..text import spaced
from .catalog import Allow, Lookup
from .core import MAX_QUERY, Hit, IndexCore
from .language import script_of
from .strategies.base import Strategy
from .strategies.hybrid import HybridStrategy

logger = logging.getLogger(__name__)

_OF_ANY_SERVER = re.compile(r"\b(?:mcp|server)\b")


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    doubtful: bool
    """True if there are no hits, or even the best one may not fit."""
    in_other_script: bool = False
    """True if the query is in another script than the tools, which may be why nothing matched."""
    keyword_only: bool = False
    """True if the embedding model was down."""
    weak: Sequence[Hit] = ()
    """The hits that were dropped, because they scored too low."""
    runners_up: Sequence[Hit] = ()
    """The next best after `hits`, as many as the search was asked to spare."""


def find(
    index: IndexCore,
    query: str,
    k: int,
    server: str | None = None,
    allow: Allow | None = None,
    **options: Any,
) -> Found:
    """Return `relevant`, and record it as one search in the telemetry."""
    with Retrieval(index.strategy, query, k, server) as retrieval:
        found = relevant(index, query, k, server, allow, **options)
        retrieval.found(found.hits, found.weak)
        retrieval.label(
            {
                "toolsearch.doubtful": found.doubtful,
                "toolsearch.keyword_only": found.keyword_only,
                "toolsearch.other_script": found.in_other_script,
            }
        )
        return found


def relevant(
    index: IndexCore,
    query: str,
    k: int,
    server: str | None = None,
    allow: Allow | None = None,
    *,
    fall_back: bool = False,
    all_named: bool = True,
    catalog: Lookup | None = None,
    spare: int = 0,
    strategy: Strategy | None = None,
) -> Found:
    """Return the hits worth loading, and how far to trust them.

    With `fall_back`, a search goes on while Chroma is down, and hybrid search uses keywords while
    the embedding model is down. With `all_named`, a query that lists over `k` names gets them all.
    `spare` is the most runners-up to return. `strategy` may be a part of the index's own.
    """
    strategy, catalog = strategy or index.strategy, catalog or index.catalog
    names = catalog.names_asked(query) if len(query) <= MAX_QUERY else []
    if all_named and k > 0:
        k = max(k, len(names))
    asked = catalog, query, k, server, allow
    try:
        ranking = index.ranked(strategy, *asked, fall_back=fall_back, spare=spare, judged=True)
    except EmbeddingError as error:
        if not fall_back or not isinstance(strategy, HybridStrategy):
            raise
        logger.warning("Searching by keyword alone. %s", error)
        strategy = strategy.keywords
        ranking = index.ranked(strategy, *asked, spare=spare, judged=True)
    ranked = ranking.hits
    hits = strong(ranked[:k], strategy)
    # The hits that are kept come first, as named tools lead and the others fall in score.
    is_named = bool(hits) and hits[0].exact
    has_runners_up = not (_is_unfit(ranked, strategy) or (is_named and names))
    found = partial(
        Found,
        hits,
        keyword_only=strategy is not index.strategy,
        weak=ranked[len(hits) : k],
        runners_up=ranked[len(hits) :][:spare] if has_runners_up else [],
    )
    if is_named or (hits and hits[0].score >= strategy.sure):
        return found(doubtful=False)
    best = script_of(hits[0].tool.description[:200]) if hits else None
    is_foreign = script_of(query) not in (None, catalog.language.script, best)
    doubtful = not hits or ranking.is_doubted or (is_foreign and not strategy.may_translate)
    return found(doubtful=doubtful, in_other_script=is_foreign and doubtful)


def strong(hits: list[Hit], strategy: Strategy) -> list[Hit]:
    """Keep the hits that the query names, and those that score close to the best."""
    if _is_unfit(hits, strategy):
        return [hit for hit in hits if hit.exact]
    least = strategy.cut * hits[0].score
    return [hit for hit in hits if hit.exact or not strategy.cut or hit.score >= least]


def server_meant(given: str, servers: Iterable[str]) -> str | None:
    """Return the one server with this name, or None.

    Case and punctuation are ignored, and then the words "MCP" and "server". No other word is,
    because `staging-db` must never mean `db`.
    """

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    def bare(name: str) -> str:
        return plain(_OF_ANY_SERVER.sub("", spaced(name))) or plain(name)

    known = set(servers)
    for spelling in (str, plain, bare):
        if alike := [server for server in known if spelling(server) == spelling(given)]:
            return alike[0] if len(alike) == 1 else None
    return None


def _is_unfit(hits: list[Hit], strategy: Strategy) -> bool:
    return not hits or bool(strategy.floor and hits[0].score < strategy.floor)
