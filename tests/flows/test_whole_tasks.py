"""A floor under the share of real tasks for which one search loads every tool."""

from benchmarks.tasks import figures
from langchain_toolsearch import ToolIndex, evaluate
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions

from ..samples import data_file


def test_one_search_loads_every_tool_of_half_of_an_apis_tasks():
    index = ToolIndex(read_definitions(data_file("tmdb", "tools.jsonl")))
    result = evaluate(index, read_cases(data_file("tmdb", "queries.jsonl")))
    assert result.all_loaded >= 0.5
    assert result.mean_loaded <= 7


def test_pooled_functions_gain_few_suppliers():
    index = ToolIndex(read_definitions(data_file("bfcl", "tools.jsonl")), strategy="keyword")
    (_, alone), (_, supplied), _ = figures(index, read_cases(data_file("bfcl", "queries.jsonl")))
    assert supplied - alone <= 0.15
