"""The `download` command."""

from pathlib import Path

from ..errors import ConfigError, EmbeddingError
from ..index.vectors import model_files
from ..index.vectors.local_model import LocalEmbeddings
from ..index.vectors.model_files import DEFAULT_MODEL, MODEL_VARIABLE, REVISION
from .output import Exit, say


def download_model(folder: Path | None) -> int:
    configured = LocalEmbeddings().model
    model = str(folder.expanduser().absolute()) if folder else configured
    try:
        if is_folder := model_files.is_folder(model):
            model_files.save_default_model(Path(model))
        model_files.fetch(model, model_files.WEIGHTS)
        place = model_files.fetch(model, model_files.TOKENIZER).parent
    except ConfigError:
        raise
    except Exception as error:
        raise EmbeddingError(
            f"The download failed with {model_files.cause_of(error)}. Check that huggingface.co "
            f"can be reached, and that {model if is_folder else 'HF_HOME'} is a folder that you "
            "can write."
        ) from error
    # A model that cannot run should fail the image's build, and not its first search.
    LocalEmbeddings(model).embed_query("test")
    is_pinned = is_folder or model == DEFAULT_MODEL
    say(f"{f'{DEFAULT_MODEL} at revision {REVISION}' if is_pinned else model} is in {place}")
    if Path(model).absolute() != Path(configured).absolute():
        say(f"To use it, set {MODEL_VARIABLE} to that folder.")
    return Exit.OK
