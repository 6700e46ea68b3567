"""A floor under the ranking, about a point below the figures of docs/benchmarks.md."""

from statistics import fmean

import pytest

from langchain_toolsearch import ToolIndex, evaluate
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions
from langchain_toolsearch.index.relevance import relevant
from langchain_toolsearch.index.tool_index import core_of

from ..samples import data_file, found

SETS = ["bfcl", "livemcp", "metatool", "seal"]


def index_of(name, strategy="hybrid"):
    return ToolIndex(read_definitions(data_file(name, "tools.jsonl")), strategy=strategy)


def cases_of(name):
    return read_cases(data_file(name, "queries.jsonl"))


def share_doubtful(index, name):
    return fmean(relevant(core_of(index), case.query, 5).doubtful for case in cases_of(name))


@pytest.mark.parametrize(
    ("strategy", "hit_at_1", "recall_at_5"), [("keyword", 0.61, 0.762), ("hybrid", 0.674, 0.86)]
)
def test_the_public_sets_rank_no_worse_than_they_did(strategy, hit_at_1, recall_at_5):
    results = [evaluate(index_of(name, strategy), cases_of(name)) for name in SETS]
    assert fmean(each.hit_at_1 for each in results) >= hit_at_1
    assert fmean(each.recall_at_k for each in results) >= recall_at_5


@pytest.mark.parametrize("strategy", ["keyword", "hybrid"])
def test_an_operation_of_a_real_api_is_found_by_its_summary(strategy):
    index = index_of("github", strategy)
    assert found(index, "Create an issue")[0] == "issues_create"
    assert evaluate(index, cases_of("github")).hit_at_1 >= 0.98


def test_most_requests_from_another_field_are_doubtful():
    assert share_doubtful(index_of("azure"), "livemcp") >= 0.8


@pytest.mark.parametrize("name", ["azure", "livemcp", "metatool", "tmdb"])
def test_few_requests_that_have_a_tool_are_doubtful(name):
    assert share_doubtful(index_of(name), name) <= 0.035
