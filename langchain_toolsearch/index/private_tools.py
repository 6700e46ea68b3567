"""Private tools: an index ranks them beside its own, but only for the caller that holds them."""

import weakref
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .catalog import Catalog, CatalogChange, Lookup, Mask, Topics
from .documents import Document
from .language import Language


class PrivateTools(Catalog):
    """One caller's tools. Like a user's, they take up slots in the index and have no name there."""

    def __init__(self, documents: Iterable[Document]) -> None:
        super().__init__()
        self._change_shared(CatalogChange([replace(d, is_personal=True) for d in documents], []))


class PrivateHoldings:
    """Plans changes to private tools, under the index's lock. A plan may never be applied."""

    def __init__(self) -> None:
        self._held: dict[weakref.ref[PrivateTools], list[Document]] = {}

    def plan(self, new: PrivateTools) -> CatalogChange:
        """Add these tools, and drop those that no caller refers to any more."""
        added = list(new.by_name.values())
        unused = [holder for holder in self._held if holder() is None]

        def done() -> None:
            for holder in unused:
                del self._held[holder]
            self._held[weakref.ref(new)] = added

        return CatalogChange(added, [d for holder in unused for d in self._held[holder]], done)


class PrivateCatalog(Lookup):
    """A catalog joined with private tools. A private tool hides the catalog's tool of its name."""

    def __init__(self, base: Lookup, private: PrivateTools) -> None:
        self.base, self._private = base, private

    @property
    def by_name(self) -> Mapping[str, Document]:
        return ChainMap(self._private.by_name, self.base.by_name)  # type: ignore[arg-type]

    @property
    def by_server(self) -> Mapping[str, Iterable[Document]]:
        servers, own = dict(self.base.by_server), self._private.by_server
        for server in {*own, *(each.origin.server for each in self.hidden)}:
            if server:
                servers[server] = [*own.get(server, ()), *self._shown(servers.get(server, ()))]
        return servers

    @property
    def by_slot(self) -> Sequence[Document | None]:
        return self.base.by_slot

    @property
    def topics(self) -> Topics:
        topics = dict(self._private.topics)
        for topic, samples in self.base.topics:
            if (shown := self._shown(samples)) or not samples:
                topics[topic] = [*topics.get(topic, ()), *shown]
        return sorted(topics.items(), key=lambda each: _place(each[1]))

    @property
    def language(self) -> Language:
        parts = [self.base, self._private]
        return max(parts, key=lambda part: len(part.by_name)).language

    @property
    def visible(self) -> Mask | None:
        if (shared := self.base.visible) is None:
            return None
        mask = np.array(shared)
        mask[[each.slot for each in self.hidden]] = False
        mask[[each.slot for each in self._private.by_name.values()]] = True
        return mask

    @property
    def hidden(self) -> list[Document]:
        """The catalog's tools that have the name of a private one."""
        return list(filter(None, map(self.base.by_name.get, self._private.by_name)))

    def with_spelling(self, spelling: str) -> Iterable[Document]:
        others = self._shown(self.base.with_spelling(spelling))
        return [*self._private.with_spelling(spelling), *others]

    def _shown(self, documents: Iterable[Document]) -> list[Document]:
        return [each for each in documents if each.name not in self._private.by_name]


def _place(samples: list[Document]) -> tuple[bool, int]:
    """Put servers first, in the order that they have, and then the topics with most samples."""
    is_local = bool(samples) and not samples[0].origin.server
    return is_local, -len(samples) if is_local else 0
