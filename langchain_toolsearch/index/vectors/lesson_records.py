"""Lessons as the records of a Chroma collection."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from chromadb.api.models.Collection import Collection

from . import chroma
from .embedder import Vectors
from .lessons import NEAREST, Lesson, Nearest, ids_of, placed


def read(collection: Collection, ids: Sequence[str]) -> dict[str, Lesson]:
    found = {}
    for batch in chroma.batches(ids):
        records: Any = collection.get(ids=batch, include=["embeddings", "metadatas"])
        columns = (records[key] for key in ("ids", "embeddings", "metadatas"))
        for id_, vector, facts in zip(*columns, strict=True):
            found[id_] = Lesson(_tool_of(id_), np.asarray(vector, "f4"), facts["time"])
    return found


def write(collection: Collection, records: Mapping[str, Lesson]) -> None:
    for batch in chroma.batches(list(records)):
        vectors = np.array([records[id_].vector for id_ in batch])
        collection.upsert(batch, vectors, [{"time": records[id_].time} for id_ in batch])


def teach(collection: Collection, lessons: Sequence[Lesson]) -> dict[str, Lesson]:
    ids = [id_ for tool in {lesson.tool for lesson in lessons} for id_ in ids_of(tool)]
    records = placed(read(collection, ids), lessons)
    write(collection, records)
    return records


def delete(collection: Collection, ids: Sequence[str]) -> int:
    count = 0
    for batch in chroma.batches(ids):
        if held := collection.get(ids=batch, include=[])["ids"]:
            collection.delete(ids=held)
            count += len(held)
    return count


def forget(collection: Collection, tool: str | None) -> int:
    return delete(collection, ids_of(tool) if tool else chroma.all_ids(collection))


def nearest(collection: Collection, query: Vectors) -> Nearest:
    answer: Any = collection.query(query[None], n_results=NEAREST, include=["distances"])
    pairs = zip(answer["ids"][0], answer["distances"][0], strict=True)
    return [(_tool_of(id_), 1 - distance) for id_, distance in pairs]


def _tool_of(id_: str) -> str:
    return id_.partition("-")[0]
