"""Building an index's strategy and stores from its options."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal

from langchain_core.embeddings import Embeddings

from ..vectors.embedder import Embedder
from ..vectors.local_model import LocalEmbeddings
from .base import Strategy
from .hybrid import HybridStrategy
from .keyword import KeywordStrategy
from .regex import RegexStrategy
from .vector import VectorStrategy

StrategyName = Literal["hybrid", "vector", "keyword", "regex"]


def chosen_strategy(
    strategy: StrategyName | Strategy,
    embeddings: Embeddings | None,
    path: str | os.PathLike[str] | None,
    client: Any,
    collection: str,
) -> Strategy:
    if path is not None and client is not None:
        raise ValueError("Pass path= or client=, not both: each says where vectors are kept.")
    if isinstance(strategy, Strategy):
        options = {"embeddings": embeddings, "path": path, "client": client}
        if unused := [f"{name}=" for name, value in options.items() if value is not None]:
            raise ValueError(
                f"A Strategy object cannot use {' or '.join(unused)}. Hand that to the strategy "
                'yourself, or pass strategy="hybrid" or "vector".'
            )
        return strategy
    if strategy == "regex":
        return RegexStrategy()
    if strategy == "keyword":
        return KeywordStrategy()
    if strategy not in ("hybrid", "vector"):
        raise ValueError(
            f'Unknown strategy {strategy!r}. Use "hybrid", "vector", "keyword", "regex" or an '
            "instance of a Strategy subclass."
        )
    # Importing Chroma takes a second, which the other strategies need not wait for.
    from ..vectors.chroma import LESSONS, TOOLS, Identity
    from ..vectors.chroma_internals import ChromaConnection
    from ..vectors.disk_store import DiskStore
    from ..vectors.memory_store import MemoryStore
    from ..vectors.shared_store import SharedStore

    embedder = Embedder(LocalEmbeddings() if embeddings is None else embeddings)
    build = HybridStrategy if strategy == "hybrid" else VectorStrategy
    if client is None and path is None:
        return build(embedder, MemoryStore(), MemoryStore())
    store = (
        partial(SharedStore, ChromaConnection(client))
        if path is None
        else partial(DiskStore, Path(path))
    )
    tools, lessons = (store(Identity(collection, embedder, kind)) for kind in (TOOLS, LESSONS))
    return build(embedder, tools, lessons)
