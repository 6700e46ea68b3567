import pytest

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.tool_index import core_of

from ..samples import everyday, found, make


@pytest.fixture(scope="module")
def index():
    return ToolIndex(everyday(), strategy="keyword")


@pytest.mark.parametrize("strategy", ["keyword", "hybrid"])
@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("calender evnt", "create_event"),
        ("Emial", "send_email"),
        ("convertt curency?", "convert_currency"),
        ("track my parcle", "track_parcel"),
    ],
)
def test_a_mistyped_query_finds_its_tool_with_no_doubt(strategy, query, name):
    result = relevant(core_of(ToolIndex(everyday(), strategy=strategy)), query, 5)
    assert result.hits[0].tool.name == name
    assert not result.doubtful


@pytest.mark.parametrize(
    "query",
    [
        "fill",  # one letter from `file`, but too short to tell
        "kalendar",
        "visit Parcle",
        "curency_code",
        "placing",  # `placeing` and `playing` would have known stems, but no tool has these words
        "zebra yak walrus vole urchin tapir calender",
    ],
)
def test_a_word_that_may_well_be_meant_is_left_alone(index, query):
    assert found(index, query) == []


def test_a_word_that_a_tool_has_is_no_typo():
    tools = [make("press", "Calender a sheet of paper."), *everyday()]
    assert found(ToolIndex(tools, strategy="keyword"), "calender") == ["press"]


@pytest.mark.parametrize(
    "hidden", ["Calender a sheet.", "Run the calenders.", "Ask the caleneder."]
)
def test_hidden_tools_have_no_say_in_a_correction(hidden):
    index = ToolIndex([make("secret", hidden), *everyday()], strategy="keyword")
    assert found(index, "calender", allow=lambda tool: tool.name != "secret") == ["create_event"]


def test_explain_shows_the_corrected_words(index):
    [hit] = index.search("calender evnt")
    assert index.explain("calender evnt", hit).startswith("name: event; description: calendar")
