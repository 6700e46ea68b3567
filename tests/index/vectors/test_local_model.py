import numpy as np
import pytest

from langchain_toolsearch import IndexUnavailableError, LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.vectors.embedder import Embedder
from langchain_toolsearch.index.vectors.model_files import MODEL_VARIABLE, save_default_model

from ...samples import everyday


def test_a_vector_does_not_depend_on_the_texts_beside_it():
    model = LocalEmbeddings()
    cat, kitten, taxes = np.array(model.embed_documents(["a cat", "a kitten", "taxes " * 900]))
    assert cat == pytest.approx(model.embed_query("a cat"), abs=1e-6)
    assert cat @ kitten > 0.7 > 0.3 > cat @ taxes


def test_the_model_loads_from_a_folder(tmp_path, monkeypatch):
    expected = LocalEmbeddings().embed_query("hello")
    save_default_model(tmp_path)
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    model = LocalEmbeddings()
    assert model.model == str(tmp_path)
    assert model.embed_query("hello") == expected


def test_the_default_model_is_known_to_be_english_in_a_folder_too(tmp_path):
    save_default_model(tmp_path)
    assert Embedder(LocalEmbeddings(tmp_path)).is_english
    (tmp_path / "tokenizer.json").write_text("{}")
    assert not Embedder(LocalEmbeddings(tmp_path)).is_english


@pytest.mark.parametrize("folder", ["", "absent"])
def test_a_missing_model_names_the_ways_out(tmp_path, folder):
    ways = f'folder must hold.*download FOLDER.*{MODEL_VARIABLE}.*embeddings=.*strategy="keyword"'
    with pytest.raises(IndexUnavailableError, match=ways):
        ToolIndex(everyday(), embeddings=LocalEmbeddings(tmp_path / folder))
