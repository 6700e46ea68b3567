"""A private Chroma collection in memory."""

import uuid
import weakref
from collections.abc import Mapping

from chromadb.api import ServerAPI
from chromadb.api.models.Collection import Collection
from chromadb.config import System

from ...forks import never_free, repaired_in_child
from . import chroma
from .embedder import Vectors


class Engine:
    """Chroma frees nothing until its engine stops, so each collection has its own.

    It cannot be an EphemeralClient: those share one engine, and fail if the application's
    settings differ.
    """

    def __init__(self) -> None:
        system = System(chroma.local_settings())
        api = system.instance(ServerAPI)  # type: ignore[type-abstract]
        system.start()
        weakref.finalize(self, system.stop).atexit = False
        model = api.create_collection(f"tools-{uuid.uuid4().hex}", configuration=chroma.GRAPH)
        self.collection = Collection(api, model, embedding_function=None)
        self.ids: set[str] = set()
        repaired_in_child(self, never_free)

    def add(self, vectors: Mapping[str, Vectors]) -> None:
        with chroma.reported():
            chroma.write(self.collection, {r: v for r, v in vectors.items() if r not in self.ids})
        self.ids.update(vectors)
