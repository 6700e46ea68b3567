import pytest

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.strategies import hint_vectors

from ...samples import Watched, everyday, found, make

REQUEST, SIMILAR = "my zorblax is sulking", "the zorblax keeps sulking today"
HINTS = {
    "open_ticket": [REQUEST, "IT support", "printer jam", "forgot password"],
    "order_taxi": ["cab", "Uber", "get me to the airport", "hail a car"],
}


def crowd():
    return [make(f"pet_{n}", f"Cheer up sulking pet number {n}.") for n in range(60)]


def test_hints_find_a_tool_that_chroma_does_not_offer():
    index = ToolIndex(everyday() + crowd(), strategy="vector", hints={"open_ticket": [REQUEST]})
    assert found(index, SIMILAR)[0] == "open_ticket"


def test_the_tools_least_like_their_hints_are_scanned_and_a_whole_hint_needs_no_scan(monkeypatch):
    monkeypatch.setattr(hint_vectors, "MAX_SCANNED", 1)
    hints = {"order_taxi": ["order a ride", "a sulking pet"], "open_ticket": [REQUEST]}
    index = ToolIndex(everyday() + crowd(), strategy="vector", hints=hints)
    assert found(index, SIMILAR)[0] == "open_ticket"
    assert found(index, "A sulking pet?")[0] == "order_taxi"


def test_hinted_scores_hold_for_a_model_whose_cosines_all_lie_near_one():
    plain = ToolIndex(everyday(), hints=HINTS)
    crowded = ToolIndex(everyday(), hints=HINTS, embeddings=Watched(lambda vector: [*vector, 3.0]))
    for query in (SIMILAR, "a car to the station", "photosynthesis in ferns"):
        expected = [hit.score for hit in plain.search(query)]
        assert [hit.score for hit in crowded.search(query)] == pytest.approx(expected, abs=1e-3)


def test_a_changed_tool_keeps_its_hints_and_only_its_text_is_embedded(place):
    index = ToolIndex(everyday(), hints=HINTS, embeddings=(model := Watched()), **place)
    model.documents.clear()
    index.add([make("open_ticket", "File a complaint.")])
    assert model.documents == ["open ticket: File a complaint."]
    assert found(index, SIMILAR)[0] == "open_ticket"
