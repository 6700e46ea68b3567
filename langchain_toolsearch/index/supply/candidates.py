"""Picks the few tools of a server that are worth reading as suppliers, and caches what they say.

Nothing is prepared when tools are indexed, and the cache keeps no tool and no index alive.
"""

import weakref
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ...tools.origins import Origin
from ..catalog import Lookup
from ..core import IndexCore
from ..documents import Document
from .profiles import ToolProfile

# At most this many of a server's tools are read for one kind of id, and so many for their names.
_MAX_READ, _MAX_NAMED = 100, 40
# So many letters of a noun also find its abbreviation (`repos`) and its plural (`categories`).
_LETTERS = 4


class _ServerNames(NamedTuple):
    """A server's tools, every user's included, with the shortest name first."""

    slots: list[int]
    names: list[str]
    slots_with: dict[str, list[int]]


class SupplyCache:
    """What is known of one index's tools. Threads share it with no lock."""

    def __init__(self) -> None:
        self._profiles: dict[int, tuple[Origin, ToolProfile]] = {}
        self._servers: tuple[int, dict[str | None, _ServerNames]] = -1, {}

    def profile(self, document: Document) -> ToolProfile:
        # A tool that is indexed again gets a new `origin` object, which marks its profile as stale.
        known = self._profiles.get(document.slot)
        if not known or known[0] is not document.origin or known[1].tool() is not document.tool:
            known = self._profiles[document.slot] = document.origin, ToolProfile(document.tool)
        return known[1]

    def candidates(
        self, index: IndexCore, catalog: Lookup, server: str | None, kind: str
    ) -> list[Document]:
        """Return the server's tools with this word in their names, and then its most general ones.

        General tools have short names. Each slot is checked against the catalog as it is now, so a
        change that is under way cannot bring a tool of another server or user.
        """
        if (known := self._servers)[0] != index.version:
            known = self._servers = index.version, {}
        if (listed := known[1].get(server)) is None:
            listed = known[1][server] = _listed(index.catalog, server)
        by_slot, by_name = catalog.by_slot, catalog.by_name
        if (start := kind.removesuffix("i")[:_LETTERS]) not in listed.slots_with:
            names = zip(listed.slots, listed.names, strict=True)
            listed.slots_with[start] = [slot for slot, name in names if start in name]

        def in_catalog(slots: list[int]) -> Iterator[Document]:
            for slot in slots:
                each = by_slot[slot] if slot < len(by_slot) else None
                if each and each.origin.server == server and by_name.get(each.name) is each:
                    yield each

        named = islice(in_catalog(listed.slots_with[start]), _MAX_NAMED)
        general = islice(in_catalog(listed.slots), _MAX_READ)
        return list(dict.fromkeys(chain(named, general)))[:_MAX_READ]


_caches: weakref.WeakKeyDictionary[IndexCore, SupplyCache] = weakref.WeakKeyDictionary()


def cache_of(index: IndexCore) -> SupplyCache:
    return _caches.get(index) or _caches.setdefault(index, SupplyCache())


def _listed(catalog: Lookup, server: str | None) -> _ServerNames:
    # Only `by_slot` has the local tools, and the tools of all users.
    is_shared = server is not None and catalog.visible is None
    documents = catalog.by_server.get(server or "", ()) if is_shared else catalog.by_slot
    # This runs after each change, so it makes one pass over the documents and sorts in numpy.
    slots, names = [], []
    for each in documents:
        if each and (source := each.origin).server == server:
            slots.append(each.slot)
            names.append(source.name.lower())
    order = np.argsort(np.fromiter(map(len, names), np.intp), kind="stable").tolist()
    return _ServerNames([slots[at] for at in order], [names[at] for at in order], {})
