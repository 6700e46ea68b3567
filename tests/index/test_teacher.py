import itertools
import threading

import pytest

from langchain_toolsearch import ToolIndex, origin
from langchain_toolsearch.index.tool_index import core_of

from ..samples import Watched, everyday, found

REQUEST = "my zorblax is sulking"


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
