import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import IndexUnavailableError, StoredDataError, ToolIndex, ToolSearch
from langchain_toolsearch.index.strategies.examples import lifted
from langchain_toolsearch.index.vectors import lessons

from ..samples import ROOT, Watched, everyday, found, make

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
    assert index.forget("open_ticket") == 1 and found(index, "frobnicate")[0] == "run_sql"
    assert found(index, SIMILAR) == found(ToolIndex(everyday(), **place), SIMILAR) == before
    assert (index.forget(), index.forget()) == (1, 0)


def test_lessons_are_bounded_and_the_oldest_goes(place):
    index = ToolIndex(everyday(), **place)
    index.learn(REQUEST, "open_ticket")
    index.learn_all((f"request {n * 7919}", "open_ticket") for n in range(30))
    assert found(index, REQUEST)[0] != "open_ticket" and index.forget() == lessons.PER_TOOL


def test_no_text_is_stored_and_another_model_is_refused(tmp_path):
    ToolIndex(everyday(), path=tmp_path).learn(REQUEST, "open_ticket")
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"tools-lessons" in stored and b"zorblax" not in stored and b"open_ticket" not in stored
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


def test_the_very_request_overrules_a_confident_match_and_a_similar_one_does_not():
    index = ToolIndex(everyday())
    index.learn("turn the lights on", "lights_off")
    assert found(index, "turn the lights on")[0] == "lights_off"
    index.learn("reserve a hotel room in Rome", "book_hotel")
    assert found(index, "reserve a seat on a flight to Rome")[0] == "book_flight"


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_uses_lessons_and_its_exit_loses_none(tmp_path):
    code = f"""if True:
        import os
        from langchain_toolsearch import ToolIndex, origin
        from langchain_toolsearch.index.tool_index import core_of
        from tests.samples import everyday, found
        index = ToolIndex(everyday(), path={str(tmp_path)!r})
        index.learn({REQUEST!r}, "open_ticket")
        if os.fork():
            raise SystemExit(os.wait()[1] != 0)
        assert found(index, {SIMILAR!r})[0] == "open_ticket"
        core_of(index).teacher.soon([("frobnicate", origin(index.get("run_sql")))])
    """
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=60)
    assert ToolIndex(everyday(), path=tmp_path).forget("run_sql") == 1


def test_hints_are_kept_go_with_their_tool_and_work_under_any_name(tmp_path, caplog):
    def served(model):
        hints = {"b/wipe": [REQUEST], "dust": ["frobnicate"], "wiep": ["x"]}
        index = ToolIndex(everyday(), hints=hints, path=tmp_path, embeddings=model)
        index.set_server("a", [make("wipe")])
        index.set_server("b", [make("wipe"), make("dust")])
        index.add([make("renamed", server="c", original="dust")])
        return index

    served(Watched()).prune()
    index = served(model := Watched())
    assert "zorblax" not in str(model.documents) and found(index, SIMILAR)[0] == "alt_1_wipe"
    assert set(found(index, "frobnicate", 2)) == {"dust", "renamed"}
    assert caplog.text.count("['wiep']") == 1
    index.remove("alt_1_wipe")
    assert "alt_1_wipe" not in found(index, REQUEST)


@given(st.lists(st.tuples(st.floats(0, 1.5), st.floats(-1, 1)), min_size=1, max_size=8))
def test_an_example_lowers_no_score_and_a_distant_one_changes_none(pairs):
    scores, nearness = np.array(pairs, "f4").T
    after = lifted(scores, np.repeat(nearness[:, None], 3, axis=1))
    assert (after >= scores).all() and (after == scores)[nearness < 0.25].all()
