"""`client=`: vectors on a Chroma client of the user's, which workers can share."""

from collections.abc import Collection as Several
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from chromadb.api import ClientAPI
from chromadb.api.models.Collection import Collection

from ...errors import IndexUnavailableError
from ...forks import is_chroma_engine_lost, never_free, repaired_in_child
from . import chroma
from .embedder import Vectors
from .lesson_stores import SharedLessons
from .matrix import HeldVectors


class SharedStore:
    """Other workers may add to its collection, prune it or recreate it."""

    def __init__(self, held: HeldVectors, client: ClientAPI, identity: chroma.Identity) -> None:
        self._held = held
        self._given: Any = client
        self._client: ClientAPI | None = client
        self._identity = identity
        self._seen: object = None
        self.lessons = SharedLessons(self._connected, self._is_lost, identity.of_lessons())
        repaired_in_child(self, SharedStore._disconnect)

    def read(self, ids: Sequence[str]) -> dict[str, Vectors]:
        with chroma.reported():
            return chroma.read(self._open(), ids)

    def keep(self, vectors: Mapping[str, Vectors]) -> None:
        with chroma.reported():
            chroma.write(self._verified(), vectors)

    def prune(self, ids: Several[str]) -> int:
        with chroma.reported():
            return chroma.keep_only(self._verified(), ids)

    def check_model(self) -> None:
        self._identity.verify()

    def add(self, vectors: Mapping[str, Vectors]) -> None:
        """Nothing to do: the collection that keeps them also answers queries."""

    def nearest(self, queries: Vectors, count: int) -> list[list[str]] | None:
        if count > chroma.MAX_RECORDS or self._is_lost():
            return None
        with chroma.reported():
            return chroma.nearest(self._open(), queries, count)

    def tidy(self, no_change: AbstractContextManager[object]) -> None:
        """Nothing to do: other workers may need the unused records."""

    def _verified(self) -> Collection:
        collection = self._open()
        self._identity.verify()
        return collection

    def _open(self) -> Collection:
        client, identity = self._connected(), self._identity
        collection = chroma.find(client, identity.name) or chroma.create(
            client, identity.name, identity.metadata()
        )
        identity.accept(collection.metadata or {})
        version = (collection.id, collection.metadata.get("pruned"))
        if version != self._seen:
            if vectors := self._held.all():
                identity.verify()
                chroma.write(collection, vectors)
            self._seen = version
        return collection

    def _connected(self) -> ClientAPI:
        if self._is_lost():
            raise IndexUnavailableError(
                "An embedded Chroma client cannot store vectors after a fork. Pass path= or an "
                "HttpClient in its place, or add all tools before the fork."
            )
        if self._client is None:
            given = self._given
            self._client = type(given)(given.tenant, given.database, given.get_settings())
        return self._client

    def _disconnect(self) -> None:
        """On the parent's sockets, workers would read each other's answers."""
        self._client = None
        never_free(self._given)

    def _is_lost(self) -> bool:
        return is_chroma_engine_lost() and "rust" in self._given.get_settings().chroma_api_impl
