import pytest

from langchain_toolsearch import Strategy, ToolIndex
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.tool_index import core_of

from ..samples import everyday


class Falling(Strategy):
    """Gives the tools falling scores in their order, and returns only as many as it is asked."""

    cut = 0.5

    def rank(self, query, scope, k):
        return list(zip(scope, [1.0, 0.9, 0.4, 0.3, 0.2, 0.1][:k], strict=False))


def scores(hits):
    return [hit.score for hit in hits]


def test_runners_up_are_the_hits_under_the_cut_and_then_those_past_k():
    found = relevant(core_of(ToolIndex(everyday(), strategy=Falling())), "any", 3, spare=2)
    assert scores(found.hits) == [1.0, 0.9]
    assert scores(found.weak) == [0.4]
    assert scores(found.runners_up) == [0.4, 0.3]


@pytest.mark.parametrize("strategy", ["hybrid", "vector", "keyword"])
def test_asking_for_runners_up_leaves_the_hits_as_they_are(strategy):
    core, query = core_of(ToolIndex(everyday(), strategy=strategy)), "book a hotel and a flight"
    plain, with_more = relevant(core, query, 1), relevant(core, query, 1, spare=1)
    assert with_more.hits == plain.hits
    assert not plain.runners_up
    assert len(with_more.runners_up) == 1


def test_a_search_that_finds_nothing_fit_has_no_runners_up():
    strategy = Falling()
    strategy.floor = 2
    assert not relevant(
        core_of(ToolIndex(everyday(), strategy=strategy)), "any", 3, spare=2
    ).runners_up


def test_a_query_that_only_names_tools_has_no_runners_up():
    core = core_of(ToolIndex(everyday(), strategy=Falling()))
    assert not relevant(core, "send_email", 3, spare=2).runners_up
    assert relevant(core, "use send_email for this", 3, spare=2).runners_up
