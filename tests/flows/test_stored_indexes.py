"""Folders that an earlier release wrote open, and go on working."""

import shutil

import chromadb
import pytest

from ..samples import ROOT, Watched, found, make
from ..stored.indexes import HINTS, index_with

SIMILAR = "the zorblax keeps sulking today"


@pytest.fixture(params=["path", "client"])
def unpacked(request, tmp_path):
    """Unpack a sample, and return the option that opens it."""

    def unpack(name):
        shutil.unpack_archive(ROOT / f"tests/stored/{name}.tar.xz", tmp_path)
        if request.param == "path":
            return {"path": tmp_path}
        client = chromadb.PersistentClient(tmp_path)
        request.addfinalizer(client.close)
        return {"client": client}

    return unpack


def test_stored_tools_and_hints_are_not_embedded_again(unpacked):
    place, model = unpacked("hints-1"), Watched()
    index = index_with(hints=HINTS, embeddings=model, strategy="vector", **place)
    assert model.documents == []
    assert found(index, SIMILAR)[0] == "open_ticket"
    assert found(index, "frobnicate")[0] == "alt_1_wipe"

    index.add([make("water", "Water the cactus.")])
    index_with(hints=HINTS, embeddings=model, **place).add([make("water", "Water the cactus.")])
    assert len(model.documents) == 1
    # Only the vector that `dev/wipe` had before its namesake came is unused.
    assert index.prune() == 1


def test_stored_lessons_still_rank_and_can_be_added_to_and_forgotten(unpacked):
    place, model = unpacked("lessons-1"), Watched()
    index = index_with(embeddings=model, **place)
    assert model.documents == []
    assert found(index, SIMILAR)[0] == "open_ticket"
    assert found(index, "frobnicate")[0] == "alt_1_wipe"

    index.add([make("water", "Water the cactus.")])
    index.learn("a quux for my wibble", "send_email")
    index.learn("my zorblax is sulking", "open_ticket")
    assert index.forget("open_ticket") == 2

    reopened = index_with(**place)
    assert found(reopened, SIMILAR)[0] != "open_ticket"
    assert found(reopened, "a quux for my wibble")[0] == "send_email"
    assert reopened.forget() == 2
