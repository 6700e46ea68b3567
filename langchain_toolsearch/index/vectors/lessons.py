"""Lessons: which tool served which request, stored as vectors and never as text.

Each tool has a fixed set of record ids, so no number of lessons or workers can make it grow.
"""

import json
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...digests import digest
from ...forks import new_lock
from ...tools.origins import Origin
from . import records
from .embedder import Vectors
from .store import Store

if TYPE_CHECKING:
    from chromadb import Collection

PER_TOOL = 20
NEAREST = 48
_REPEAT = 0.995

Nearest = list[tuple[str, float]]
"""The tool key and the cosine of each lesson that is near a query."""


class Lesson(NamedTuple):
    tool: str
    """The digest of the tool's origin, under which its lessons are stored."""
    vector: Vectors
    time: float


class Lessons:
    """An index's lessons. Unless the store is shared, they are read into memory at the start."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, new_lock()
        self._held: dict[str, Lesson] = {}
        self._scanned: tuple[object, list[str], Vectors] | None = None
        if not store.is_shared:
            self._hold(store.read(_read) or {})

    def teach(self, new: Sequence[Lesson]) -> None:
        with self._lock:
            if placed := _placed(self._held, new):
                self._store.change(partial(_write, list(placed.values())))
                if not self._store.is_shared:
                    self._hold(placed)

    def forget(self, tool: str | None) -> int:
        """Delete the lessons of the tool with this key, or all, and count them."""
        delete = partial(records.delete, ids=_ids_of(tool)) if tool else records.delete_all
        with self._lock:
            count = self._store.change(delete, deletes=True)
            kept = {id_: each for id_, each in self._held.items() if tool not in (None, each.tool)}
            if gone := list(self._held.keys() - kept.keys()):
                self._store.query(partial(records.delete, ids=gone))
            self._held = kept
            return max(count, len(gone))

    def counts(self) -> Counter[str]:
        """Count the lessons by tool key. Stored ones include what other processes have taught."""
        stored = self._store.read(records.all_ids)
        return Counter(map(_tool_of, self._held if stored is None else stored))

    def nearest(self, query: Vectors) -> Nearest:
        if held := self._held:
            self._store.check_model()
        elif not self._store.is_shared:
            return []
        if (answer := self._store.query(partial(_nearest, query))) is not None or not held:
            return answer or []
        # Chroma cannot be asked in a forked child.
        if self._scanned is None or self._scanned[0] is not held:
            tools, vectors, _ = zip(*held.values(), strict=True)
            self._scanned = held, list(tools), np.array(vectors)
        _, owners, matrix = self._scanned
        row = np.vecdot(matrix, query)
        return [(owners[at], float(row[at])) for at in np.argsort(-row)[:NEAREST]]

    def _hold(self, lessons: Mapping[str, Lesson]) -> None:
        self._store.load({id_: each.vector for id_, each in lessons.items()}, replace=True)
        self._held = {**self._held, **lessons}


def key_of(origin: Origin) -> str:
    return digest(json.dumps(origin), 24)


def _ids_of(*tools: str) -> list[str]:
    return [f"{tool}-{number}" for tool in tools for number in range(PER_TOOL)]


def _tool_of(id_: str) -> str:
    return id_.partition("-")[0]


def _placed(held: Mapping[str, Lesson], lessons: Iterable[Lesson]) -> dict[str, Lesson]:
    """Give each new lesson an id. A repeat gets none, and a tool that is full loses its oldest."""
    placed: dict[str, Lesson] = {}
    for lesson in lessons:
        ids = _ids_of(lesson.tool)
        own = {id_: each for id_ in ids if (each := placed.get(id_) or held.get(id_))}
        if all(each.vector @ lesson.vector < _REPEAT for each in own.values()):
            # The choice is random, so that two workers seldom take the same id at once.
            free = [id_ for id_ in ids if id_ not in own]
            placed[random.choice(free) if free else min(own, key=lambda i: own[i].time)] = lesson
    return placed


def _read(collection: "Collection", ids: Sequence[str] | None = None) -> dict[str, Lesson]:
    ids = records.all_ids(collection) if ids is None else ids
    rows = records.rows(collection, ids, "embeddings", "metadatas")
    return {id_: Lesson(_tool_of(id_), np.asarray(v, "f4"), more["time"]) for id_, v, more in rows}


def _write(new: Sequence[Lesson], collection: "Collection") -> list[str]:
    # The collection may hold other workers' lessons, so the ids are chosen by what is in it.
    placed = _placed(_read(collection, _ids_of(*{each.tool for each in new})), new)
    times = {id_: {"time": each.time} for id_, each in placed.items()}
    return records.write(collection, {id_: each.vector for id_, each in placed.items()}, times)


def _nearest(query: Vectors, collection: "Collection") -> Nearest:
    answer: Any = collection.query(query[None], n_results=NEAREST, include=["distances"])
    pairs = zip(answer["ids"][0], answer["distances"][0], strict=True)
    return [(_tool_of(id_), 1 - distance) for id_, distance in pairs]
