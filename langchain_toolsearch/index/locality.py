"""Whether an index's queries are sure to stay in this process."""

from typing import Any

from langchain_core.embeddings import Embeddings

from .strategies.keyword import KeywordStrategy

# By package and class. A subclass or a wrapper has another name, and may send the text anywhere.
_IN_PROCESS_MODELS = {
    ("langchain_toolsearch", "LocalEmbeddings"),
    ("langchain_huggingface", "HuggingFaceEmbeddings"),
    ("langchain_community", "HuggingFaceEmbeddings"),
    ("langchain_community", "FastEmbedEmbeddings"),
}


def is_local(strategy: object, embeddings: Embeddings | None, client: Any) -> bool:
    """Say whether an index with these options takes plain words, and sends them nowhere.

    A query's vector counts as its words. Any part that we do not know makes the answer False.
    """
    if strategy == "keyword" or type(strategy) is KeywordStrategy:
        return True
    if strategy not in ("hybrid", "vector"):
        return False
    kind = type(embeddings)
    model = kind.__module__.partition(".")[0], kind.__qualname__
    if embeddings is not None and model not in _IN_PROCESS_MODELS:
        return False
    # Importing Chroma takes a second, which the other strategies need not wait for.
    from .vectors.chroma_internals import is_embedded

    return client is None or is_embedded(client)
