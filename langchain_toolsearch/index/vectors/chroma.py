"""Vectors in Chroma: in memory, kept on disk, or on a server that workers share.

A record's id is a digest of what was embedded, so records never change and writers cannot
conflict. Which tools exist is for each index to know; the store only holds their vectors.
"""

import re
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import chromadb
import numpy as np
from chromadb.api import ClientAPI, ServerAPI
from chromadb.api.models.Collection import Collection
from chromadb.config import Settings, System
from chromadb.errors import NotFoundError
from filelock import FileLock

from ...errors import IndexUnavailableError, StoredDataError
from .embedder import Embedder, Vectors

FORMAT = 1

_BATCH = 2_000
_SAME_MODEL = 0.98
_GRAPH: Any = {"hnsw": {"space": "cosine", "max_neighbors": 24, "ef_search": 128}}
_COLLECTION_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{1,510}[A-Za-z0-9]")

_T = TypeVar("_T")
Held = Callable[[], tuple[list[str], Vectors]]
"""Gives the ids and vectors that the index holds now."""


class Archive:
    """A collection that outlives the process, opened for a run of reads and writes."""

    def __init__(self, collection: Collection, identity: "_Identity") -> None:
        self._collection = collection
        self._identity = identity

    def read(self, ids: Sequence[str]) -> dict[str, Vectors]:
        found: dict[str, Vectors] = {}
        for batch in _batches(ids):
            records = self._collection.get(ids=list(batch), include=["embeddings"])
            found.update(zip(records["ids"], np.asarray(records["embeddings"], "f4"), strict=True))
        return found

    def write(self, ids: list[str], vectors: Vectors) -> None:
        self._identity.verify()
        _write(self._collection, ids, vectors)

    def keep_only(self, ids: set[str]) -> int:
        self._identity.verify()
        pages = range(0, self._collection.count(), _BATCH)
        stored = [self._collection.get(limit=_BATCH, offset=at, include=[])["ids"] for at in pages]
        unwanted = [each for page in stored for each in page if each not in ids]
        try:
            for batch in _batches(unwanted):
                self._collection.delete(ids=list(batch))
        finally:
            # Tells other workers to put back what they still hold.
            self._collection.modify(
                metadata={**self._collection.metadata, "pruned": uuid.uuid4().hex}
            )
        return len(unwanted)


