import pytest

from langchain_toolsearch import ToolIndex, evaluate

from .samples import make


@pytest.fixture
def index():
    tools = [make("a", "red red"), make("b", "red and more words"), make("c", "blue", server="s")]
    return ToolIndex(tools, strategy="keyword")


def test_scores_and_misses(index):
    cases = [("red", "a"), {"query": "red", "relevant": ["b", "s/c"]}, ("green", ["c"])]
    result = evaluate(index, cases, k=2)
    scores = (result.hit_at_1, result.hit_at_k, result.recall_at_k, result.mrr)
    assert scores == pytest.approx((1 / 3, 2 / 3, 1.5 / 3, 1.5 / 3)) and result.latency_ms > 0
    assert [(miss.missing, miss.found) for miss in result.misses] == [
        (["c"], ["a", "b"]),
        (["c"], []),
    ]


@pytest.mark.parametrize(
    ("cases", "message"),
    [([], "no cases"), ([("red", "z")], "'z'")],
)
def test_a_case_that_could_never_pass_is_an_error(index, cases, message):
    with pytest.raises(ValueError, match=message):
        evaluate(index, cases)
