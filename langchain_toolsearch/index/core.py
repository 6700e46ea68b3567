"""`IndexCore`: the state of an index, and how searches and changes share it."""

import heapq
import logging
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from ..errors import QueryError
from ..forks import NO_FORK, new_lock
from ..telemetry.searches import Indexing, Retrieval
from ..tools.origins import origin
from ..tools.resolver import NameResolver
from ..waiting import is_on_a_loop
from .catalog import Allow, Catalog, CatalogChange, Lookup, Scope, tie_break
from .documents import Document, ToolLike, distinct_tools, document_of
from .locks import ReadWriteLock, StaleRead, Unlocked, uninterrupted
from .private_tools import PrivateHoldings, PrivateTools
from .server_names import Registration, ServerTools
from .strategies.base import Strategy
from .strategies.hybrid import HybridStrategy
from .strategies.vector import VectorStrategy
from .teacher import Teacher
from .user_catalog import (
    Definitions,
    Need,
    PersonalTools,
    UserCatalog,
    UserDocuments,
    UserSource,
    View,
)
from .vectors.embedder import Vectors

logger = logging.getLogger(__name__)

MAX_QUERY = 20_000
_FULL_RESTARTS = 3
_SECONDS_FOR_OTHER_USERS = 10
_Rank = Callable[[Scope], Iterable[tuple[Document, float]]]
_Doubts = Callable[[Scope, tuple[Document, float]], bool]


@dataclass(frozen=True, slots=True)
class Hit:
    tool: BaseTool
    score: float
    """Higher is better. Scores compare only within one search."""
    exact: bool = False
    """True if the query names this tool."""


class Ranking(NamedTuple):
    hits: list[Hit]
    is_doubted: bool = False
    """True if the strategy was asked to judge its best match, and doubts that it fits."""


