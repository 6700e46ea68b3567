"""Reading and writing the records of a Chroma collection, a batch at a time."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from langchain_core.utils import batch_iterate

from .embedder import Vectors

if TYPE_CHECKING:
    from chromadb import Collection

MAX_RECORDS = 300
"""Chroma Cloud's quota for the records in one read, write or answer."""


def rows(collection: "Collection", ids: Sequence[str], *fields: Any) -> Iterator[Any]:
    """Yield the id and the given fields of each of these records that exists."""
    for batch in batch_iterate(MAX_RECORDS, ids):
        found: Any = collection.get(ids=batch, include=list(fields))
        yield from zip(*(found[field] for field in ("ids", *fields)), strict=True)


def read(collection: "Collection", ids: Sequence[str]) -> dict[str, Vectors]:
    return {id_: np.asarray(vector, "f4") for id_, vector in rows(collection, ids, "embeddings")}


def existing(collection: "Collection", ids: Sequence[str]) -> list[str]:
    return [id_ for (id_,) in rows(collection, ids)]


def all_ids(collection: "Collection") -> list[str]:
    starts = range(0, collection.count(), MAX_RECORDS)
    pages = (collection.get(limit=MAX_RECORDS, offset=at, include=[])["ids"] for at in starts)
    return [id_ for page in pages for id_ in page]


def write(
    collection: "Collection",
    vectors: Mapping[str, Vectors],
    metadata: Mapping[str, Any] | None = None,
) -> list[str]:
    """Add or replace records, and return their ids. Both mappings are by id."""
    for batch in batch_iterate(MAX_RECORDS, vectors):
        matrix = np.array([vectors[id_] for id_ in batch])
        collection.upsert(batch, matrix, [metadata[id_] for id_ in batch] if metadata else None)
    return list(vectors)


def delete(collection: "Collection", ids: Sequence[str]) -> list[str]:
    """Delete those of these records that exist, and return their ids."""
    for batch in batch_iterate(MAX_RECORDS, deleted := existing(collection, ids)):
        collection.delete(ids=batch)
    return deleted


def delete_all(collection: "Collection", but: Container[str] = ()) -> list[str]:
    return delete(collection, [id_ for id_ in all_ids(collection) if id_ not in but])
