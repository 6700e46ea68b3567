"""Chroma on a copy of a folder."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import chromadb
import numpy as np
from chromadb.api import ClientAPI

from ...forks import is_chroma_engine_lost
from . import chroma, folder

WRITE_FIX = "Check that it is a folder you can write, on a disk with room for a copy of it."

_T = TypeVar("_T")
_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "work, arguments = pickle.load(sys.stdin.buffer); "
    "pickle.dump(work(*arguments), sys.stdout.buffer)"
)


def check(path: Path, name: str, added: list[str]) -> None:
    """Open the folder afresh, since Chroma does not report every write that fell short."""
    folder.expose_damage(path)
    with opened(path) as client:
        collection = client.get_collection(name, embedding_function=None)
        collection.get(limit=1, include=["embeddings"])
        found = chroma.read(collection, added)
    if found.keys() != set(added) or not all(np.isfinite(each).all() for each in found.values()):
        raise OSError("The vectors that were written cannot be read back.")


@contextmanager
def opened(path: Path) -> Iterator[ClientAPI]:
    client: Any = chromadb.PersistentClient(path, chroma.local_settings())
    with client:
        yield client


def with_chroma(work: Callable[..., _T], *arguments: Any) -> _T:
    """Run `work` here, or in a new process where a fork has left this one without an engine."""
    if not is_chroma_engine_lost():
        return work(*arguments)
    request = pickle.dumps(sys.path) + pickle.dumps((work, arguments))
    command = [sys.executable, "-c", _HELPER]
    answer: _T = pickle.loads(
        subprocess.run(command, input=request, capture_output=True, check=True).stdout
    )
    return answer
