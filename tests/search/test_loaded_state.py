import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import StoredDataError
from langchain_toolsearch.search.loaded_state import merge_loaded

from ..agents import by_keyword
from ..samples import ROOT, everyday


@given(
    st.lists(st.dictionaries(st.sampled_from("abcdefg"), st.integers(1, 50), max_size=4)),
    st.integers(1, 5),
    st.none() | st.integers(1, 120),
)
def test_the_reducer_keeps_the_limits_and_the_order(turns, max_loaded, max_tokens):
    state = {}
    for used, sizes in enumerate(turns):
        entries = [{"name": name, "used": used, "tokens": size} for name, size in sizes.items()]
        update = {"format": 1, "tools": entries, "max_loaded": max_loaded, "max_tokens": max_tokens}
        before = [entry["name"] for entry in state.get("tools", ())]
        state = merge_loaded(state, update)
        after = [entry["name"] for entry in state["tools"]]
        stayed = [name for name in before if name in after]
        assert after[: len(stayed)] == stayed and len(set(after)) == len(after) <= max_loaded
        assert sum(entry["tokens"] for entry in state["tools"]) <= (max_tokens or 1_000)
        if len(sizes) <= max_loaded and sum(sizes.values()) <= (max_tokens or 1_000):
            assert sizes.keys() <= set(after)
        assert merge_loaded(state, state) == state


def test_state_in_format_1_opens():
    state = {"loaded_tools": json.loads((ROOT / "tests/stored/state-1.json").read_text())}
    bound = by_keyword(everyday(), always=["read_file"]).tools_for(state)
    assert [tool.name for tool in bound] == ["search_tools", "read_file", "run_sql"]


def test_state_from_a_later_release_is_refused():
    with pytest.raises(StoredDataError, match="upgrade"):
        by_keyword([]).tools_for({"loaded_tools": {"format": 2}})
