import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from langchain_toolsearch import IndexUnavailableError, LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.vectors.local_model import DEFAULT_MODEL, MODEL_VARIABLE

from ...samples import everyday


def test_a_vector_does_not_depend_on_the_texts_beside_it():
    model = LocalEmbeddings()
    cat, kitten, taxes = np.array(model.embed_documents(["a cat", "a kitten", "taxes " * 900]))
    assert cat == pytest.approx(model.embed_query("a cat"), abs=1e-6)
    assert cat @ kitten > 0.7 > 0.3 > cat @ taxes


def test_the_model_loads_from_a_folder(tmp_path, monkeypatch):
    expected = LocalEmbeddings().embed_query("hello")
    (tmp_path / "onnx").mkdir()
    for file in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(hf_hub_download(DEFAULT_MODEL, file, local_files_only=True), tmp_path / file)
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    model = LocalEmbeddings()
    assert model.model == str(tmp_path)
    assert model.embed_query("hello") == expected


def test_a_missing_model_names_the_ways_out(tmp_path):
    ways = f'huggingface.co.*{MODEL_VARIABLE}.*embeddings=.*strategy="keyword"'
    with pytest.raises(IndexUnavailableError, match=ways):
        ToolIndex(everyday(), embeddings=LocalEmbeddings(tmp_path))
