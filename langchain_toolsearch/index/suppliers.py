"""Finds the tools that supply the ids which a search's hits require."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from langchain_core.tools import BaseTool

from .catalog import Allow, Lookup, tie_break
from .core import Hit, IndexCore
from .documents import Document
from .supply.candidates import cache_of
from .supply.fit import Fit, fits_of
from .supply.phrases import OWN, Noun, query_words

MAX_SUPPLIERS = 3


@dataclass(frozen=True)
class Supplier:
    """A tool that returns an id which another tool requires."""

    tool: BaseTool
    argument: str
    """The name of the argument that takes the id."""
    needed_by: BaseTool
    """The best-ranked hit that requires the id, or an earlier supplier that requires it."""


def suppliers(
    index: IndexCore, catalog: Lookup, query: str, hits: Sequence[Hit], allow: Allow | None
) -> list[Supplier]:
    """Return a few tools that are not among the hits and supply their ids, the most useful first.

    A supplier only reads, is on the server of the tool that needs it, and passes `allow`.
    """
    if catalog.names_asked(query):
        hits, query = [hit for hit in hits if hit.exact], ""
    finder = _SupplierFinder(index, catalog, query, hits, allow)
    found = chain.from_iterable(finder.suppliers_of(hit.tool) for hit in hits)
    return list(islice(chain(found, finder.extras()), MAX_SUPPLIERS))


class _SupplierFinder:
    """The work of one call of `suppliers`."""

    def __init__(
        self,
        index: IndexCore,
        catalog: Lookup,
        query: str,
        hits: Sequence[Hit],
        allow: Allow | None,
    ) -> None:
        self._index, self._catalog, self._allow = index, catalog, allow
        self._cache = cache_of(index)
        self._query = query_words(query)
        self._loaded = {hit.tool.name for hit in hits}
        self._is_supplied: dict[tuple[str | None, Noun], bool] = {}
        self._extras: list[Supplier] = []

    def suppliers_of(self, tool: BaseTool) -> Iterator[Supplier]:
        """Yield the new suppliers of a tool's ids, each followed by its own."""
        needer = self._catalog.by_name.get(tool.name)
        if needer is None or needer.tool is not tool:
            # The tool was replaced or removed after the search.
            return
        server = needer.origin.server
        for argument, nouns, is_marked in self._cache.profile(needer).ids:
            # Local tools may have nothing to do with each other, so we guess less about them.
            for noun in nouns if server or is_marked else ():
                if (server, noun) not in self._is_supplied:
                    fits = self._fits(needer, noun)
                    # A supplier that `allow` hides still shows which noun is meant.
                    self._is_supplied[server, noun] = any(fit.is_good for fit in fits)
                    yield from self._new(self._chosen(needer, argument, noun, fits))
                if self._is_supplied[server, noun]:
                    break

    def extras(self) -> Iterator[Supplier]:
        """Yield the suppliers that are worth loading only once every hit has had its own."""
        yield from self._new(self._extras)

    def _new(self, chosen: list[Supplier]) -> Iterator[Supplier]:
        for each in chosen:
            if each.tool.name not in self._loaded:
                self._loaded.add(each.tool.name)
                yield each
                yield from self.suppliers_of(each.tool)

    def _chosen(
        self, needer: Document, argument: str, noun: Noun, fits: list[Fit]
    ) -> list[Supplier]:
        """Return the best supplier, the best search, and the way through a named owner."""

        def best(fits: Iterable[Fit]) -> list[Supplier]:
            allowed = filter(self._allow, (fit.document.tool for fit in fits))
            return [Supplier(each, argument, needer.tool) for each in islice(allowed, 1)]

        good = [fit for fit in fits if fit.is_good]
        # People change their own things, so "my playlists" also suits a tool that edits one.
        if OWN in self._query.words or not self._cache.profile(needer).reads:
            self._extras += best(fit for fit in good if fit.lists_own)
        return [
            *best(good),
            *best(fit for fit in good if fit.searches and not fit.is_indirect),
            *best(fit for fit in fits if fit.is_indirect and noun[-1] in self._query.owned),
        ]

    def _fits(self, needer: Document, noun: Noun) -> list[Fit]:
        """Return the tools that may supply the id, the best first. A loaded tool wins a tie."""
        cache, server = self._cache, needer.origin.server
        documents = cache.candidates(self._index, self._catalog, server, noun[-1])
        candidates = {document: cache.profile(document) for document in documents}
        fits = fits_of(candidates, cache.profile(needer), noun, self._query)
        return sorted(
            fits,
            key=lambda fit: (
                -fit.score,
                fit.document.name not in self._loaded,
                tie_break(fit.document),
            ),
        )
