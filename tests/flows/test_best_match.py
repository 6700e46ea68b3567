"""A lesson may reorder the hits of a search, and never removes the best match."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.index.relevance import find as find_in
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import call

from ..agents import find
from ..samples import EVERYDAY, everyday, found, make

REQUEST = "notify my colleague"
REQUESTS = [
    REQUEST,
    "notify my colleagues",
    "let my colleague know by mail",
    "turn the lights on",
    "reserve a hotel room",
    "Reserve a hotel room. Then play some jazz music.",
    "my zorblax is sulking",
]


def test_what_a_guest_teaches_does_not_take_a_tool_from_staff(drive):
    def allow(tool, runtime):
        return tool.name != "send_email" or role == "staff"

    def loaded(*replies):
        run = drive(search, [find(REQUEST), *replies, "ok"]).run()
        return run.bound[1]

    index = ToolIndex(everyday())
    search = ToolSearch(index, allow=allow, learn=True, prefetch=0)
    role = "staff"
    assert loaded()[0] == "send_email"
    role = "guest"
    assert "send_email" not in loaded(call("post_message"))
    assert index.lessons() == {"post_message": 1}
    role = "staff"
    assert loaded()[:2] == ["post_message", "send_email"]


@pytest.fixture(scope="module", params=["vector", "hybrid"])
def index(request):
    twin = make("hotel", EVERYDAY["book_hotel"])
    index = ToolIndex(everyday(), strategy=request.param, hints={"open_ticket": ["notify IT"]})
    index.set_server("eu", [twin])
    index.set_server("us", [twin])
    return index


@settings(max_examples=60)
@given(
    lessons=st.lists(st.tuples(st.sampled_from(REQUESTS), st.sampled_from(sorted(EVERYDAY)))),
    crowd=st.sets(st.sampled_from(sorted(EVERYDAY))),
    query=st.sampled_from(REQUESTS),
    k=st.integers(2, 6),
    hidden=st.sets(st.sampled_from(sorted(EVERYDAY)), max_size=5),
)
def test_the_best_match_is_loaded_whatever_was_taught(index, lessons, crowd, query, k, hidden):
    def allow(tool):
        return tool.name not in hidden

    def loaded():
        return [hit.tool.name for hit in find_in(core_of(index), query, k, None, allow).hits]

    index.forget()
    first, loaded_first = found(index, query, k, allow=allow)[0], loaded()[:1]
    index.learn_all([*lessons, *((query, name) for name in sorted(crowd))])
    assert first in found(index, query, k, allow=allow)[:2]
    assert set(loaded_first) <= set(loaded())


def test_a_search_for_one_tool_gives_the_one_that_was_taught():
    index = ToolIndex(everyday())
    index.learn(REQUEST, "post_message")
    assert found(index, REQUEST, 1) == ["post_message"]
