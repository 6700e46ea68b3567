"""A floor under what the public sets' hints gain, a little below docs/benchmarks.md."""

import numpy as np
import pytest

from langchain_toolsearch import ToolIndex, evaluate
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions
from langchain_toolsearch.files.hints import read_hints

from ..samples import data_file


def gain(name, strategy):
    tools, hints = read_definitions(data_file(name, "tools.jsonl")), data_file(name, "hints.json")
    cases = read_cases(data_file(name, "queries.jsonl"))
    before, after = (
        evaluate(ToolIndex(tools, strategy=strategy, hints=given), cases)
        for given in ({}, read_hints(hints))
    )
    return after.hit_at_1 - before.hit_at_1, after.recall_at_k - before.recall_at_k


@pytest.mark.parametrize(
    ("strategy", "least"), [("hybrid", (0.045, 0.035)), ("keyword", (0.07, 0.07))]
)
def test_hints_help_every_set(strategy, least):
    gains = np.array([gain(name, strategy) for name in ("azure", "livemcp", "metatool")])
    assert (gains.mean(axis=0) >= least).all()
    assert (gains > 0).all()
