import pytest

from langchain_toolsearch import ToolIndex

from ...samples import Watched, everyday, found, make


def test_a_rare_word_finds_a_tool_whose_vector_lacks_it():
    manual = make("admin", "Manage the cluster. " * 30 + "Also does a zorblax rollover.")
    assert found(ToolIndex([manual, *everyday()]), "zorblax rollover")[0] == "admin"


def test_scores_hold_for_a_model_whose_cosines_all_lie_near_one():
    plain = ToolIndex(everyday())
    crowded = ToolIndex(everyday(), embeddings=Watched(lambda vector: [*vector, 3.0]))
    for query in ("order a pizza for a dinner dish", "photosynthesis in ferns"):
        expected, hits = plain.search(query), crowded.search(query)
        assert [hit.tool.name for hit in hits] == [hit.tool.name for hit in expected]
        assert [hit.score for hit in hits] == pytest.approx([h.score for h in expected], abs=1e-3)
