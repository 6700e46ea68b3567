import sys

import pytest

from langchain_toolsearch import ProgramLimits

from ..agents import by_keyword


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_calls": 0},
        {"max_calls": 1.5},
        {"max_parallel": True},
        {"max_seconds": None},
        {"max_seconds": float("inf")},
        {"max_seconds": float("nan")},
        {"max_memory": 256},
    ],
)
def test_a_wrong_limit_is_refused_by_name(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ProgramLimits(**wrong)


def test_the_option_takes_only_a_switch_or_limits():
    with pytest.raises(TypeError, match="ProgramLimits"):
        by_keyword([], code={"max_calls": 5})


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(ImportError, match=r"langchain-toolsearch\[code\]"):
        by_keyword([], code=True)
