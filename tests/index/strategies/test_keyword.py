import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex

from ...samples import everyday, found, make

NESTED = {
    "properties": {
        "options": {"properties": {"zipCode": {"description": "postal area"}}},
        "unit": {"enum": ["kelvin"]},
    }
}


@pytest.mark.parametrize(
    ("tool", "query"),
    [
        (make("t", "查询城市天气"), "天气"),
        (make("getHTTPStatus", ""), "http status"),
        (make("t", "Upload to YouTube."), "youtube"),
        (make("t", "List S3 buckets."), "s3"),
        (make("t", "Réserver un café."), "CAFE"),
        (make("t", "Получить погоду"), "погоду"),
        (make("t", "Archives invoiced orders."), "archiving"),
        (make("t", "", server="jira-cloud"), "jira"),
        (make("t", "", schema=NESTED), "zip code"),
        (make("t", "", schema=NESTED), "postal"),
        (make("t", "", schema=NESTED), "kelvin"),
    ],
)
def test_words_are_found_in_any_script_casing_and_field(tool, query):
    assert found(ToolIndex([tool, *everyday()], strategy="keyword"), query)[0] == tool.name


@pytest.mark.parametrize("state", ["on", "off"])
def test_small_words_that_tell_tools_apart_count(state):
    index = ToolIndex(everyday(), strategy="keyword")
    assert found(index, f"switch the lights {state}")[0] == f"lights_{state}"


def test_a_strict_allow_reaches_far_down_the_ranking():
    tools = [make(f"t{n}", "apple " + "filler " * (n // 10)) for n in range(3_000)]
    index = ToolIndex(tools, strategy="keyword")
    assert found(index, "apple", k=2) == ["t0", "t1"]
    assert found(index, "apple", allow=lambda tool: tool.name == "t2999") == ["t2999"]


WORDS = st.lists(st.sampled_from(["red", "green", "blue", "paint"]), max_size=4).map(" ".join)


@given(st.lists(st.tuples(st.sampled_from("uvwxyz"), st.none() | WORDS)), WORDS)
def test_an_index_that_was_changed_ranks_as_a_fresh_one(changes, query):
    index = ToolIndex(strategy="keyword")
    for name, description in changes:
        if description is None:
            index.remove(name)
        else:
            index.add([make(name, description)])
    fresh = ToolIndex(sorted(index, key=lambda tool: tool.name), strategy="keyword")
    assert index.search(query, k=3) == fresh.search(query, k=3)
