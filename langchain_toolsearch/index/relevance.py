"""What an agent gets for a query. `evaluate` and the command line report the same."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import EmbeddingError
from .catalog import Allow
from .language import script_of
from .lookup import Lookup
from .strategies.base import Strategy
from .strategies.hybrid import HybridStrategy
from .tool_index import MAX_QUERY, Hit, ToolIndex

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    doubtful: bool
    """Whether there are none, or even the best may not fit."""
    in_other_script: bool = False
    """Whether that may be for the query's script."""
    keyword_only: bool = False
    """Whether the embedding model was down."""


def find(
    index: ToolIndex,
    query: str,
    k: int,
    server: str | None = None,
    allow: Allow | None = None,
    *,
    fall_back: bool = False,
    all_named: bool = True,
    catalog: Lookup | None = None,
) -> Found:
    """The hits worth loading, and how far to trust them.

    With `fall_back`, hybrid search goes on by keyword while the embedding model is down. With
    `all_named`, a list of more than `k` names gets them all. `catalog` may be a user's.
    """
    strategy, catalog = index.strategy, catalog or index.catalog
    if all_named and k > 0 and len(query) <= MAX_QUERY:
        k = max(k, len(catalog.names_asked(query)))
    try:
        hits = index.search_by(strategy, catalog, query, k, server, allow)
    except EmbeddingError as error:
        if not fall_back or not isinstance(strategy, HybridStrategy):
            raise
        logger.warning("Searching by keyword alone. %s", error)
        strategy = strategy.keywords
        hits = index.search_by(strategy, catalog, query, k, server, allow)
    hits = strong(hits, strategy)
    if hits and hits[0].exact:
        return Found(hits, False, keyword_only=strategy is not index.strategy)
    best = script_of(hits[0].tool.description[:200]) if hits else None
    is_foreign = script_of(query) not in (None, catalog.language.script, best)
    is_weak = not hits or bool(strategy.doubt and hits[0].score < strategy.doubt)
    doubtful = is_weak or (is_foreign and not strategy.may_translate)
    return Found(hits, doubtful, is_foreign and doubtful, strategy is not index.strategy)


def strong(hits: list[Hit], strategy: Strategy) -> list[Hit]:
    """The hits worth their tokens: those that the query names, and those near the best."""
    best = hits[0].score if hits else 0.0
    if strategy.floor and best < strategy.floor:
        return [hit for hit in hits if hit.exact]
    return [hit for hit in hits if not strategy.cut or hit.score >= strategy.cut * best]


def server_meant(given: str, servers: Iterable[str]) -> str | None:
    """Case and punctuation do not count, if only one server can be meant."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    alike = {server for server in servers if plain(server) == plain(given)}
    return given if given in alike else alike.pop() if len(alike) == 1 else None
