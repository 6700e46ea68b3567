"""What a program gets for each kind of value that a local tool returns."""

import datetime

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from langchain_toolsearch.code.values import result_of

from ..agents import Driver, by_keyword
from ..media import image_block, text
from ..programs import program


class Order(BaseModel):
    id: int
    day: datetime.date


def got(value, **options):
    """The `repr`, inside a program, of what a tool returned."""
    give = StructuredTool.from_function(lambda: value, name="give", description="Give.", **options)
    search = by_keyword([], always=[give], code=True)
    return (
        Driver("agent", "sync", search, [program("repr(await give())"), "ok"]).run().results[0].text
    )


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        1.5,
        2**80,
        "",
        "tulips",
        [],
        {},
        ["1", "a"],
        [1, None],
        [{"id": 1}, {"id": 2}],
        [{"type": "file", "name": "a.txt"}],
        [{"type": "text", "name": "title"}],
        [{"type": "text", "text": "Hello.", "author": "Ann"}],
        {"mean": float("nan"), "most": float("inf")},
    ],
    ids=repr,
)
def test_plain_data_arrives_as_it_was_returned(value):
    assert got(value) == repr(value)


@pytest.mark.parametrize(
    "words",
    [
        "1.10",
        "1e5",
        "007",
        "-0",
        " 42\n",
        '"quoted"',
        "NaN",
        "Infinity",
        '{"a": 1, "a": 2}',
        "[1e999]",
    ],
)
def test_text_stays_text_if_parsing_it_would_lose_anything(words):
    assert got(words) == repr(words)


@pytest.mark.parametrize("words", ["9" * 5000, "[" * 100_000], ids=["digits", "brackets"])
def test_text_that_is_too_much_to_parse_stays_text(words):
    assert result_of(ToolMessage(words, tool_call_id="1")).text == f'"{words}"'


def test_json_text_is_parsed_whatever_its_layout():
    assert got('\n{\n  "price": 1.50\n}\n') == "{'price': 1.5}"


def test_a_pydantic_model_arrives_as_the_model_would_read_it():
    order = Order(id=1, day="2026-01-02")
    assert got(order) == repr(str(order))


def test_content_blocks_arrive_as_their_text():
    assert got([text("A dot:"), image_block()]).startswith(r"'A dot:\n[The tool returned image/png")


@pytest.mark.parametrize("artifact", [["private"], {"content": "private"}], ids=repr)
@pytest.mark.parametrize("content", ["2 rows", ""])
def test_an_artifact_stays_out_of_the_program(content, artifact):
    assert got((content, artifact), response_format="content_and_artifact") == repr(content)


def test_a_redacted_string_keeps_its_type():
    artifact = {"structured_content": {"result": "[1, 2]"}}
    message = ToolMessage("[1]", tool_call_id="1", artifact=artifact)
    assert result_of(message, is_intact=False).text == '{"result":"[1]"}'