class MemoryStore:
    """A collection of this index's own, which answers its queries."""

    def __init__(self, held: Held) -> None:
        self._held = held
        self._start_collection()

    def archive(self) -> AbstractContextManager[Archive | None]:
        return nullcontext()

    def check_model(self) -> None:
        """Nothing to do: every vector here is this index's own."""

    def add(self, ids: list[str], vectors: Vectors) -> None:
        new = [at for at, record in enumerate(ids) if record not in self._ids]
        with _reported():
            _write(self._collection, [ids[at] for at in new], vectors[new])
        self._ids.update(ids)

    def tidy(self, held: int) -> None:
        """Start afresh once unused records pile up. Called while no query runs.

        Deleting them would free no memory, and a tool that comes back can use its record again.
        """
        if len(self._ids) - held > max(held // 2, 1_000):
            self._stop_engine()
            self._start_collection()
            self.add(*self._held())

    def nearest(self, queries: Vectors, count: int) -> list[list[str]]:
        with _reported():
            return self._collection.query(queries, n_results=count, include=[])["ids"]

    def _start_collection(self) -> None:
        # An engine of its own, since Chroma frees nothing until the engine stops. It cannot be an
        # EphemeralClient: those share one engine, and fail if the application's settings differ.
        system = System(_settings())
        engine = system.instance(ServerAPI)  # type: ignore[type-abstract]
        system.start()
        self._stop_engine = weakref.finalize(self, system.stop)
        self._stop_engine.atexit = False
        model = engine.create_collection(f"tools-{uuid.uuid4().hex}", configuration=_GRAPH)
        self._collection = Collection(engine, model, embedding_function=None)
        self._ids: set[str] = set()


class DiskStore(MemoryStore):
    """Queries run in memory, and the folder is opened under a lock only to add or prune.

    Chroma's persistent client does not see what other processes write, so holding one open
    would let two processes damage the folder.
    """

    def __init__(self, held: Held, path: Path, name: str, embedder: Embedder) -> None:
        self._path = path.expanduser().resolve()
        self._identity = _Identity(name, embedder)
        super().__init__(held)

    @contextmanager
    def archive(self) -> Iterator[Archive]:
        with _reported(f"The index in {self._path}", "Check that it is a folder you can write."):
            self._path.mkdir(parents=True, exist_ok=True)
            with FileLock(self._path / "toolsearch.lock"):
                client: Any = chromadb.PersistentClient(self._path, _settings())
                with client:
                    yield Archive(self._identity.open(client), self._identity)

    def check_model(self) -> None:
        self._identity.verify()


class SharedStore:
    """The user's client. Other workers may add to its collection, prune it or recreate it."""

    def __init__(self, held: Held, client: ClientAPI, name: str, embedder: Embedder) -> None:
        self._held = held
        self._client = client
        self._identity = _Identity(name, embedder)
        self._seen: object = None

    @contextmanager
    def archive(self) -> Iterator[Archive]:
        with _reported():
            yield Archive(self._open(), self._identity)

    def add(self, ids: list[str], vectors: Vectors) -> None:
        """Nothing to do: the archive is the collection that answers queries."""

    def tidy(self, held: int) -> None:
        """Nothing to do: other workers may need the unused records."""

    def nearest(self, queries: Vectors, count: int) -> list[list[str]]:
        with _reported():
            return self._open().query(queries, n_results=count, include=[])["ids"]

    def check_model(self) -> None:
        self._identity.verify()

    def _open(self) -> Collection:
        collection = self._identity.open(self._client)
        version = (collection.id, collection.metadata.get("pruned"))
        if version != self._seen:
            ids, vectors = self._held()
            if ids:
                self._identity.verify()
                _write(collection, ids, vectors)
            self._seen = version
        return collection


class _Identity:
    """Ties a stored collection to one format and one embedding model."""

    def __init__(self, name: str, embedder: Embedder) -> None:
        if not _COLLECTION_NAME.fullmatch(name):
            raise ValueError(
                f"Chroma does not accept collection={name!r}. Use 3 to 512 letters, digits, "
                "dots, hyphens or underscores, with a letter or digit at each end."
            )
        self._name = name
        self._embedder = embedder
        self._stored: Mapping[str, Any] = {}

    def open(self, client: ClientAPI) -> Collection:
        try:
            collection = client.get_collection(self._name, embedding_function=None)
        except NotFoundError:
            metadata = {
                "toolsearch_format": FORMAT,
                "embedding_model": self._embedder.label,
                "fingerprint": _sketch(self._embedder.probe).tobytes().hex(),
            }
            collection = client.get_or_create_collection(
                self._name, configuration=_GRAPH, metadata=metadata, embedding_function=None
            )
        stored = collection.metadata or {}
        if stored.get("toolsearch_format") != FORMAT:
            cause = (
                f"has format {stored['toolsearch_format']}, and this release reads {FORMAT}. "
                "Upgrade langchain-toolsearch, or pass"
                if "toolsearch_format" in stored
                else "was not made by langchain-toolsearch. Pass"
            )
            raise StoredDataError(f"The collection {self._name!r} {cause} another collection=.")
        self._stored = stored
        if stored["embedding_model"] != self._embedder.label:
            self.verify()
        return collection

    def verify(self) -> None:
        """Compare fingerprints, since one label can stand for two models, or two for one.

        This embeds a text, so it waits until vectors are about to be written or compared.
        """
        if not self._stored:
            return
        stored = np.frombuffer(bytes.fromhex(self._stored["fingerprint"]), "<f2").astype("f4")
        own = _sketch(self._embedder.probe).astype("f4")
        if own.shape != stored.shape or own @ stored < _SAME_MODEL * (own @ own):
            raise StoredDataError(
                f"The collection {self._name!r} holds vectors of another embedding model "
                f"({self._stored['embedding_model']}) than this one ({self._embedder.label}). "
                "Use that model, or pass another collection= or path=."
            )


def _sketch(probe: Vectors) -> "np.ndarray[Any, Any]":
    """Few enough numbers for any Chroma's metadata limit."""
    return probe[:512].astype("<f2")


def _settings() -> Settings:
    return Settings(
        chroma_api_impl="chromadb.api.rust.RustBindingsAPI",
        is_persistent=False,
        anonymized_telemetry=False,
    )


def _write(collection: Collection, ids: list[str], vectors: Vectors) -> None:
    # Chroma's add leaves a record alone if its id is there already.
    for start in range(0, len(ids), _BATCH):
        collection.add(ids[start : start + _BATCH], vectors[start : start + _BATCH])


def _batches(items: Sequence[_T]) -> Iterator[Sequence[_T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


@contextmanager
def _reported(what: str = "Chroma", fix: str = "Try again when it is back.") -> Iterator[None]:
    try:
        yield
    except (IndexUnavailableError, StoredDataError):
        raise
    except Exception as error:
        raise IndexUnavailableError(
            f"{what} failed with {type(error).__name__}. No tool was lost. {fix}"
        ) from error
