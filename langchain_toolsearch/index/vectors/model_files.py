"""Finding and downloading the files of the local embedding model."""

import errno
import hashlib
import shutil
import tempfile
from pathlib import Path

from ...errors import ConfigError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""The commit of the default model's repository. Its `main` branch could change under an index."""
MODEL_VARIABLE = "LANGCHAIN_TOOLSEARCH_MODEL"

TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
_SHA_256 = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}


def is_folder(model: str) -> bool:
    """True if `model` is a folder, or is written as no repository's name can be."""
    path = Path(model)
    return bool(path.anchor) or model.startswith(".") or path.is_dir()


def is_default(model: str) -> bool:
    """True for the default model, and for a folder that has its English vocabulary."""
    return model == DEFAULT_MODEL or _is_pinned(Path(model, TOKENIZER), TOKENIZER)


def fetch(model: str, file: str, cache: str | None = None) -> Path:
    """Return the path of a model's file. If it is not on this machine, download it to `cache`."""
    if is_folder(model):
        return Path(model, file).resolve(strict=True)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = REVISION if model == DEFAULT_MODEL else None
    # A cached copy comes first, so that a start needs no network.
    if isinstance(cached := try_to_load_from_cache(model, file, revision=revision), str):
        return Path(cached)
    # The cache may hold the very same file under another commit.
    if isinstance(cached := try_to_load_from_cache(model, file), str) and _is_pinned(cached, file):
        return Path(cached)
    return Path(hf_hub_download(model, file, revision=revision, cache_dir=cache))


def save_default_model(folder: Path) -> None:
    """Copy the default model into a folder, and leave no second copy in Hugging Face's cache."""
    for file in _SHA_256:
        if (folder / file).exists() and not _is_pinned(folder / file, file):
            raise ConfigError(
                f"{folder / file} is damaged, or belongs to another model than {DEFAULT_MODEL}. "
                "Delete it, or name another folder."
            )
    for file in _SHA_256:
        if (target := folder / file).exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "draft")
            shutil.copyfile(fetch(DEFAULT_MODEL, file, scratch), draft)
            if not _is_pinned(draft, file):
                raise OSError(errno.EIO, f"a wrong checksum for {file}")
            draft.replace(target)


def cause_of(error: Exception) -> str:
    """Describe a failure without its message, which may quote a proxy's or a mirror's password."""
    return getattr(error, "strerror", None) or type(error).__name__


def _is_pinned(path: str | Path, file: str) -> bool:
    """True if `path` has the content that `file` has at the pinned revision."""
    try:
        with Path(path).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == _SHA_256[file]
    except OSError:
        return False
