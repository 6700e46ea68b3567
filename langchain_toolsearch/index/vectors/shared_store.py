"""The store for `client=`: a collection on the application's Chroma client."""

import secrets
from dataclasses import dataclass, field
from functools import partial

from chromadb import Collection

from . import chroma, records
from .chroma_internals import ChromaConnection
from .matrix import HeldVectors
from .store import Store, T, Work

# Metadata keys. A prune gives the first a new token, and a write appends one to the second.
_PRUNED, _WRITES = "pruned", "writes"
_MAX_WRITES = 28


@dataclass
class _Seen:
    """The records that we have found in the collection. They stay there while it only grows."""

    generation: object = None
    """The collection's id, and the token of its last prune."""
    last_write: str = ""
    ids: set[str] = field(default_factory=set)
    version: int | None = None
    """The version of the needed vectors at which none was missing."""


class SharedStore(Store):
    """Other workers may add to the collection, prune it, delete it or restore it from a backup.

    A restored collection gives itself away by lacking the token of the last write that we saw.
    """

    is_shared = True

    def __init__(self, connection: ChromaConnection, identity: chroma.Identity) -> None:
        self._connection, self._identity = connection, identity
        self._seen = _Seen()

    def query(self, work: Work[T], needed: HeldVectors | None = None) -> T | None:
        if self._connection.is_lost:
            return None
        with chroma.reported():
            if (collection := self._open(create=needed is not None)) is None:
                return None
            self.check_model()
            if needed is not None:
                self._put_back(collection, needed)
            return work(collection)

    def read(self, work: Work[T]) -> T | None:
        with chroma.reported():
            return None if (collection := self._open(create=False)) is None else work(collection)

    def check_model(self) -> None:
        self._identity.check_model()

    def change(self, work: Work[list[str]], *, deletes: bool = False) -> int:
        with chroma.reported():
            if (collection := self._open(create=not deletes)) is None:
                return 0
            self.check_model()
            try:
                return len(work(collection))
            finally:
                if self._identity.kind == chroma.TOOLS:
                    self._announce(deletes)

    def _open(self, create: bool) -> Collection | None:
        client, identity = self._connection.client(), self._identity
        if (collection := chroma.find(client, identity.name)) is None and create:
            collection = chroma.create(client, identity.name, identity.header())
        if collection is not None:
            identity.check_format(chroma.header_of(collection))
            generation = collection.id, collection.metadata.get(_PRUNED)
            writes = collection.metadata.get(_WRITES, "").split(" ")
            if generation != self._seen.generation or self._seen.last_write not in writes:
                self._seen = _Seen(generation)
            self._seen.last_write = writes[-1]
        return collection

    def _put_back(self, collection: Collection, needed: HeldVectors) -> None:
        seen, version = self._seen, needed.version
        if seen.version != version:
            unseen = needed.all(but=seen.ids)
            seen.ids.update(records.existing(collection, list(unseen)))
            if lost := {id_: vector for id_, vector in unseen.items() if id_ not in seen.ids}:
                self.change(partial(records.write, vectors=lost))
            else:
                seen.version = version

    def _announce(self, is_prune: bool) -> None:
        """Mark a change in the metadata, which we read again to keep other workers' marks."""
        if (collection := self._open(create=False)) is not None:
            token, metadata = secrets.token_hex(4), collection.metadata
            writes = " ".join([*metadata.get(_WRITES, "").split(" "), token][-_MAX_WRITES:])
            mark = {_PRUNED: token} if is_prune else {_WRITES: writes}
            collection.modify(metadata={**metadata, **mark})