class IndexCore:
    """What the rest of the package needs of an index, beyond its public API."""

    def __init__(
        self,
        strategy: Strategy,
        hints: Mapping[str, Sequence[str]],
        resolver: NameResolver | None,
        is_local: bool = False,
    ) -> None:
        self.strategy = strategy
        self.is_local = is_local
        self.vectors = strategy if isinstance(strategy, VectorStrategy) else None
        self.catalog = Catalog()
        self._servers = ServerTools(self.catalog, resolver)
        self.register = self._servers.register
        self.personal = PersonalTools(self._servers)
        self._private = PrivateHoldings()
        self._set_by_hand: dict[str, Registration] = {}
        self._user_sources: tuple[weakref.ref[UserSource], ...] = ()
        self._hints, self._unchecked_hints = dict(hints), list(hints)
        self._teacher = Teacher(self.vectors) if self.vectors else None
        self.version = 0
        """Counts the changes, so that a plan or a cache can tell that it is out of date."""
        self._changing, self._embedding_for_user = new_lock(), new_lock()
        self._lock = ReadWriteLock()

    @property
    def teacher(self) -> Teacher:
        if self._teacher is None:
            raise ValueError('Lessons are vectors. To learn, use strategy="hybrid" or "vector".')
        return self._teacher

    @property
    def personal_servers(self) -> list[str]:
        """Names of the servers that list their tools separately for each user."""
        return [name for source in self._sources() for name in source.servers]

    @property
    def awaited(self) -> list[str]:
        """Names of the servers that have not listed their tools yet."""
        return [each.server for each in self._servers.registered() if each.is_awaited]

    def update(self, tools: Iterable[BaseTool], names_to_remove: list[str]) -> None:
        added = [self._document(tool) for tool in tools]

        def plan() -> CatalogChange:
            named = (document for name in names_to_remove for document in self.catalog.find(name))
            replaced = (self.catalog.by_name.get(document.name) for document in added)
            return CatalogChange(added, list(dict.fromkeys([*named, *filter(None, replaced)])))

        self._change(plan)

    def set_server(self, name: str, tools: Iterable[ToolLike]) -> None:
        new = Registration(name, self._servers.resolver, adopts=True)
        self.set_listings({self._set_by_hand.setdefault(name, new): tools})

    def set_listings(self, listings: Mapping[Registration, Iterable[ToolLike]]) -> None:
        """Replace these servers' tools in one change, and remove the tools of closed servers."""
        by_original = {
            source: distinct_tools(tools, lambda tool: origin(tool).name)
            for source, tools in listings.items()
        }
        self._change(lambda: self._servers.plan(by_original, self._document))

    def renew_expired(self, *, waits: bool = True) -> None:
        """Fetch expired tool lists again, and by default wait unless on an event loop."""
        renewals = [renewal for each in self._servers.registered() if (renewal := each.renew())]
        if renewals and waits and not is_on_a_loop():
            wait(renewals)

    def serve_users(self, source: UserSource) -> None:
        """Give each run from now on the tools that this source lists for the run's user."""
        with self._changing:
            self._user_sources = (*map(weakref.ref, self._sources()), weakref.ref(source))

    def index_for_user(self, listings: Definitions) -> dict[Registration, UserDocuments]:
        """Index one user's tools. Only a catalog that holds the result can find them."""
        indexed: dict[Registration, UserDocuments] = {}
        plan = partial(self.personal.plan, listings, self._document, indexed)
        with self._changing:
            if not (change := plan()).added:
                self._apply(change)
                return indexed
        # Users who arrive together take turns, or each would embed the same definitions. The wait
        # is bounded, because the embedding model is the application's code.
        has_turn = self._embedding_for_user.acquire(timeout=_SECONDS_FOR_OTHER_USERS)
        try:
            self._change(plan)
        finally:
            if has_turn:
                self._embedding_for_user.release()
        # A shared tool may now have a namesake, and its description must then name its server.
        self.set_listings({})
        return indexed

    def index_privately(self, tools: Iterable[BaseTool]) -> PrivateTools:
        """Index tools that only a `PrivateCatalog` with the result can find, while that lives."""
        private = PrivateTools(map(self._document, tools))
        self._change(partial(self._private.plan, private))
        return private

    def view(self, runtime: Any, need: Need) -> View:
        """Return the tools that this run has. It blocks while the servers that it needs connect."""
        own = [source.servers_of(runtime, need) for source in self._sources()]
        shared = self._servers.registered()
        signed_out = [each.server for each in shared if each.is_signed_out()]
        signed_out += [name for each in own for name in each.signed_out]
        down = list({each.server for each in shared if each.is_awaited or each.has_failed()})
        down += [name for each in own for name in each.down]
        return View(
            UserCatalog(self.catalog, self.personal, own) if own else self.catalog,
            [name for name in down if name not in signed_out],
            signed_out,
            "".join(sorted({each.user for each in own})),
            [name for each in own for name in each.unlisted],
        )

    def has_held(self, tool: BaseTool) -> bool:
        """Return True if a server offers this tool here, or once did."""
        return self.catalog.once_held(tool) or self._servers.has_named(origin(tool))

    def search_by(
        self,
        strategy: Strategy,
        catalog: Lookup,
        query: str,
        k: int,
        server: str | None,
        allow: Allow | None,
    ) -> list[Hit]:
        """Return `ranked`, and record it as one search in the telemetry."""
        with Retrieval(strategy, query, k, server) as retrieval:
            hits = self.ranked(strategy, catalog, query, k, server, allow).hits
            retrieval.found(hits)
            return hits

    def ranked(
        self,
        strategy: Strategy,
        catalog: Lookup,
        query: str,
        k: int,
        server: str | None,
        allow: Allow | None,
        *,
        fall_back: bool = False,
        spare: int = 0,
        judged: bool = False,
    ) -> Ranking:
        """Search the shared catalog or a user's, with the index's strategy or its keyword part.

        `allow` may wait for an event loop that is itself waiting to change the index. So the lock
        is released while `allow` runs, and a change in that time restarts the search, which keeps
        the answers so far. With `fall_back`, the search goes on while Chroma is down.
        Up to `spare` more hits follow the best `k`. With `judged`, the best match is also judged.
        """
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if len(query) > MAX_QUERY:
            raise QueryError(f"The query is over {MAX_QUERY:,} characters. Send a shorter one.")
        if not query.strip() or not catalog.by_name:
            return Ranking([])
        self._report_unused_hints()
        answers: dict[Document, bool] = {}

        def ask(document: Document) -> None:
            answers[document] = not allow or allow(document.tool)

        def is_allowed(unlocked: Unlocked, document: Document) -> bool:
            if document not in answers:
                # Endless changes must not restart the search for ever. After a few restarts,
                # tools that are newer still get ranked first, and checked only if they are hits.
                if restarts > _FULL_RESTARTS and known.get(document.name) is not document:
                    return True
                unlocked(ask, document)
            return answers[document]

        rank: _Rank = lambda scope: strategy.rank(query, scope, k + spare)  # noqa: E731
        doubts: _Doubts = partial(strategy.doubts, query)
        for restarts in count():
            if restarts <= _FULL_RESTARTS:
                known = catalog.by_name
                if isinstance(strategy, VectorStrategy):
                    request = strategy.request(query, None if server else k, fall_back=fall_back)
                    # Its candidates far outnumber `k`, and more of them could change the best.
                    rank = partial(strategy.answer, request, k=k)
                    if isinstance(strategy, HybridStrategy):
                        doubts = partial(strategy.doubts_answer, request)
            with suppress(StaleRead), self._lock.reading() as unlocked:
                scope = Scope(catalog, server, allow and partial(is_allowed, unlocked))
                named = catalog.named_in(query)
                judge = doubts if judged else None
                best = partial(_best, rank, judge, scope, catalog.by_name, named, k + spare)
                ranking = best() if _has_state(strategy) else None
                break
        hits, is_doubted = ranking or best()
        if allow and restarts > _FULL_RESTARTS:
            hits = [hit for hit in hits if allow(hit.tool)]
        return Ranking(hits, is_doubted)

    def explain(self, query: str, name: str) -> str:
        if vectors := self.vectors:
            request = vectors.request(query, None)
            with self._lock.reading():
                document, scope = self.catalog.by_name[name], Scope(self.catalog, None, None)
                gains = vectors.explain_gains(request, scope, document)
                return "; ".join([vectors.explain_request(request, document), *gains])
        with self._lock.reading() if _has_state(self.strategy) else nullcontext():
            return self.strategy.explain(query, self.catalog.by_name[name])

    def _sources(self) -> list[UserSource]:
        return [source for each in self._user_sources if (source := each())]

    def _document(self, tool: BaseTool) -> Document:
        keys = dict.fromkeys([tool.name, origin(tool).name, origin(tool).path])
        return document_of(tool, *(self._hints[key] for key in keys if key in self._hints))

    def _report_unused_hints(self) -> None:
        """Warn at the first search, since tools may be added long after the hints."""
        if self._unchecked_hints and not self.personal_servers:
            keys, self._unchecked_hints, catalog = self._unchecked_hints, [], self.catalog
            if unused := [key for key in keys if not (catalog.find(key) or catalog.namesakes(key))]:
                logger.warning("There are hints for %s, but no such tool. Check the names.", unused)

    def _change(self, plan: Callable[[], CatalogChange]) -> None:
        """Plan a change, embed its tools with no lock held, and plan again if the index changed."""
        embedded: dict[str, Vectors] = {}
        planned_at = None
        with Indexing() as indexing:
            while True:
                with self._changing:
                    if planned_at != self.version:
                        planned_at, change = self.version, plan()
                        indexing.planned(change.added, change.removed)
                    vectors = self.vectors
                    if not vectors or not (texts := vectors.take(change.added, embedded)):
                        self._apply(change)
                        break
                embedded |= vectors.embed(texts)
            if vectors:
                vectors.tidy(self._changing)

    def _apply(self, change: CatalogChange) -> None:
        added, removed, done = change

        def swap() -> None:
            with self._lock.writing() if added or removed else nullcontext(), NO_FORK:
                if added or removed:
                    self.catalog.give_slots(added, removed)
                    self.strategy.update(added, removed)
                    self.catalog.change(added, removed)
                done()
                self.version += 1

        if added or removed:
            self.strategy.prepare(added)
        uninterrupted(swap)


def _has_state(strategy: Strategy) -> bool:
    """Return True if changes alter the strategy, which must then be read under the lock."""
    return type(strategy).update is not Strategy.update


def _best(
    rank: _Rank,
    doubts: _Doubts | None,
    scope: Scope,
    by_name: Mapping[str, Document],
    named: list[Document],
    k: int,
) -> Ranking:
    named = [document for document in named if document in scope]
    try:
        scored = [p for p in rank(scope) if by_name.get(p[0].name) is p[0] and p[0] in scope]
    except QueryError:
        # A name such as `c++` need not be a valid pattern.
        if not named:
            raise
        scored = []
    ranked = heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], tie_break(pair[0])))
    top = ranked[0][1] if ranked else 1.0
    hits = [Hit(document.tool, top, exact=True) for document in named]
    hits += [Hit(document.tool, score) for document, score in ranked if document not in named]
    return Ranking(hits[:k], bool(doubts and ranked and not named and doubts(scope, ranked[0])))
