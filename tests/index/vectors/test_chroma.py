import asyncio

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


def with_dimensions(count):
    """Like the models that can be shortened, whose vectors all begin alike."""
    return Watched(lambda vector: [*vector, *[0.0] * (count - len(vector))])


@pytest.mark.parametrize("place", ["path", "client"], indirect=True)
@pytest.mark.parametrize(("stored", "opened"), [(1_024, 1_536), (1_536, 1_024)])
def test_the_same_model_with_other_dimensions_is_refused(place, stored, opened):
    early = ToolIndex(embeddings=with_dimensions(opened), **place)
    ToolIndex(everyday(), embeddings=with_dimensions(stored), **place).learn(QUERY, "run_sql")
    other = ToolIndex(everyday(), embeddings=with_dimensions(opened), **place)
    for action in (
        lambda: other.search(QUERY),
        lambda: asyncio.run(other.asearch(QUERY, server="any")),
        lambda: other.add([make("new")]),
        lambda: other.learn(QUERY, "send_email"),
        lambda: early.add([make("new")]),
        other.forget,
        other.prune,
    ):
        with pytest.raises(StoredDataError, match=f"{stored} dimensions.*{opened} dimensions"):
            action()
    index = ToolIndex(everyday(), embeddings=(model := with_dimensions(stored)), **place)
    assert found(index, QUERY)[0] == "run_sql"
    assert model.documents == []


@pytest.mark.parametrize("place", ["path", "client"], indirect=True)
def test_lessons_with_other_dimensions_are_refused_beside_tools_that_fit(place):
    ToolIndex(everyday(), embeddings=with_dimensions(1_024), **place).learn(QUERY, "run_sql")
    if "client" in place:
        place["client"].delete_collection("tools")
    else:
        with chromadb.PersistentClient(place["path"]) as client:
            client.delete_collection("tools")
    index = ToolIndex(everyday(), embeddings=with_dimensions(1_536), **place)
    for action in (lambda: index.search(QUERY), lambda: index.learn(QUERY, "send_email")):
        with pytest.raises(StoredDataError, match=r"'tools-lessons'.*1024 dimensions"):
            action()
