import math
import re
from typing import Annotated

import pytest
from langchain_core.tools import tool
from pydantic import Field

from langchain_toolsearch.tools.binding import Binding
from langchain_toolsearch.tools.tokens import definition

from ..samples import make
from ..schema_samples import with_property

AWKWARD = {"anyOf": [{"type": "string", "pattern": "^(?!a)"}, {"maximum": 9223372036854776000}]}


def test_the_digest_is_the_one_that_stored_threads_hold():
    source = make("t", server="s", schema=with_property(AWKWARD))
    assert Binding("t", source).digest == "e9faf3f20e3aea0a"


def test_a_python_tool_is_not_given_a_number_that_json_cannot_hold():
    @tool
    def pay(amounts: list[float]) -> None:
        """Pay."""

    problem = Binding("pay", pay).problem({"amounts": [1.5, math.inf]}, dispatched=False)
    assert problem.startswith("amounts.1: ")


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (Annotated[int, Field(ge=0, le=2**64)], {"type": "integer", "minimum": 0}),
        (Annotated[float, Field(le=1e308)], {"type": "number"}),
        (Annotated[str, Field(pattern=re.compile("^(?!a)"))], {"type": "string"}),
    ],
)
def test_a_python_tool_is_shown_without_the_keywords_that_a_provider_rejects(kind, sent):
    @tool
    def look(x: kind) -> None:
        """Look."""

    assert definition(Binding("look", look).shown)["parameters"]["properties"] == {"x": sent}


def test_any_other_python_tool_is_shown_as_it_is():
    @tool
    def look(pattern: Annotated[str, Field(pattern="^a")] = "(?!", n: int = 2**40) -> None:
        """Look."""

    assert Binding("look", look).shown is look
