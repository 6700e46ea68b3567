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

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_VARIABLE = "LANGCHAIN_TOOLSEARCH_MODEL"

_WEIGHTS = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256
_MAX_THREADS = 8

_loading = new_lock()


class LocalEmbeddings(Embeddings):
    """all-MiniLM-L6-v2 with int8 weights. It loads on first use, once per process.

    Args:
        model: A folder or a Hugging Face repository that holds `tokenizer.json` and
            `onnx/model_quantized.onnx`. The default is `$LANGCHAIN_TOOLSEARCH_MODEL`, or else
            `Xenova/all-MiniLM-L6-v2`.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self.model = os.fspath(model or os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL)

    def embed_query(self, text: str) -> list[float]:
        return self._encoder().encode(text)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One text per run: int8 activations are scaled over the whole batch, so a batch would
        # make a tool's vector depend on its neighbours. It also saves the padding.
        encoder = self._encoder()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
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
        # Threads that spin on after a run take the cores that Chroma needs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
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
        return _Encoder(_fetch(model, _TOKENIZER), _fetch(model, _WEIGHTS))
    except Exception as error:
        raise EmbeddingError(
            f"The embedding model {model!r} could not be loaded ({type(error).__name__}). "
            "Either allow access to huggingface.co; or put its files "
            f"{_TOKENIZER} and {_WEIGHTS} in a folder and set {MODEL_VARIABLE} to it; or pass "
            'any LangChain Embeddings as embeddings=; or use strategy="keyword", which needs '
            "no model."
        ) from error


def _fetch(model: str, file: str) -> Path:
    if Path(model).is_dir():
        return Path(model, file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The cached copy comes first, so that a start needs no network.
    cached = try_to_load_from_cache(model, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, file))
