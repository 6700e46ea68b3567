"""The store for `client=`: a collection on the application's Chroma client."""

import uuid
from functools import partial

from chromadb import Collection

from . import chroma, records
from .chroma_internals import ChromaConnection
from .matrix import HeldVectors
from .store import Store, T, Work

# A metadata key whose value changes with the records. The first release set it only to prune.
_REVISION = "pruned"


class SharedStore(Store):
    """Other workers may add to the collection, prune it, delete it or restore it from a backup.

    After any of these its id or its revision differs, and a worker then looks for its vectors.
    """

    is_shared = True

    def __init__(self, connection: ChromaConnection, identity: chroma.Identity) -> None:
        self._connection, self._identity = connection, identity
        # The version at which no needed vector was missing. We drop it as soon as we see another,
        # since a backup could bring it back.
        self._checked_at: object = None

    def query(self, work: Work[T], needed: HeldVectors | None = None) -> T | None:
        if self._connection.is_lost:
            return None
        with chroma.reported():
            if (collection := self._open(create=needed is not None)) is None:
                return None
            self.check_model()
            if needed is not None and self._checked_at is None:
                lost = needed.all()
                for id_ in records.existing(collection, list(lost)):
                    del lost[id_]
                if lost:
                    self.change(partial(records.write, vectors=lost))
                else:
                    self._checked_at = _version(collection)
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
                self._checked_at = None
                collection.modify(metadata={**collection.metadata, _REVISION: uuid.uuid4().hex})

    def _open(self, create: bool) -> Collection | None:
        client, identity = self._connection.client(), self._identity
        if (collection := chroma.find(client, identity.name)) is None and create:
            collection = chroma.create(client, identity.name, identity.header())
        if collection is not None:
            identity.check_format(chroma.header_of(collection))
            if _version(collection) != self._checked_at:
                self._checked_at = None
        return collection


def _version(collection: Collection) -> object:
    return collection.id, collection.metadata.get(_REVISION)
