import shutil

import pytest
from huggingface_hub import constants

from langchain_toolsearch.index.vectors.model_files import (
    DEFAULT_MODEL,
    REVISION,
    TOKENIZER,
    fetch,
    save_default_model,
)

OTHER = "0" * 40


@pytest.fixture
def cached_at(tmp_path, monkeypatch):
    """Go offline, with a cache whose `main` is the given commit. Return its tokenizer."""
    real = fetch(DEFAULT_MODEL, TOKENIZER)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--Xenova--all-MiniLM-L6-v2"

    def cache(commit):
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)
        return shutil.copyfile(real, repository / "snapshots" / commit / TOKENIZER)

    return cache


def test_the_pinned_revision_is_used_after_the_main_branch_has_moved(cached_at):
    pinned = cached_at(REVISION)
    cached_at(OTHER)
    assert fetch(DEFAULT_MODEL, TOKENIZER) == pinned


def test_a_file_of_another_commit_is_used_only_if_it_is_the_same(cached_at):
    other = cached_at(OTHER)
    assert fetch(DEFAULT_MODEL, TOKENIZER) == other
    other.write_text("{}")
    with pytest.raises(FileNotFoundError):
        fetch(DEFAULT_MODEL, TOKENIZER)


def test_a_damaged_copy_is_not_saved(cached_at, tmp_path):
    cached_at(REVISION).write_text("{}")
    with pytest.raises(OSError, match="wrong checksum"):
        save_default_model(tmp_path / "model")
    assert list((tmp_path / "model").iterdir()) == []
