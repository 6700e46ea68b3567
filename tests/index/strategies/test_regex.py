import pytest

from langchain_toolsearch import QueryError, ToolIndex

from ...samples import found, make


@pytest.fixture
def index():
    tools = [
        make("get_user_data", "Fetch a profile."),
        make("report", "Uses get_user_data."),
        make("long", "a" * 90_000 + "!"),
    ]
    return ToolIndex(tools, strategy="regex")


@pytest.mark.parametrize(
    "pattern", ["get_*_data", "*_data", "get_us?r_data", "get_.*_data", "(?i)USER", "user|nope"]
)
def test_wildcards_and_expressions_match_and_names_rank_first(index, pattern):
    assert found(index, pattern) == ["get_user_data", "report"]


def test_a_pattern_that_would_backtrack_for_ever_finishes(index):
    assert "long" not in found(index, "(a+)+$")


@pytest.mark.parametrize("pattern", ["get_[", "(?=a)", "a" * 501])
def test_a_bad_pattern_says_so(index, pattern):
    with pytest.raises(QueryError, match=r"Correct it|shorter"):
        index.search(pattern)
