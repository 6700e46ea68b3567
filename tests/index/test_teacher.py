import itertools
import os
import subprocess
import sys
import threading

import pytest

from langchain_toolsearch import ToolIndex, origin
from langchain_toolsearch.index.tool_index import core_of

from ..samples import ROOT, Stalling, Watched, everyday, found

REQUEST, SIMILAR = "my zorblax is sulking", "the zorblax keeps sulking today"


@pytest.mark.timeout(120)
def test_forget_returns_beside_steady_traffic_and_covers_earlier_lessons(place):
    class Busy(Watched):
        """Another lesson arrives whenever one is being learnt."""

        def embed_query(self, text):
            if threading.current_thread().name == "toolsearch-learn" and not stop.is_set():
                teacher.soon([(f"request {next(numbers)}", origin(index.get("run_sql")))])
            return super().embed_query(text)

    stop, numbers = threading.Event(), itertools.count()
    index = ToolIndex(everyday(), embeddings=Busy(), **place)
    teacher = core_of(index).teacher
    teacher.soon([(REQUEST, origin(index.get("open_ticket")))])
    try:
        assert index.forget("open_ticket") == 1
        assert index.forget() > 0
    finally:
        stop.set()
    assert found(index, REQUEST)[0] != "open_ticket"
    index.forget()


def test_counting_waits_for_the_lessons_that_are_queued():
    index = ToolIndex(everyday(), embeddings=(model := Stalling("zorblax")))
    core_of(index).teacher.soon([(REQUEST, origin(index.get("open_ticket")))])
    assert model.stalled.wait(60)
    threading.Timer(0.1, model.go_on.set).start()
    assert index.lessons() == {"open_ticket": 1}


def test_a_failed_lesson_is_logged_and_the_next_is_learnt(caplog):
    index = ToolIndex(everyday(), embeddings=(model := Watched()))
    teacher, lesson = core_of(index).teacher, (REQUEST, origin(index.get("open_ticket")))
    model.down = True
    teacher.soon([lesson])
    assert index.forget() == 0
    assert "1 lessons were not learnt" in caplog.text
    model.down = False
    teacher.soon([lesson])
    assert index.forget() == 1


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


def test_lessons_past_the_limit_are_dropped_and_the_rest_are_learnt(monkeypatch, caplog):
    monkeypatch.setattr("langchain_toolsearch.index.teacher.MAX_WAITING", 2)
    index = ToolIndex(everyday(), embeddings=(model := Stalling("zorblax")))
    teacher, tool = core_of(index).teacher, origin(index.get("open_ticket"))
    teacher.soon([(REQUEST, tool)])
    assert model.stalled.wait(60)
    for request in ("red apples", "green pears", "blue plums"):
        teacher.soon([(request, tool)])
    model.go_on.set()
    assert index.forget() == 3
    assert caplog.text.count("A lesson was dropped") == 1
