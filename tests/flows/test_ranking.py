"""A floor under the ranking, about a point below the figures of docs/benchmarks.md."""

from statistics import fmean

import pytest

from langchain_toolsearch import ToolIndex, evaluate
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions

from ..samples import data_file

SETS = ["bfcl", "livemcp", "metatool", "seal"]


@pytest.mark.parametrize(
    ("strategy", "hit_at_1", "recall_at_5"), [("keyword", 0.61, 0.762), ("hybrid", 0.67, 0.86)]
)
def test_the_public_sets_rank_no_worse_than_they_did(strategy, hit_at_1, recall_at_5):
    results = [
        evaluate(
            ToolIndex(read_definitions(data_file(name, "tools.jsonl")), strategy=strategy),
            read_cases(data_file(name, "queries.jsonl")),
        )
        for name in SETS
    ]
    assert fmean(each.hit_at_1 for each in results) >= hit_at_1
    assert fmean(each.recall_at_k for each in results) >= recall_at_5
