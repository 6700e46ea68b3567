"""Opening a Chroma collection, and checking that it has our format and embedding model."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from chromadb import Collection
from chromadb.api import ClientAPI
from chromadb.errors import NotFoundError

from ...errors import IndexUnavailableError, StoredDataError
from .chroma_internals import dimensions_of
from .embedder import Embedder

FORMAT = 1
# The metadata key that holds the format also says what a collection is for.
TOOLS, LESSONS = "toolsearch_format", "toolsearch_lessons_format"

GRAPH: Any = {"hnsw": {"space": "cosine", "max_neighbors": 24, "ef_search": 64}}
# Chroma Cloud's quota for the bytes in a metadata value.
_MAX_VALUE = 256
_SAME_MODEL = 0.98
_COLLECTION_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{1,510}[A-Za-z0-9]")


class Header(NamedTuple):
    """What a collection says about itself. It has no `dimensions` before its first record."""

    metadata: Mapping[str, Any]
    dimensions: int | None


class Identity:
    """The name, format and embedding model that a stored collection must have."""

    def __init__(self, name: str, embedder: Embedder, kind: str) -> None:
        if not _COLLECTION_NAME.fullmatch(name):
            raise ValueError(
                f"Chroma does not accept collection={name!r}. Use 3 to 512 letters, digits, "
                "dots, hyphens or underscores, with a letter or digit at each end."
            )
        self.name = f"{name[:504]}-lessons" if kind == LESSONS else name
        self.kind, self._embedder = kind, embedder
        self._label = embedder.label.encode()[:_MAX_VALUE].decode(errors="ignore")
        self._stored: Header | None = None

    def header(self) -> Header:
        """Return the header for a new collection. The first use embeds a text."""
        digits = self._embedder.probe[:512].astype("<f2").tobytes().hex()
        parts = {
            f"fingerprint{at // _MAX_VALUE or ''}": digits[at : at + _MAX_VALUE]
            for at in range(0, len(digits), _MAX_VALUE)
        }
        metadata = {self.kind: FORMAT, "embedding_model": self._label, **parts}
        return Header(metadata, len(self._embedder.probe))

    def check_format(self, stored: Header) -> None:
        """Raise if we cannot read this collection, and remember its header for `check_model`."""
        if (version := stored.metadata.get(self.kind)) != FORMAT:
            cause = (
                "was not made by langchain-toolsearch. Pass"
                if version is None
                else f"has format {version}, and this release reads {FORMAT}. "
                "Upgrade langchain-toolsearch, or pass"
            )
            raise StoredDataError(f"The collection {self.name!r} {cause} another collection=.")
        self._stored = stored
        if stored.metadata["embedding_model"] != self._label:
            self.check_model()

    def check_model(self) -> None:
        """Compare fingerprints, since one label can stand for two models, or two for one.

        The first use embeds a text, so callers wait until they write or compare vectors.
        """
        probe = self._embedder.probe
        if self._stored is None:
            return
        metadata, dimensions = self._stored
        digits = "".join(metadata[key] for key in sorted(metadata) if key.startswith("fingerprint"))
        stored, own = np.frombuffer(bytes.fromhex(digits), "<f2").astype("f4"), probe[:512]
        # A fingerprint is only a vector's start, which a model keeps when it is shortened.
        fits = dimensions in (None, len(probe)) and own.shape == stored.shape
        if not fits or own @ stored < _SAME_MODEL * (own @ own):
            size = f", {dimensions} dimensions" if dimensions else ""
            raise StoredDataError(
                f"The collection {self.name!r} holds vectors of another embedding model "
                f"({metadata['embedding_model']}{size}) than this one ({self._label}, "
                f"{len(probe)} dimensions). Use that model, or pass another collection= or path=."
            )


def header_of(collection: Collection) -> Header:
    return Header(collection.metadata or {}, dimensions_of(collection))


def find(client: ClientAPI, name: str) -> Collection | None:
    try:
        return client.get_collection(name, embedding_function=None)
    except NotFoundError:
        return None


def create(client: ClientAPI, name: str, header: Header) -> Collection:
    """Create a collection, or return the one that another worker has just created."""
    return client.get_or_create_collection(
        name, configuration=GRAPH, metadata=dict(header.metadata), embedding_function=None
    )


@contextmanager
def reported(what: str = "Chroma", fix: str = "Try again when it is back.") -> Iterator[None]:
    """Turn any failure of Chroma or the disk into `IndexUnavailableError`."""
    try:
        yield
    except (IndexUnavailableError, StoredDataError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise IndexUnavailableError(
            f"{what} failed with {cause}. No tool was lost. {fix}"
        ) from error
