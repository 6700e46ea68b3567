import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.documents import document_of
from langchain_toolsearch.index.strategies.hints import with_hints

from ...samples import EVERYDAY, everyday, found, make
from ..test_user_catalog import Source

HINTS = {
    "open_ticket": ["IT support", "my laptop will not boot", "printer jam", "forgot my password"],
    "post_message": ["Slack", "send a message to the team", "notify", "tell everyone the news"],
    "lights_off": ["turn the lights on the porch off", "dark", "bedtime", "switch off the lamp"],
    "create_invoice": ["reimburse"],
}


@pytest.fixture(params=["hybrid", "vector", "keyword"])
def strategy(request):
    return request.param


def test_a_keyword_or_an_example_request_finds_its_tool(strategy):
    index = ToolIndex(everyday(), strategy=strategy, hints=HINTS)
    wanted = {hint: name for name, hints in HINTS.items() for hint in hints}
    wanted |= {"the laptop does not boot": "open_ticket", "reimburse my costs": "create_invoice"}
    assert {query: found(index, query)[0] for query in wanted} == wanted


def test_by_keyword_a_word_of_the_hints_alone_counts_like_a_word_of_the_text():
    rivals = [make(f"connect_{n}", "Connect to a database.") for n in range(5)]
    hints = {"open_ticket": [*HINTS["open_ticket"], "VPN"]}
    index = ToolIndex([*everyday(), *rivals], strategy="keyword", hints=hints)
    assert "open_ticket" in found(index, "cannot connect to the VPN")


def test_the_very_hint_overrules_a_confident_match(strategy):
    index = ToolIndex(everyday(), strategy=strategy, hints={"open_ticket": ["Send an email"]})
    assert found(index, "send email!", 2) == ["open_ticket", "send_email"]


def test_tools_without_hints_keep_their_requests(strategy):
    index = ToolIndex(everyday(), strategy=strategy, hints=HINTS)
    wanted = {
        "send a message by email": "send_email",
        "the latest news": "latest_news",
        "switch the lights on": "lights_on",
    }
    assert {query: found(index, query)[0] for query in wanted} == wanted


def test_a_siblings_example_requests_do_not_pass_a_confident_match():
    hints = ["turn the lights off in the hall", "turn the lights off in the kitchen"] * 2
    index = ToolIndex(everyday(), hints={"lights_off": hints})
    assert found(index, "turn the lights on in the hall")[0] == "lights_on"


def test_hints_about_something_else_cost_a_tool_nothing(strategy):
    plain = ToolIndex(everyday(), strategy=strategy)
    hinted = ToolIndex(everyday(), strategy=strategy, hints={"book_hotel": HINTS["open_ticket"]})
    [before], [after] = (index.search("a hotel for tonight", 1) for index in (plain, hinted))
    assert after.tool.name == "book_hotel"
    assert after.score == pytest.approx(before.score, abs=1e-4)


def test_hints_choose_between_tools_with_the_same_text(strategy):
    twins = [make(name, "Search the records.") for name in ("a_1", "a_2")]
    hints = {"a_1": ["salary", "staff", "leave", "hiring"], "a_2": ["lead", "deal", "crm", "sales"]}
    index = ToolIndex(twins, strategy=strategy, hints=hints)
    assert found(index, "search the records for a deal")[0] == "a_2"
    assert found(index, "search the records for a salary")[0] == "a_1"


def test_a_blank_hint_is_no_hint(strategy):
    index = ToolIndex(everyday(), strategy=strategy, hints={"book_hotel": ["", " "]})
    assert found(index, "a hotel for tonight")[0] == "book_hotel"


def test_other_users_hints_change_nothing_for_a_user(strategy):
    alone, shared = (Source(ToolIndex(strategy=strategy, hints=HINTS)) for _ in range(2))
    own = {name: EVERYDAY[name] for name in ("open_ticket", "book_hotel", "send_email")}
    for source in (alone, shared):
        source.list_for("ann", own)
    others = {f"fix_{n}": "Mend a thing." for n in range(40)}
    shared.list_for("bob", others, metadata={"search_hints": ["the laptop does not boot"]})
    for query in ("the laptop does not boot", "send a letter"):
        assert shared.search("ann", query) == alone.search("ann", query)


def test_an_explanation_says_what_hints_and_lessons_add():
    def why(query, name):
        return index.explain(query, next(h for h in index.search(query) if h.tool.name == name))

    index = ToolIndex(everyday(), hints=HINTS)
    assert "; hints add 0." in why("the laptop does not boot", "open_ticket")
    assert "add" not in why("a hotel for tonight", "book_hotel")
    index.learn_all([("a hotel for tonight", name) for name in ("run_sql", "order_taxi")])
    assert "(its nearest lesson: 1.00)" in why("a hotel for tonight", "run_sql")
    assert "(it is first without them)" in why("a hotel for tonight", "book_hotel")


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.booleans()), min_size=1))
def test_low_hinted_scores_only_share_out_the_plain_scores(tools):
    plain, hinted, has_hints = map(np.array, zip(*tools, strict=True))
    documents = [document_of(make("a"), ["x"] * 4 * int(each)) for each in has_hints]
    scores = with_hints(documents, np.array([plain, hinted - 2]), 0.0)
    assert (scores == plain)[~has_hints].all()
    assert scores.max() == pytest.approx(plain.max(), abs=1e-5)
