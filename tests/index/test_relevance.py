import pytest

from langchain_toolsearch import Strategy, ToolIndex
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.tool_index import core_of

from ..samples import everyday, make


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


OFFICE = {
    "list_meetings": "List all meetings in a week.",
    "list_contacts": "List the people in the address book.",
}


def office(strategy="hybrid", **options):
    tools = [*everyday(), *(make(name, text) for name, text in OFFICE.items())]
    return ToolIndex(tools, strategy=strategy, **options)


def is_doubtful(index, query):
    return relevant(core_of(index), query, 5).doubtful


@pytest.mark.parametrize("strategy", ["keyword", "hybrid"])
@pytest.mark.parametrize("query", ["list kubernetes pods", "list all 3 pods in kubernetes"])
def test_a_match_by_its_verb_alone_is_doubtful(strategy, query):
    result = relevant(core_of(office(strategy)), query, 5)
    assert result.hits[0].tool.name.startswith("list_")
    assert result.doubtful


@pytest.mark.parametrize(
    "query", ["list meetings with Anna Kowalski", "list all", "list web sites"]
)
def test_keyword_search_trusts_a_match_on_the_topic_or_a_query_with_none(query):
    index = office("keyword")
    index.add([make("list_websites", "List the websites.")])
    assert not is_doubtful(index, query)


@pytest.mark.parametrize("size", [5, 25])
@pytest.mark.parametrize(
    "query", ["schedule the dentist for Friday", "get me a plane ticket to Lima"]
)
def test_a_request_in_other_words_than_its_tool_is_not_doubtful(size, query):
    assert not is_doubtful(ToolIndex(everyday()[:size]), query)


@pytest.mark.parametrize("query", ["tell me a joke", "who are you", "Bonjour !"])
def test_chat_that_is_faintly_like_some_tool_is_doubtful(query):
    assert is_doubtful(ToolIndex(everyday()), query)


def test_a_tool_that_has_every_word_is_not_doubted_for_its_vector():
    manual = make("admin", "Manage the cluster. " * 30 + "Also does a zorblax rollover.")
    assert not is_doubtful(ToolIndex([manual, *everyday()]), "zorblax rollover")


def test_a_lesson_or_a_hint_ends_the_doubt():
    taught, query = office(), "list kubernetes pods"
    taught.learn("list the kubernetes pods now", "run_sql")
    assert not is_doubtful(taught, query)
    assert not is_doubtful(
        office(hints={"run_sql": ["which pods run on k8s or kubernetes"]}), query
    )


def test_a_strong_match_is_trusted_in_another_script():
    text = "Control the air conditioner, by a command like 거실 에어컨 실행."
    index = ToolIndex([make("aircon", text), *everyday()])
    assert not is_doubtful(index, "거실 에어컨 실행")


@pytest.mark.parametrize(("doubt", "expected"), [(0.0, False), (1.0, False), (1.1, True)])
def test_a_strategy_of_your_own_is_doubted_by_its_best_score(doubt, expected):
    strategy = Falling()
    strategy.doubt = doubt
    assert is_doubtful(ToolIndex(everyday(), strategy=strategy), "any") is expected
