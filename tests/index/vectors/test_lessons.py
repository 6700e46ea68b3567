import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolsearch import IndexUnavailableError, StoredDataError, ToolIndex, ToolSearch
from langchain_toolsearch.index.vectors import lessons

from ...samples import Watched, everyday, found, make

REQUEST, SIMILAR = "my zorblax is sulking", "the zorblax keeps sulking today"


def test_a_lesson_helps_similar_requests_lasts_and_is_undone(place):
    index, other = ToolIndex(everyday(), **place), ToolIndex(everyday(), **place)
    allow = {"allow": lambda tool: tool.name != "open_ticket"}
    before, hidden = found(index, SIMILAR), found(index, REQUEST, **allow)
    index.learn(REQUEST, "open_ticket")
    index.learn("frobnicate", "run_sql")
    assert found(index, SIMILAR)[0] == "open_ticket" != before[0]
    assert found(index, REQUEST, **allow) == hidden
    assert (found(other, SIMILAR)[0] == "open_ticket") == ("client" in place)
    index.prune()
    assert (found(ToolIndex(everyday(), **place), SIMILAR)[0] == "open_ticket") == bool(place)
    assert index.forget("open_ticket") == 1
    assert found(index, "frobnicate")[0] == "run_sql"
    assert found(index, SIMILAR) == found(ToolIndex(everyday(), **place), SIMILAR) == before
    assert (index.forget(), index.forget()) == (1, 0)


def test_lessons_are_bounded_and_the_oldest_goes(place):
    index = ToolIndex(everyday(), **place)
    index.learn(REQUEST, "open_ticket")
    index.learn_all((f"request {n * 7919}", "open_ticket") for n in range(30))
    assert found(index, REQUEST)[0] != "open_ticket"
    assert index.forget() == lessons.PER_TOOL


def test_lessons_are_counted_by_tool_while_the_index_holds_it(place):
    index, other = ToolIndex(everyday(), **place), ToolIndex(everyday(), **place)
    assert index.lessons() == {}
    index.learn_all([("frobnicate", "book_hotel"), (REQUEST, "run_sql"), ("a quux", "run_sql")])
    assert list(index.lessons().items()) == [("run_sql", 2), ("book_hotel", 1)]
    assert other.lessons() == (index.lessons() if place else {})
    index.remove("run_sql")
    assert index.lessons() == {"book_hotel": 1}
    index.add(everyday())
    assert index.forget("book_hotel") == 1
    assert index.lessons() == {"run_sql": 2}


def test_a_strategy_that_cannot_learn_has_no_lessons():
    assert ToolIndex(everyday(), strategy="keyword").lessons() == {}


def test_no_text_is_stored_and_another_model_is_refused(tmp_path):
    ToolIndex(everyday(), path=tmp_path).learn(REQUEST, "open_ticket")
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"tools-lessons" in stored
    assert b"zorblax" not in stored
    assert b"open_ticket" not in stored
    with pytest.raises(StoredDataError):
        ToolIndex(everyday(), path=tmp_path, embeddings=Watched(lambda vector: vector[::-1]))


def test_a_lesson_follows_the_origin_and_not_the_name(tmp_path):
    def served(order):
        index = ToolIndex(path=tmp_path)
        for server in order:
            index.set_server(server, [make("wipe")])
        return index

    served("ab").learn(REQUEST, "alt_1_wipe")
    assert found(served("ba"), REQUEST)[0] == "wipe"
    assert found(served("ab"), REQUEST)[0] == "alt_1_wipe"


def test_mistakes_and_outages_are_clear_and_change_nothing():
    model = Watched()
    index = ToolIndex(everyday(), embeddings=model)
    with pytest.raises(ValueError, match="no tool 'nope'"):
        index.learn_all([(REQUEST, "open_ticket"), (REQUEST, "nope")])
    model.down = True
    with pytest.raises(IndexUnavailableError):
        index.learn(REQUEST, "open_ticket")
    assert index.forget() == 0
    for strategy in ("keyword", "regex"):
        index = ToolIndex(everyday(), strategy=strategy)
        with pytest.raises(ValueError, match="hybrid"):
            index.learn(REQUEST, "open_ticket")
        with pytest.raises(ValueError, match="hybrid"):
            ToolSearch(index, learn=True)


@pytest.mark.parametrize("place", ["path", "client"], indirect=True)
def test_forget_calls_the_embedding_model_under_no_lock(place):
    def needs_another_thread(vector):
        """As a model does that runs on the event loop, while the loop uses the index."""
        if threading.current_thread() is threading.main_thread():
            counts.append(pool.submit(index.forget, "run_sql").result(timeout=10))
        return vector

    first = ToolIndex(everyday(), embeddings=Watched(), **place)
    first.learn_all([(REQUEST, "open_ticket"), ("frobnicate", "run_sql")])
    counts = []
    with ThreadPoolExecutor(1) as pool:
        index = ToolIndex(everyday(), embeddings=Watched(needs_another_thread), **place)
        assert index.forget() == 1
    assert counts == [1]
