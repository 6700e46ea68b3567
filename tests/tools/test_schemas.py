import copy

import pytest
from hypothesis import given, settings
from jsonschema import Draft202012Validator

from langchain_toolsearch.tools.schemas import SchemaLimitError, portable

from ..schema_samples import AWKWARD, SCHEMAS, TEXT, with_property


def test_a_plain_schema_is_unchanged():
    choice = {"type": "string", "enum": ["a", "b"], "description": "Which.", "default": "a"}
    schema = with_property(choice, required=["x"], additionalProperties=False)
    assert portable(schema) == schema


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("root_ref", with_property(TEXT, required=["x"])),
        ("root_all_of", with_property(TEXT, required=["x"])),
        ("root_any_of", {"type": "object", "properties": {"x": TEXT, "y": TEXT}}),
        ("dangling_ref", with_property({})),
        ("recursive_ref", with_property({"type": "array", "items": {"type": "object"}})),
        ("number_enum", with_property({"type": "integer", "description": "One of: 1, 2."})),
    ],
)
def test_what_a_schema_says_is_kept_where_it_can_be(name, expected):
    assert portable(AWKWARD[name]) == expected


def test_alternatives_that_disagree_on_a_property_allow_both():
    options = [with_property({"const": value}, required=["x"]) for value in ("add", "drop")]
    expected = with_property({"type": "string", "enum": ["add", "drop"]}, required=["x"])
    assert portable({"oneOf": options}) == expected


@settings(max_examples=300)
@given(SCHEMAS)
def test_the_result_is_valid_and_settled_and_the_input_untouched(schema):
    before = copy.deepcopy(schema)
    result = portable(schema)
    Draft202012Validator.check_schema(result)
    assert schema == before and portable(result) == result


def test_references_that_multiply_and_deep_nesting_are_refused():
    definitions = {
        f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcdefghij"}}
        for n in range(12)
    }
    with pytest.raises(SchemaLimitError, match="500,000 characters"):
        portable({"$ref": "#/$defs/d0", "$defs": definitions})
    deep = TEXT
    for _ in range(5_000):
        deep = with_property(deep)
    with pytest.raises(SchemaLimitError, match="32 levels"):
        portable(deep)
