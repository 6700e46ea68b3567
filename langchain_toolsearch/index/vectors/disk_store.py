"""The store for `path=`: a Chroma folder. Queries still run in memory."""

import logging
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chromadb
import numpy as np
from chromadb.errors import InternalError

from ...forks import is_chroma_engine_lost
from . import chroma, folder, records
from .chroma import Header, Identity
from .chroma_internals import embedded_settings, expose_damage
from .memory_store import MemoryStore
from .store import T, Work

logger = logging.getLogger(__name__)

_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "work, arguments = pickle.load(sys.stdin.buffer); "
    "pickle.dump(work(*arguments), sys.stdout.buffer)"
)


class DiskStore(MemoryStore):
    def __init__(self, path: Path, identity: Identity) -> None:
        super().__init__()
        self._path, self._identity = path.expanduser().resolve(), identity

    def read(self, work: Work[T]) -> T | None:
        name, kind = self._identity.name, self._identity.kind
        fix = "Check that it is a Chroma folder, and that the temporary folder has room for a copy."
        with chroma.reported(f"Reading the index in {self._path}", fix):
            if not self._path.exists():
                return None
            with folder.snapshot(self._path) as copy:
                stored, result = _with_engine(_read, copy, name, kind, work)
        if stored is not None:
            self._identity.check_format(stored)
            if result is None:
                logger.warning("%r in %s is damaged, and will be started afresh.", name, self._path)
        return result

    def check_model(self) -> None:
        self._identity.check_model()

    def change(self, work: Work[list[str]], *, deletes: bool = False) -> int:
        if deletes and not self._path.exists():
            return 0
        identity = self._identity
        # This may embed a text, so it comes before the folder is locked.
        job = identity.name, identity.kind, identity.header(), work, deletes
        fix = "Check that it is a folder you can write, on a disk with room for a copy of it."
        with (
            chroma.reported(f"Writing the index in {self._path}", fix),
            folder.transaction(self._path) as draft,
        ):
            stored, count = _with_engine(_change, draft, *job)
            identity.check_format(stored)
            identity.check_model()
        return count


def _read(path: Path, name: str, kind: str, work: Work[T]) -> tuple[Header | None, T | None]:
    """Return the collection's header if it exists, and the result of `work` if it can be read."""
    with _opened(path) as client:
        if (collection := chroma.find(client, name)) is None:
            return None, None
        stored = chroma.header_of(collection)
        try:
            return stored, work(collection) if stored.metadata.get(kind) == chroma.FORMAT else None
        except InternalError:
            return stored, None


def _change(
    path: Path, name: str, kind: str, own: Header, work: Work[list[str]], deletes: bool
) -> tuple[Header, int]:
    """Run `work` if the collection is fit for it. Return its header and the number of changes."""
    with _opened(path) as client:
        collection = chroma.create(client, name, own)
        metadata, dimensions = stored = chroma.header_of(collection)
        if metadata.get(kind) != chroma.FORMAT or dimensions not in (None, own.dimensions):
            return stored, 0
        try:
            collection.get(limit=1, include=["embeddings"])
        except InternalError:
            # An empty collection takes the place of a damaged one.
            client.delete_collection(name)
            collection = chroma.create(client, name, stored)
        changed = work(collection)
    # Chroma does not report every write that fell short, so we open the folder again.
    with _opened(path) as client:
        collection = client.get_collection(name, embedding_function=None)
        collection.get(limit=1, include=["embeddings"])
        found = records.read(collection, written := [] if deletes else changed)
    if found.keys() != set(written) or not all(np.isfinite(each).all() for each in found.values()):
        raise OSError("The vectors that were written cannot be read back.")
    return stored, len(changed)


def _opened(path: Path) -> Any:
    expose_damage(path)
    return chromadb.PersistentClient(path, embedded_settings())


def _with_engine(work: Callable[..., T], *arguments: Any) -> T:
    """Run `work` here, or in a new process if a fork has left this one without Chroma's engine."""
    if not is_chroma_engine_lost():
        return work(*arguments)
    request = pickle.dumps(sys.path) + pickle.dumps((work, arguments))
    command = [sys.executable, "-c", _HELPER]
    done = subprocess.run(command, input=request, capture_output=True, check=True)
    answer: T = pickle.loads(done.stdout)
    return answer
