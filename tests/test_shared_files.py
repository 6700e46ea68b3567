import os

import pytest

from langchain_toolsearch.shared_files import write_atomically

from .servers import on_posix


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    write_atomically(path := tmp_path / "names.json", "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"names.json": "old"}


@on_posix
def test_a_private_file_does_not_inherit_the_permissions_of_a_leftover_draft(tmp_path):
    (draft := tmp_path / "tokens.json.new").write_text("left by a crash")
    draft.chmod(0o644)
    write_atomically(path := tmp_path / "tokens.json", "secret", 0o600)
    assert path.read_text() == "secret"
    assert path.stat().st_mode & 0o777 == 0o600
