import chromadb
import pytest

from langchain_toolsearch import StoredDataError, ToolIndex

from ...samples import Watched, everyday, found, make

QUERY = "mail my boss"


@pytest.mark.parametrize("alter", [lambda v: v[::-1], lambda v: v[:100]])
def test_vectors_of_two_models_are_never_mixed_even_under_one_label(tmp_path, alter):
    ToolIndex(everyday(), path=tmp_path, embeddings=Watched())
    other = ToolIndex(everyday(), path=tmp_path, embeddings=Watched(alter))
    for action in (
        lambda: other.search(QUERY),
        lambda: other.search(QUERY, server="any"),
        lambda: other.add([make("new")]),
        other.prune,
    ):
        with pytest.raises(StoredDataError, match="another embedding model"):
            action()
    model = Watched()
    assert found(ToolIndex(everyday(), path=tmp_path, embeddings=model), QUERY)[0] == "send_email"
    assert model.documents == []


@pytest.mark.parametrize(
    ("metadata", "message"), [({"toolsearch_format": 2}, "Upgrade"), (None, "not made by")]
)
def test_a_collection_that_is_not_ours_to_read_is_left_alone(tmp_path, metadata, message):
    client = chromadb.PersistentClient(tmp_path)
    collection = client.create_collection("tools", metadata=metadata)
    with pytest.raises(StoredDataError, match=message):
        ToolIndex(everyday(), client=client)
    assert collection.count() == 0
