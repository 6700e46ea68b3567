import threading

import chromadb
import pytest
from chromadb.api.models.Collection import Collection

from langchain_toolsearch import ToolIndex

from ...samples import everyday, found, make, written

QUERY = "mail my boss"


def test_six_thousand_tools_in_one_add_and_a_short_collection_name(tmp_path):
    tools = [make(f"t{n}", "") for n in range(6_000)] + everyday()
    index = ToolIndex(tools, collection="t")
    assert len(index) == 6_025
    assert found(index, QUERY)[0] == "send_email"
    with pytest.raises(ValueError, match="3 to 512"):
        ToolIndex(collection="t", path=tmp_path)


def test_indexes_in_memory_are_apart_from_each_other_and_from_the_applications_client():
    first, second = ToolIndex(everyday()), ToolIndex([make("other")])
    assert chromadb.EphemeralClient(chromadb.Settings(allow_reset=True)).reset()
    assert found(first, QUERY)[0] == "send_email"
    assert found(second, QUERY) == ["other"]


def test_search_still_works_after_the_collection_is_rebuilt_for_its_deletions():
    passing = [make(f"t{n}", "") for n in range(1_100)]
    index = ToolIndex(everyday() + written("stay", 1) + passing, strategy="vector")
    index.remove([tool.name for tool in passing])
    assert found(index, QUERY)[0] == "send_email"


def test_searches_and_changes_go_on_while_the_collection_is_rebuilt(monkeypatch):
    passing = written("passing", 11)
    index = ToolIndex(everyday() + written("stay", 1) + passing, strategy="vector")
    rebuilding, go_on, add = threading.Event(), threading.Event(), Collection.upsert

    def slow_add(collection, *arguments):
        if threading.current_thread() is remover and not rebuilding.is_set():
            rebuilding.set()
            assert go_on.wait(60)
        add(collection, *arguments)

    monkeypatch.setattr(Collection, "upsert", slow_add)
    remover = threading.Thread(target=index.remove, args=[[tool.name for tool in passing]])
    remover.start()
    assert rebuilding.wait(60)
    index.add([make("water", "Water the cactus.")])
    assert found(index, QUERY)[0] == "send_email"
    assert remover.is_alive()
    go_on.set()
    remover.join()
    assert found(index, "my plant is dry")[0] == "water"
