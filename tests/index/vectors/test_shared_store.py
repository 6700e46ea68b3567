from concurrent.futures import ThreadPoolExecutor

import pytest
from chromadb import Collection

from langchain_toolsearch import IndexUnavailableError, ToolIndex

from ...samples import Stalling, Watched, everyday, found, make, written

QUERY = "mail my boss"


def test_workers_share_vectors_and_return_only_their_own_tools(chroma):
    crowd = [make(f"mailer_{n}", "Mail my boss.") for n in range(200)]
    first = ToolIndex(everyday() + crowd, client=chroma.client(), strategy="vector")
    model = Watched()
    second = ToolIndex(everyday(), client=chroma.client(), strategy="vector", embeddings=model)
    assert model.documents == []
    first.remove(["send_email"])
    assert found(second, QUERY) == found(ToolIndex(everyday(), strategy="vector"), QUERY)
    assert found(second, QUERY)[0] == "send_email"


@pytest.mark.parametrize("upheaval", ["prune", "delete"])
def test_a_worker_puts_back_what_another_took_away(chroma, upheaval):
    model, others = Watched(), written("other", 1)
    worker = ToolIndex(
        everyday() + others, client=chroma.client(), strategy="vector", embeddings=model
    )
    model.documents.clear()
    if upheaval == "prune":
        assert ToolIndex(others, client=chroma.client()).prune() == 25
    else:
        chroma.client().delete_collection("tools")
    assert found(worker, QUERY)[0] == "send_email"
    assert model.documents == []
    assert chroma.client().get_collection("tools").count() == 125


def test_a_chroma_outage_is_a_clear_error_and_passes(chroma):
    index = ToolIndex(everyday(), client=chroma.client())
    chroma.stop()
    for action in (lambda: index.search(QUERY), lambda: index.add([make("new")])):
        with pytest.raises(IndexUnavailableError, match="Chroma failed"):
            action()
    chroma.start()
    index.add([make("newer")])
    assert found(index, QUERY)[0] == "send_email"
    assert "new" not in index


def test_after_a_write_a_worker_looks_only_for_its_own_new_vectors(chroma, monkeypatch):
    index, other = (ToolIndex(everyday(), client=chroma.client()) for _ in range(2))
    index.search(QUERY)
    other.add([make("theirs")])
    index.add([make("ours")])
    asked, get = [], Collection.get

    def noted(collection, ids, **options):
        asked.extend(ids)
        return get(collection, ids, **options)

    monkeypatch.setattr(Collection, "get", noted)
    index.search(QUERY)
    index.search(QUERY)
    assert len(asked) == 1


def test_the_marks_of_many_writes_fit_in_a_metadata_value(chroma):
    index = ToolIndex(everyday(), client=chroma.client())
    for number in range(35):
        index.add([make(f"new_{number}")])
    assert 200 < len(chroma.client().get_collection("tools").metadata["writes"]) <= 256


def test_a_loss_while_tools_are_being_added_is_made_good(chroma):
    model = Stalling("cactus")
    index = ToolIndex(everyday(), client=chroma.client(), strategy="vector", embeddings=model)
    early = [make("feed", "Feed the cat."), *written("filler", 3)]
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(index.add, [*early, make("water", "Water the cactus.")])
        assert model.stalled.wait(60)
        assert ToolIndex(everyday(), client=chroma.client()).prune() > 0
        index.search(QUERY)
        model.go_on.set()
        adding.result()
    assert found(index, "my pet is hungry")[0] == "feed"
