"""The default embedding model, run locally on onnxruntime."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from ...errors import EmbeddingError
from ...forks import never_free, new_lock, repaired_in_child
from .model_files import (
    DEFAULT_MODEL,
    MODEL_VARIABLE,
    TOKENIZER,
    WEIGHTS,
    cause_of,
    fetch,
    is_folder,
)

_MAX_TOKENS = 256
_MAX_THREADS = 8

_loading = new_lock()


class LocalEmbeddings(Embeddings):
    """all-MiniLM-L6-v2 with int8 weights. It loads on first use, once per process.

    Args:
        model: A folder or a Hugging Face repository that holds `tokenizer.json` and
            `onnx/model_quantized.onnx`. The default is `$LANGCHAIN_TOOLSEARCH_MODEL`, or else
            `Xenova/all-MiniLM-L6-v2` at a pinned revision.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self.model = os.path.expanduser(model or os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL)  # noqa: PTH111

    def embed_query(self, text: str) -> list[float]:
        return self._encoder().encode(text)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One text per run: int8 activations are scaled over the whole batch, so a batch would
        # make a tool's vector depend on its neighbours. It also saves the padding.
        encoder = self._encoder()
        with ThreadPoolExecutor(min(_cores(), _MAX_THREADS)) as pool:
            return list(pool.map(encoder.encode, texts))

    def _encoder(self) -> "_Encoder":
        with _loading:
            return _load(self.model)


class _Encoder:
    def __init__(self, tokenizer: Path, weights: Path) -> None:
        # Its telemetry starts a thread, for which a forked child would wait for ever at exit.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        loaded: Any = tokenizers.Tokenizer.from_file(str(tokenizer))
        # Both major versions must work: transformers, which many users have, needs 0.x.
        if hasattr(loaded, "compile"):
            loaded.padding = None
            loaded.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
            loaded = loaded.compile()
        else:
            loaded.no_padding()
            loaded.enable_truncation(_MAX_TOKENS)
        self._tokenizer = loaded
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # A text is too short to share among threads, which would spend their time waiting for
        # each other. `embed_documents` gives each core texts of its own instead.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        repaired_in_child(self, never_free)

    def encode(self, text: str) -> list[float]:
        # A lone surrogate, which JSON can carry, would stop the tokenizer.
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], "i8")
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector


@cache
def _load(model: str) -> _Encoder:
    try:
        return _Encoder(fetch(model, TOKENIZER), fetch(model, WEIGHTS))
    except Exception as error:
        fix = (
            f"That folder must hold {TOKENIZER} and {WEIGHTS}, and this user must be able to read "
            "them. `langchain-toolsearch download FOLDER` fetches them from huggingface.co"
            if is_folder(model)
            else "Allow access to huggingface.co, or run `langchain-toolsearch download FOLDER` "
            "where there is access"
        )
        raise EmbeddingError(
            f"The embedding model {model!r} could not be loaded ({cause_of(error)}). {fix}. Then "
            f"set {MODEL_VARIABLE} to the folder. You can also pass any LangChain Embeddings as "
            'embeddings=, or use strategy="keyword", which needs no model.'
        ) from error


def _cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
