import shutil

import pytest

from langchain_toolsearch import IndexUnavailableError, ToolIndex

from ...samples import ROOT, Watched, everyday, found, written

QUERY = "mail my boss"


def test_reopening_embeds_nothing_even_after_a_remove(tmp_path):
    first = ToolIndex(everyday(), path=tmp_path)
    expected = found(first, QUERY)
    first.remove(["send_email"])
    model = Watched()
    ToolIndex(everyday(), path=tmp_path, embeddings=Watched())
    second = ToolIndex(everyday(), path=tmp_path, embeddings=model)
    assert model.documents == []
    assert found(second, QUERY) == expected


def test_a_store_in_format_1_opens(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/index-1.tar.xz", tmp_path)
    model = Watched()
    index = ToolIndex(everyday()[:3], path=tmp_path, embeddings=model)
    assert model.documents == []
    assert found(index, QUERY)[0] == "send_email"


def test_prune_deletes_only_what_the_index_does_not_hold(tmp_path):
    ToolIndex(everyday(), path=tmp_path)
    assert ToolIndex(everyday()[:20], path=tmp_path).prune() == 5
    model = Watched()
    ToolIndex(everyday(), path=tmp_path, embeddings=model)
    assert len(model.documents) == 5


def test_vectors_made_before_an_outage_are_kept(tmp_path):
    class FailsLate(Watched):
        def embed_documents(self, texts):
            self.down = len(self.documents) > 1_000
            return super().embed_documents(texts)

    first, second = FailsLate(), Watched()
    with pytest.raises(IndexUnavailableError):
        ToolIndex(written("t", 12), path=tmp_path, embeddings=first)
    ToolIndex(written("t", 12), path=tmp_path, embeddings=second)
    assert len(first.documents) + len(second.documents) == 1_200
