"""`ToolIndex`: the catalog, and one consistent view of it per search."""

import heapq
import logging
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool

from ..errors import QueryError
from ..forks import NO_FORK, new_lock
from ..tools.origins import Origin, origin
from ..tools.resolver import NameResolver
from .catalog import Allow, Catalog, Change, Scope
from .documents import Document, ToolLike, distinct_tools, document_of
from .locks import ReadWriteLock, uninterrupted
from .lookup import Lookup, tie_break
from .server_names import Seat, ServerTools
from .strategies.base import Strategy
from .strategies.choice import StrategyName, chosen_strategy
from .strategies.vector import VectorStrategy
from .teacher import Teacher
from .user_catalog import Listings, PersonalTools, Shelf, UserCatalog
from .vectors.embedder import Vectors
from .view import UserSource, View

logger = logging.getLogger(__name__)

MAX_QUERY = 20_000


@dataclass(frozen=True, slots=True)
class Hit:
    tool: BaseTool
    score: float
    """Higher is better. Scores compare only within one search."""
    exact: bool = False
    """Whether the query names this tool."""


class ToolIndex:
    """A searchable catalog of tools. It is safe to share between threads.

    Args:
        tools: `BaseTool`s or functions.
        strategy: "hybrid", "vector", "keyword", "regex" or a `Strategy`.
        embeddings: Any LangChain `Embeddings`. The default is all-MiniLM-L6-v2, run locally.
        path: A folder that keeps the vectors, so that the next start embeds nothing.
        client: A Chroma client that keeps them instead. Workers can share its server.
        collection: The Chroma collection in `path` or `client`.
        hints: Extra keywords and example requests, by name, original name or
            `server/original_name`. They are indexed, and never sent to the model.
        resolver: Names the tools of servers. The default keeps its names in memory.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike] = (),
        *,
        strategy: StrategyName | Strategy = "hybrid",
        embeddings: Embeddings | None = None,
        path: str | os.PathLike[str] | None = None,
        client: Any = None,
        collection: str = "tools",
        hints: Mapping[str, Sequence[str]] | None = None,
        resolver: NameResolver | None = None,
    ) -> None:
        self.strategy = chosen_strategy(strategy, embeddings, path, client, collection)
        self.catalog = Catalog()
        self.resolver = resolver or NameResolver()
        self._default_resolver = None if resolver else self.resolver
        self._vectors = self.strategy if isinstance(self.strategy, VectorStrategy) else None
        self._servers = ServerTools(self.catalog)
        self._own_seats: dict[str, Seat] = {}
        self._personal = PersonalTools(self._servers)
        self._user_sources: tuple[weakref.ref[UserSource], ...] = ()
        self._shelving = new_lock()
        self._hints = dict(hints or {})
        self._has_checked_hints = not hints
        self._teacher = Teacher(self._vectors) if self._vectors else None
        self._version = 0
        self._changing = new_lock()
        self._view = ReadWriteLock()
        self.add(tools)

    def __len__(self) -> int:
        return len(self.catalog.by_name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.catalog.find(name))

    def __iter__(self) -> Iterator[BaseTool]:
        return (document.tool for document in self.catalog.by_name.values())

    def get(self, name: str) -> BaseTool | None:
        """The tool of this name or `server/original_name`."""
        documents = self.catalog.find(name)
        if len(documents) > 1:
            names = " or ".join(document.name for document in documents)
            raise ValueError(f"Several tools are {name!r}. Give the name of one: {names}.")
        return documents[0].tool if documents else None

    def add(self, tools: Iterable[ToolLike]) -> None:
        """Add tools. One with a known name replaces the tool of that name."""
        self.update(add=tools)

    def remove(self, names: Iterable[str] | str) -> None:
        """Remove the tools with these names. An unknown name is passed over."""
        self.update(remove=names)

    def update(self, *, add: Iterable[ToolLike] = (), remove: Iterable[str] | str = ()) -> None:
        """Remove and add in one step: a search sees all of it or none, even if it fails."""
        added = [self._document(tool) for tool in distinct_tools(add, lambda t: t.name).values()]
        names = [remove] if isinstance(remove, str) else list(remove)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("Tools are removed by name. Pass tool.name, not the tool.")

        def plan() -> Change:
            named = (document for name in names for document in self.catalog.find(name))
            replaced = (self.catalog.by_name.get(document.name) for document in added)
            return Change(added, list(dict.fromkeys([*named, *filter(None, replaced)])))

        self._change(plan)

    def set_server(self, name: str, tools: Iterable[ToolLike]) -> None:
        """Replace one server's tools. Each gets a name that no other tool has had.

        Args:
            name: The server's name, which is its identity. Any source of tools can be a server.
            tools: All that it offers now. The index holds copies, and leaves these as they are.
        """
        if not isinstance(name, str) or not name:
            raise ValueError(f"A server's name must be a non-empty string, not {name!r}.")
        seat = self._own_seats.setdefault(name, Seat(name, self.resolver, adopts=True))
        self.set_seats({seat: tools})

    def new_seat(
        self,
        server: str,
        resolver: NameResolver | None,
        ahead: Sequence[Seat] = (),
        *,
        is_personal: bool = False,
    ) -> Seat:
        """For a source that connects by itself: a place for a server that is about to list.

        An index that was given no resolver takes over the first that a source brings.
        """
        if resolver and self.resolver is self._default_resolver:
            self.resolver = resolver
        seat = Seat(server, resolver or self.resolver, ahead)
        if not is_personal:
            self._servers.expect(seat)
        return seat

    def set_seats(self, listings: Mapping[Seat, Iterable[ToolLike]]) -> None:
        """`set_server` for several seats in one step. It also empties those that are closed."""
        by_original = {
            seat: distinct_tools(tools, lambda tool: origin(tool).name)
            for seat, tools in listings.items()
        }
        self._change(lambda: self._servers.plan(by_original, self._document))

    def renew_expired(self) -> None:
        """Fetch the tool lists again whose servers said that they would expire by now."""
        self._servers.renew_expired()

    def serve_users(self, source: UserSource) -> None:
        """From now on, each run also has what this source lists for its user."""
        with self._changing:
            self._user_sources = (*map(weakref.ref, self._sources()), weakref.ref(source))

    def shelve(self, listings: Listings) -> dict[Seat, Shelf]:
        """Index one user's tools, which no search finds without the result."""
        shelves: dict[Seat, Shelf] = {}

        def plan() -> Change:
            return self._personal.plan(listings, self._document, shelves)

        with self._changing:
            if not (change := plan()).added:
                self._apply(change)
                return shelves
        # In turn, or users who arrive together would each embed the same definitions.
        with self._shelving:
            self._change(plan)
        # A shared tool may have got a twin, and must then show its server.
        self.set_seats({})
        return shelves

    def view(self, runtime: Any) -> View:
        """What this run has. It blocks while its user's servers connect."""
        shares = [source.share_of(runtime) for source in self._sources()]
        shelves = [shelf for share in shares for shelf in share.shelves]
        signed_out = self._servers.signed_out() + [n for each in shares for n in each.signed_out]
        down = self.down + [name for share in shares for name in share.down]
        return View(
            UserCatalog(self.catalog, self._personal, shelves) if shelves else self.catalog,
            [name for name in down if name not in signed_out],
            signed_out,
            "".join(sorted({share.user for share in shares})),
        )

    @property
    def personal_servers(self) -> list[str]:
        """Those that list their tools for each user."""
        return [name for source in self._sources() for name in source.servers]

    @property
    def awaited(self) -> list[str]:
        """The servers that have yet to list their tools, so that an unknown name may still come."""
        return self._servers.awaited()

    @property
    def down(self) -> list[str]:
        """Those, and the servers that cannot be reached now."""
        return self._servers.down()

    @property
    def servers(self) -> list[str]:
        return self.servers_in(self.catalog)

    def servers_in(self, catalog: Lookup, allow: Allow | None = None) -> list[str]:
        """Those with an allowed tool."""
        with self._view.reading():
            return [name for name in catalog.by_server if any(Scope(catalog, name, allow))]

    def has_held(self, tool: BaseTool) -> bool:
        """Whether a server once offered this tool here, whether or not it still does."""
        return self.catalog.once_held(tool) or self._servers.has_named(origin(tool))

    def search(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """The best `k` tools, best first. Tools that the query names come before all others.

        Args:
            query: What the tool should do, or a pattern for the regex strategy.
            k: The most hits to return.
            server: Search only this server's tools.
            allow: Search only the tools for which this is true.
        """
        self.renew_expired()
        return self.search_by(self.strategy, self.catalog, query, k, server, allow)

    def search_by(
        self,
        strategy: Strategy,
        catalog: Lookup,
        query: str,
        k: int,
        server: str | None,
        allow: Allow | None,
    ) -> list[Hit]:
        """`search` by this index's strategy or a part of it, in everyone's catalog or a user's."""
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if len(query) > MAX_QUERY:
            raise QueryError(f"The query is over {MAX_QUERY:,} characters. Send a shorter one.")
        if not query.strip() or not catalog.by_name:
            return []
        self._report_unused_hints()
        vectors = strategy if isinstance(strategy, VectorStrategy) else None
        request = vectors.request(query, k if server is None else None) if vectors else None
        with self._view.reading():
            scope = Scope(catalog, server, allow)
            named = [document for document in catalog.named_in(query) if document in scope]
            try:
                pairs = (
                    vectors.answer(request, scope, k)
                    if vectors and request
                    else strategy.rank(query, scope, k)
                )
                held = catalog.by_name
                scored = [p for p in pairs if held.get(p[0].name) is p[0] and p[0] in scope]
            except QueryError:
                # A name such as `c++` need not be a valid pattern.
                if not named:
                    raise
                scored = []
        ranked = heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], tie_break(pair[0])))
        top = ranked[0][1] if ranked else 1.0
        hits = [Hit(document.tool, top, exact=True) for document in named]
        hits += [Hit(document.tool, score) for document, score in ranked if document not in named]
        return hits[:k]

    async def asearch(
        self, query: str, k: int = 5, server: str | None = None, *, allow: Allow | None = None
    ) -> list[Hit]:
        """`search`, off the event loop."""
        return await run_in_executor(None, self.search, query, k, server, allow=allow)

    def has_server(
        self, server: str, *, allow: Allow | None = None, catalog: Lookup | None = None
    ) -> bool:
        """Whether any allowed tool comes from this server."""
        with self._view.reading():
            return any(Scope(catalog or self.catalog, server, allow))

    def some_tools(
        self, server: str | None, catalog: Lookup, allow: Allow | None, count: int
    ) -> list[BaseTool]:
        """The first allowed ones of a server, or of those that have none."""
        with self._view.reading():
            scope = Scope(catalog, None, allow)
            own = (d for d in catalog.by_name.values() if d.origin.server == server and d in scope)
            return [document.tool for document in islice(own, count)]

    def explain(self, query: str, hit: Hit) -> str:
        """Say why a hit matched its query."""
        if hit.exact:
            return "exact name"
        vectors = self._vectors
        request = vectors.request(query, None) if vectors else None
        with self._view.reading():
            document = self.catalog.by_name[hit.tool.name]
            if vectors and request:
                return vectors.explain_request(request, document)
            return self.strategy.explain(query, document)

    def learn(self, query: str, name: str) -> None:
        """Record that this tool served this request, so that similar ones find it."""
        self.learn_all([(query, name)])

    def learn_all(self, served: Iterable[tuple[str, str]]) -> None:
        """`learn` for many pairs of a query and a name, in one write."""
        strategy, lessons = self.teacher.strategy, []
        for query, name in served:
            if not query.strip() or len(query) > MAX_QUERY:
                raise QueryError(f"A lesson needs a query of 1 to {MAX_QUERY:,} characters.")
            if (tool := self._origin_of(name)) is None:
                raise ValueError(f"There is no tool {name!r}. Call learn(query, name) with one.")
            lessons.append((query, tool))
        if lessons:
            strategy.learn(lessons)

    def forget(self, name: str | None = None) -> int:
        """Delete one tool's lessons, or all, and count them."""
        teacher = self.teacher
        if (tool := None if name is None else self._origin_of(name)) is None and name is not None:
            raise ValueError(f"There is no tool {name!r}. Add it first, or forget() all lessons.")
        teacher.wait()
        return teacher.strategy.forget(tool)

    @property
    def teacher(self) -> Teacher:
        if self._teacher is None:
            raise ValueError('Lessons are vectors. To learn, use strategy="hybrid" or "vector".')
        return self._teacher

    def prune(self) -> int:
        """Delete the stored vectors of tools that this index does not hold, and count them.

        Running workers put back the vectors that they still need, without embedding again.
        """
        return self._vectors.prune() if self._vectors else 0

    def _sources(self) -> list[UserSource]:
        return [source for each in self._user_sources if (source := each())]

    def _origin_of(self, name: str) -> Origin | None:
        if tool := self.get(name):
            return origin(tool)
        own = self._personal.origins.copy()
        return own.get(name) or next((each for each in own.values() if each.path == name), None)

    def _document(self, tool: BaseTool) -> Document:
        keys = dict.fromkeys([tool.name, origin(tool).name, origin(tool).path])
        return document_of(tool, *(self._hints[key] for key in keys if key in self._hints))

    def _report_unused_hints(self) -> None:
        """At the first search, since tools may come long after the hints."""
        if not self._has_checked_hints and not self.personal_servers:
            self._has_checked_hints = True
            if unused := [
                k for k in self._hints if k not in self and not self.catalog.namesakes(k)
            ]:
                logger.warning("There are hints for %s, but no such tool. Check the names.", unused)

    def _change(self, plan: Callable[[], Change]) -> None:
        """Embed under no lock, and plan again if another change came first."""
        embedded: dict[str, Vectors] = {}
        planned_at = None
        while True:
            with self._changing:
                if planned_at != self._version:
                    planned_at, change = self._version, plan()
                vectors = self._vectors
                if not vectors or not (texts := vectors.take(change.added, embedded)):
                    self._apply(change)
                    break
            embedded |= vectors.embed(texts)
        if vectors:
            vectors.tidy(self._changing)

    def _apply(self, change: Change) -> None:
        added, removed, done = change

        def swap() -> None:
            with self._view.writing() if added or removed else nullcontext(), NO_FORK:
                if added or removed:
                    self.catalog.give_slots(added, removed)
                    self.strategy.update(added, removed)
                    self.catalog.change(added, removed)
                done()
                self._version += 1

        if added or removed:
            self.strategy.prepare(added)
        uninterrupted(swap)


IndexCore = ToolIndex


def core_of(index: ToolIndex) -> IndexCore:
    """Return the part of an index that the other layers of this package use."""
    return index
