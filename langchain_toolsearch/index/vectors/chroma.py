"""Vectors in a Chroma collection, and what ties a kept one to its format and model.

A record's id is a digest of what was embedded, so records never change and writers cannot
conflict. Which tools exist is for each index to know; a collection only holds their vectors.
"""

import re
import uuid
from collections.abc import Collection as Several
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from chromadb.api import ClientAPI
from chromadb.api.models.Collection import Collection
from chromadb.config import Settings
from chromadb.errors import InternalError, NotFoundError

from ...errors import IndexUnavailableError, StoredDataError
from .embedder import Embedder, Vectors

FORMAT = 1
# The metadata key that holds the format says what a collection is for.
TOOLS, LESSONS = "toolsearch_format", "toolsearch_lessons_format"

GRAPH: Any = {"hnsw": {"space": "cosine", "max_neighbors": 24, "ef_search": 128}}
# Chroma Cloud's quotas: records in one read, write or answer, and bytes in a metadata value.
MAX_RECORDS = 300
_MAX_VALUE = 256
_SAME_MODEL = 0.98
_COLLECTION_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{1,510}[A-Za-z0-9]")

Metadata = Mapping[str, Any]


class Identity:
    """What a kept collection must say of itself for this index to use it."""

    def __init__(self, name: str, embedder: Embedder, kind: str = TOOLS) -> None:
        if not _COLLECTION_NAME.fullmatch(name):
            raise ValueError(
                f"Chroma does not accept collection={name!r}. Use 3 to 512 letters, digits, "
                "dots, hyphens or underscores, with a letter or digit at each end."
            )
        self.name, self._kind = name, kind
        self._embedder = embedder
        self._label = embedder.label.encode()[:_MAX_VALUE].decode(errors="ignore")
        self._stored: Metadata = {}

    def of_lessons(self) -> "Identity":
        return Identity(f"{self.name[:504]}-lessons", self._embedder, LESSONS)

    def metadata(self) -> Metadata:
        """For a new collection. This embeds a text."""
        digits = self._sketch().tobytes().hex()
        parts = {
            f"fingerprint{at // _MAX_VALUE or ''}": digits[at : at + _MAX_VALUE]
            for at in range(0, len(digits), _MAX_VALUE)
        }
        return {self._kind: FORMAT, "embedding_model": self._label, **parts}

    def accept(self, stored: Metadata) -> None:
        if stored.get(self._kind) != FORMAT:
            cause = (
                f"has format {stored[self._kind]}, and this release reads {FORMAT}. "
                "Upgrade langchain-toolsearch, or pass"
                if self._kind in stored
                else "was not made by langchain-toolsearch. Pass"
            )
            raise StoredDataError(f"The collection {self.name!r} {cause} another collection=.")
        self._stored = stored
        if stored["embedding_model"] != self._label:
            self.verify()

    def verify(self) -> None:
        """Compare fingerprints, since one label can stand for two models, or two for one.

        This embeds a text, so it waits until vectors are about to be written or compared.
        """
        if not (metadata := self._stored):
            return
        digits = "".join(metadata[key] for key in sorted(metadata) if key.startswith("fingerprint"))
        stored = np.frombuffer(bytes.fromhex(digits), "<f2").astype("f4")
        own = self._sketch().astype("f4")
        if own.shape != stored.shape or own @ stored < _SAME_MODEL * (own @ own):
            raise StoredDataError(
                f"The collection {self.name!r} holds vectors of another embedding model "
                f"({metadata['embedding_model']}) than this one ({self._label}). "
                "Use that model, or pass another collection= or path=."
            )

    def _sketch(self) -> "np.ndarray[Any, Any]":
        return self._embedder.probe[:512].astype("<f2")


def local_settings() -> Settings:
    return Settings(
        chroma_api_impl="chromadb.api.rust.RustBindingsAPI",
        is_persistent=False,
        anonymized_telemetry=False,
    )


def find(client: ClientAPI, name: str) -> Collection | None:
    try:
        return client.get_collection(name, embedding_function=None)
    except NotFoundError:
        return None


def create(client: ClientAPI, name: str, metadata: Metadata) -> Collection:
    """The collection that is there, if another worker has just made it."""
    return client.get_or_create_collection(
        name, configuration=GRAPH, metadata=dict(metadata), embedding_function=None
    )


def undamaged(client: ClientAPI, collection: Collection) -> Collection:
    """An empty one takes the place of one that cannot be read."""
    try:
        collection.get(limit=1, include=["embeddings"])
    except InternalError:
        client.delete_collection(collection.name)
        return create(client, collection.name, collection.metadata)
    return collection


def read(collection: Collection, ids: Sequence[str]) -> dict[str, Vectors]:
    found: dict[str, Vectors] = {}
    for batch in batches(ids):
        records = collection.get(ids=batch, include=["embeddings"])
        found.update(zip(records["ids"], np.asarray(records["embeddings"], "f4"), strict=True))
    return found


def write(collection: Collection, vectors: Mapping[str, Vectors]) -> None:
    # Chroma's add leaves a record alone if its id is there already.
    for batch in batches(list(vectors)):
        collection.add(batch, np.array([vectors[record] for record in batch]))


def nearest(collection: Collection, queries: Vectors, count: int) -> list[list[str]]:
    return collection.query(queries, n_results=count, include=[])["ids"]


def all_ids(collection: Collection) -> list[str]:
    pages = range(0, collection.count(), MAX_RECORDS)
    stored = (collection.get(limit=MAX_RECORDS, offset=at, include=[])["ids"] for at in pages)
    return [record for page in stored for record in page]


def keep_only(collection: Collection, ids: Several[str]) -> int:
    unwanted = [record for record in all_ids(collection) if record not in ids]
    try:
        for batch in batches(unwanted):
            collection.delete(ids=batch)
    finally:
        # Tells other workers to put back what they still hold.
        collection.modify(metadata={**collection.metadata, "pruned": uuid.uuid4().hex})
    return len(unwanted)


@contextmanager
def reported(what: str = "Chroma", fix: str = "Try again when it is back.") -> Iterator[None]:
    try:
        yield
    except (IndexUnavailableError, StoredDataError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise IndexUnavailableError(
            f"{what} failed with {cause}. No tool was lost. {fix}"
        ) from error


def batches(ids: Sequence[str]) -> Iterator[list[str]]:
    return (list(ids[start : start + MAX_RECORDS]) for start in range(0, len(ids), MAX_RECORDS))
