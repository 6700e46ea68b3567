import copy
import pickle

import pytest

from langchain_toolsearch import Case, ToolIndex, evaluate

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
    [
        ([], "no cases"),
        ([("red", "z")], "expects 'z'"),
        ([("red", "a", "z")], "forbids 'z'"),
        ([("red", "c", "s/c")], "both expects and forbids 'c'"),
        ([{"query": "red", "relevant": "a", "forbid": "b"}], "Rename it to 'forbidden'"),
        ([{"query": "red"}], "is not a case"),
        (["ab"], "is not a case"),
    ],
)
def test_a_case_that_could_never_pass_is_an_error(index, cases, message):
    with pytest.raises(ValueError, match=message):
        evaluate(index, cases)


@pytest.fixture
def shop():
    def refund_order(order_id: str):
        """Pay the money back."""

    def search_orders(text: str):
        """Search for orders."""

    def wire_money(account: str):
        """Send money."""

    return ToolIndex([refund_order, search_orders, wire_money], strategy="keyword")


def test_a_supplier_counts_as_loaded_but_not_as_ranked(shop):
    wanted = ["refund_order", "search_orders"]
    result = evaluate(shop, [("refund", wanted), ("wire", wanted)])
    assert (result.recall_at_k, result.all_loaded, result.mean_loaded) == (0.25, 0.5, 1.5)
    assert [miss.query for miss in result.misses] == ["wire"]


@pytest.mark.parametrize(
    "case",
    [
        Case("red", "a", forbidden=["b", "s/c"]),
        ("red", "a", "b"),
        ["red", ["a"], ["b"]],
        {"query": "red", "relevant": "a", "forbidden": "b"},
        {"query": "red", "forbidden": ["b"]},
    ],
)
def test_a_forbidden_tool_that_is_loaded_is_a_violation(index, case):
    result = evaluate(index, [case, ("blue", "c", "b")])
    assert [(each.query, each.forbidden) for each in result.violations] == [("red", ["b"])]
    assert not result.misses


def test_a_forbidden_supplier_is_a_violation(shop):
    [violation] = evaluate(shop, [("refund", "refund_order", "search_orders")]).violations
    assert violation.found == ["refund_order", "search_orders"]


def test_a_case_is_still_a_pair():
    query, relevant = Case("red", "a", "b")
    assert Case(query, relevant) == ("red", "a")
    assert dict([Case("red", "a", "b")]) == {"red": "a"}
    assert Case("red", "a") in {("red", "a")}


def test_a_case_keeps_its_forbidden_tools():
    case = Case("red", "a", "b")
    assert case != Case("red", "a")
    assert pickle.loads(pickle.dumps(case)) == copy.deepcopy(case) == case
    assert repr(case._replace(query="x")) == "Case(query='x', relevant='a', forbidden='b')"
