import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from langchain_toolsearch.tools.arguments import as_meant
from langchain_toolsearch.tools.schemas import portable

from ..schema_samples import TEXT, with_property


def meant(schema, value):
    return as_meant({"x": value}, portable(with_property(schema)))["x"]


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        (TEXT, 48213, "48213"),
        (TEXT, -(10**30), "-1" + "0" * 30),
        ({"type": ["string", "null"]}, 48213, "48213"),
        ({"type": ["string", "boolean"]}, 1, "1"),
        ({"enum": ["1", "2"]}, 2, "2"),
        (TEXT | {"format": "int64"}, 7, "7"),
        ({"type": "array", "items": TEXT}, [1, "b"], ["1", "b"]),
        ({"type": "array", "items": TEXT}, "[1]", ["1"]),
        ({"type": "object", "additionalProperties": TEXT}, {"zip": 48213}, {"zip": "48213"}),
    ],
)
def test_an_integer_for_a_string_becomes_its_digits(schema, sent, expected):
    assert meant(schema, sent) == expected


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({}, 48213),
        ({"type": ["string", "number"]}, 48213),
        ({"anyOf": [TEXT, {}]}, 48213),
        (TEXT, True),
        # The model may have written version 3.10 or 3.0, and parsing has lost that.
        (TEXT, 3.1),
        (TEXT, 3.0),
        # Pydantic reads a number as seconds here, and rejects the same digits as text.
        (TEXT | {"format": "duration"}, 60),
    ],
)
def test_a_number_with_no_single_reading_as_text_is_left_alone(schema, sent):
    assert repr(meant(schema, sent)) == repr(sent)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (TEXT | {"description": "The filter, as a JSON string."}, '["é.json"]'),
        ({"anyOf": [TEXT, {"type": "null"}], "description": "JSON text."}, '["é.json"]'),
        (TEXT, ["é.json"]),
        (TEXT | {"description": "The path of a JSON file, such as a.json."}, ["é.json"]),
        ({"type": ["string", "array"], "description": "JSON."}, ["é.json"]),
    ],
)
def test_a_list_becomes_text_only_for_a_string_that_is_said_to_hold_json(schema, expected):
    assert meant(schema, ["é.json"]) == expected


NAMES = st.sampled_from(["string", "integer", "number", "boolean", "null"])
SCALARS = st.integers() | st.booleans() | st.sampled_from([1.5, "1", "true", "null", "a"])


@settings(max_examples=200)
@given(st.lists(NAMES, min_size=1, max_size=3, unique=True), SCALARS)
def test_a_value_is_changed_only_from_invalid_to_valid(types, value):
    is_valid = Draft202012Validator({"type": types}).is_valid
    result = meant({"type": types}, value)
    assert repr(result) == repr(value) or (not is_valid(value) and is_valid(result))
