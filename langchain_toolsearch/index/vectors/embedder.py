"""A wrapper for any LangChain `Embeddings` that checks its vectors and tells models apart."""

from collections.abc import Callable, Sequence

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from ...errors import EmbeddingError
from .local_model import LocalEmbeddings
from .model_files import is_default

Vectors = NDArray[np.float32]

# This text is part of the stored format. It is about nothing that a tool does.
_PROBE = "Seven grey pebbles lay quietly beside the old wall."


class Embedder:
    def __init__(self, embeddings: Embeddings) -> None:
        self.embeddings = embeddings
        self.is_english = isinstance(embeddings, LocalEmbeddings) and is_default(embeddings.model)
        self._probe: Vectors | None = None
        names = (getattr(embeddings, key, None) for key in ("model", "model_name", "model_id"))
        self.label = " ".join(
            [type(embeddings).__name__, *(name for name in names if isinstance(name, str))]
        )

    @property
    def probe(self) -> Vectors:
        """The vector of a fixed text.

        It is the model's fingerprint, and shows how near to the tools an unrelated query lies.
        """
        # Not a cached_property, which up to Python 3.11 holds one lock for all instances.
        if self._probe is None:
            self._probe = self.queries([_PROBE])[0]
        return self._probe

    def documents(self, texts: list[str]) -> Vectors:
        return self._embed(lambda: self.embeddings.embed_documents(texts), len(texts))

    def queries(self, texts: list[str]) -> Vectors:
        return self._embed(lambda: [self.embeddings.embed_query(t) for t in texts], len(texts))

    def _embed(self, run: Callable[[], Sequence[Sequence[float]]], count: int) -> Vectors:
        try:
            vectors = np.array(run(), dtype=np.float32)
        except EmbeddingError:
            raise
        except Exception as error:
            # We give only the type, since a provider's message may quote the API key.
            raise EmbeddingError(
                f"The embedding model ({self.label}) failed with {type(error).__name__}. "
                "The index is unchanged; try again when the model is reachable."
            ) from error
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise EmbeddingError(
                f"The embedding model ({self.label}) must return one finite vector per text."
            )
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit
