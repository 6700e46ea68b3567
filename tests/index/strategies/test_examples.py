import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.strategies.examples import lifted

from ...samples import Watched, everyday, found, make

REQUEST, SIMILAR = "my zorblax is sulking", "the zorblax keeps sulking today"


def test_the_very_request_overrules_a_confident_match_and_a_similar_one_does_not():
    index = ToolIndex(everyday())
    index.learn("turn the lights on", "lights_off")
    assert found(index, "turn the lights on")[0] == "lights_off"
    index.learn("reserve a hotel room in Rome", "book_hotel")
    assert found(index, "reserve a seat on a flight to Rome")[0] == "book_flight"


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
    assert "zorblax" not in str(model.documents)
    assert found(index, SIMILAR)[0] == "alt_1_wipe"
    assert set(found(index, "frobnicate", 2)) == {"dust", "renamed"}
    assert caplog.text.count("['wiep']") == 1
    index.remove("alt_1_wipe")
    assert "alt_1_wipe" not in found(index, REQUEST)


@given(st.lists(st.tuples(st.floats(0, 1.5), st.floats(-1, 1)), min_size=1, max_size=8))
def test_an_example_lowers_no_score_and_a_distant_one_changes_none(pairs):
    scores, nearness = np.array(pairs, "f4").T
    after = lifted(scores, np.repeat(nearness[:, None], 3, axis=1))
    assert (after >= scores).all()
    assert (after == scores)[nearness < 0.25].all()
