"""`path=`: vectors kept in a Chroma folder. Queries still run in memory."""

import logging
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from collections.abc import Collection as Several
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import chromadb
import numpy as np
from chromadb.api import ClientAPI
from chromadb.errors import InternalError

from ...forks import is_chroma_engine_lost
from . import chroma, folder
from .chroma import Metadata
from .embedder import Vectors
from .matrix import HeldVectors
from .memory_store import MemoryStore

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "work, arguments = pickle.load(sys.stdin.buffer); "
    "pickle.dump(work(*arguments), sys.stdout.buffer)"
)


class DiskStore(MemoryStore):
    def __init__(self, held: HeldVectors, path: Path, identity: chroma.Identity) -> None:
        super().__init__(held)
        self._path = path.expanduser().resolve()
        self._identity = identity

    def read(self, ids: Sequence[str]) -> dict[str, Vectors]:
        fix = "Check that it is a Chroma folder, and that the temporary folder has room for a copy."
        with chroma.reported(f"Reading the index in {self._path}", fix):
            if not self._path.exists():
                return {}
            with folder.snapshot(self._path) as copy:
                stored, vectors = _with_chroma(_read, copy, self._identity.name, ids)
        if stored is not None:
            self._identity.accept(stored)
        if vectors is None:
            logger.warning("The vectors in %s are damaged, and will be made again.", self._path)
        return vectors or {}

    def keep(self, vectors: Mapping[str, Vectors]) -> None:
        self._change(vectors, None)

    def prune(self, ids: Several[str]) -> int:
        return self._change({}, ids)

    def check_model(self) -> None:
        self._identity.verify()

    def _change(self, added: Mapping[str, Vectors], only: Several[str] | None) -> int:
        # Before the folder is locked, since it embeds a text.
        metadata = self._identity.metadata()
        self._identity.verify()
        fix = "Check that it is a folder you can write, on a disk with room for a copy of it."
        with (
            chroma.reported(f"Writing the index in {self._path}", fix),
            folder.transaction(self._path) as draft,
        ):
            stored, pruned = _with_chroma(_write, draft, self._identity.name, metadata, added, only)
            self._identity.accept(stored)
            self._identity.verify()
        return pruned


def _read(
    path: Path, name: str, ids: Sequence[str]
) -> tuple[Metadata | None, dict[str, Vectors] | None]:
    """The collection's metadata if it exists, and the vectors unless they are damaged."""
    with _client(path) as client:
        if (collection := chroma.find(client, name)) is None:
            return None, {}
        try:
            return collection.metadata or {}, chroma.read(collection, ids)
        except InternalError:
            return collection.metadata or {}, None


def _write(
    path: Path,
    name: str,
    metadata: Metadata,
    added: Mapping[str, Vectors],
    only: Several[str] | None,
) -> tuple[Metadata, int]:
    """The collection's metadata, and the number of records pruned."""
    with _client(path) as client:
        collection = chroma.create(client, name, metadata)
        stored = collection.metadata or {}
        if stored.get("toolsearch_format") != chroma.FORMAT:
            return stored, 0
        try:
            collection.get(limit=1, include=["embeddings"])
        except InternalError:
            client.delete_collection(name)
            collection = chroma.create(client, name, stored)
        chroma.write(collection, added)
        pruned = 0 if only is None else chroma.keep_only(collection, only)
    _check(path, name, added)
    return stored, pruned


def _check(path: Path, name: str, added: Mapping[str, Vectors]) -> None:
    """Open the folder afresh, since Chroma does not report every write that fell short."""
    folder.expose_damage(path)
    with _client(path) as client:
        collection = client.get_collection(name, embedding_function=None)
        collection.get(limit=1, include=["embeddings"])
        found = chroma.read(collection, list(added))
    if found.keys() != added.keys() or not all(np.isfinite(each).all() for each in found.values()):
        raise OSError("The vectors that were written cannot be read back.")


@contextmanager
def _client(path: Path) -> Iterator[ClientAPI]:
    client: Any = chromadb.PersistentClient(path, chroma.local_settings())
    with client:
        yield client


def _with_chroma(work: Callable[..., _T], *arguments: Any) -> _T:
    """Run `work` here, or in a new process where a fork has left this one without an engine."""
    if not is_chroma_engine_lost():
        return work(*arguments)
    request = pickle.dumps(sys.path) + pickle.dumps((work, arguments))
    command = [sys.executable, "-c", _HELPER]
    answer: _T = pickle.loads(
        subprocess.run(command, input=request, capture_output=True, check=True).stdout
    )
    return answer
