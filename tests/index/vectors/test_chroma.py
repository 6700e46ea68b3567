import shutil
import subprocess
import sys

import chromadb
import pytest

from langchain_toolsearch import IndexUnavailableError, StoredDataError, ToolIndex

from ...samples import ROOT, Watched, everyday, found, make

QUERY = "mail my boss"
WRITER = """
import sys
from langchain_toolsearch import ToolIndex
from tests.samples import make
index = ToolIndex(path=sys.argv[1])
for batch in range(int(sys.argv[3])):
    index.add([make(f"{sys.argv[2]}_{batch}_{n}", "") for n in range(100)])
    print(batch, flush=True)
"""


def writer(path, prefix, batches):
    command = [sys.executable, "-c", WRITER, path, prefix, str(batches)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)


def written(prefix, batches):
    return [make(f"{prefix}_{batch}_{n}", "") for batch in range(batches) for n in range(100)]


def test_s9_six_thousand_tools_in_one_add_and_a_short_collection_name(tmp_path):
    tools = [make(f"t{n}", "") for n in range(6_000)] + everyday()
    index = ToolIndex(tools, collection="t")
    assert len(index) == 6_025 and found(index, QUERY)[0] == "send_email"
    with pytest.raises(ValueError, match="3 to 512"):
        ToolIndex(collection="t", path=tmp_path)


def test_indexes_in_memory_are_apart_from_each_other_and_from_the_applications_client():
    first, second = ToolIndex(everyday()), ToolIndex([make("other")])
    assert chromadb.EphemeralClient(chromadb.Settings(allow_reset=True)).reset()
    assert found(first, QUERY)[0] == "send_email" and found(second, QUERY) == ["other"]


def test_search_still_works_after_the_collection_is_rebuilt_for_its_deletions():
    passing = [make(f"t{n}", "") for n in range(1_100)]
    index = ToolIndex(everyday() + written("stay", 1) + passing, strategy="vector")
    index.remove([tool.name for tool in passing])
    assert found(index, QUERY)[0] == "send_email"


def test_reopening_embeds_nothing_even_after_a_remove(tmp_path):
    first = ToolIndex(everyday(), path=tmp_path)
    expected = found(first, QUERY)
    first.remove(["send_email"])
    model = Watched()
    ToolIndex(everyday(), path=tmp_path, embeddings=Watched())
    second = ToolIndex(everyday(), path=tmp_path, embeddings=model)
    assert model.documents == [] and found(second, QUERY) == expected


def test_a_store_in_format_1_opens(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/index-1.tar.xz", tmp_path)
    model = Watched()
    index = ToolIndex(everyday()[:3], path=tmp_path, embeddings=model)
    assert model.documents == [] and found(index, QUERY)[0] == "send_email"


def test_prune_deletes_only_what_the_index_does_not_hold(tmp_path):
    ToolIndex(everyday(), path=tmp_path)
    assert ToolIndex(everyday()[:20], path=tmp_path).prune() == 5
    model = Watched()
    ToolIndex(everyday(), path=tmp_path, embeddings=model)
    assert len(model.documents) == 5


def test_a_kill_in_the_middle_of_writing_loses_no_finished_write(tmp_path):
    with writer(tmp_path, "k", 1_000) as process:
        # Past 1,000 records, where Chroma starts to write its graph to disk.
        for _ in range(11):
            process.stdout.readline()
        process.kill()
    model = Watched()
    index = ToolIndex(written("k", 11), path=tmp_path, embeddings=model)
    assert model.documents == []
    index.add(written("k", 13) + everyday())
    assert found(index, QUERY)[0] == "send_email"


def test_two_processes_can_write_to_one_path(tmp_path):
    with writer(tmp_path, "a", 6) as first, writer(tmp_path, "b", 6) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    model = Watched()
    ToolIndex(written("a", 6) + written("b", 6), path=tmp_path, embeddings=model)
    assert model.documents == []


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
    assert found(worker, QUERY)[0] == "send_email" and model.documents == []
    assert chroma.client().get_collection("tools").count() == 125


def test_a_chroma_outage_is_a_clear_error_and_passes(chroma):
    index = ToolIndex(everyday(), client=chroma.client())
    chroma.stop()
    for action in (lambda: index.search(QUERY), lambda: index.add([make("new")])):
        with pytest.raises(IndexUnavailableError, match="Chroma failed"):
            action()
    chroma.start()
    index.add([make("newer")])
    assert found(index, QUERY)[0] == "send_email" and "new" not in index
