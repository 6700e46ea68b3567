import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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
        (
            "root_any_of",
            {"type": "object", "properties": {key: {"anyOf": [TEXT, {}]} for key in "xy"}},
        ),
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


VALUES = st.recursive(
    st.sampled_from(["x", "y", "", 0, 1, 1.5, True, None]),
    lambda values: (
        st.lists(values, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "title"]), values, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=600)
@given(SCHEMAS, st.lists(VALUES, min_size=10, max_size=10))
def test_the_result_accepts_all_that_the_original_does(schema, values):
    nested = with_property(schema), [{"x": value} for value in values]
    for original, calls in (nested, (schema, [v for v in values if isinstance(v, dict)])):
        before, after = Draft202012Validator(original), Draft202012Validator(portable(original))
        assert all(after.is_valid(call) for call in calls if before.is_valid(call))


LEVEL = {"$defs": {"Level": {"enum": [1, 2], "type": "integer", "title": "Level"}}}
TITLED = [{"const": "r", "title": "Red"}, {"const": "g", "description": "Like grass"}]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (
            {"$ref": "#/$defs/Level", "description": "How urgent."},
            {"type": "integer", "description": "How urgent. One of: 1, 2."},
        ),
        (
            {"oneOf": TITLED},
            {
                "type": "string",
                "enum": ["r", "g"],
                "description": 'One of: "r" (Red), "g" (Like grass).',
            },
        ),
        (
            {"type": "integer", "oneOf": [{"const": 1, "title": "Low"}, {"const": 2}]},
            {"type": "integer", "description": "One of: 1 (Low), 2."},
        ),
        (
            {"allOf": [with_property(TEXT), with_property({"enum": ["a", "b"]})]},
            with_property({"type": "string", "enum": ["a", "b"]}),
        ),
        (
            {
                "type": ["object", "null"],
                "anyOf": [with_property({"const": "a"}), {"type": "null"}],
            },
            {"anyOf": [with_property({"type": "string", "enum": ["a"]}), {"type": "null"}]},
        ),
        ({"type": "integer", "enum": ["a"]}, {"type": "integer", "description": 'Values: "a".'}),
        ({"type": "string", "nullable": True}, {"anyOf": [TEXT, {"type": "null"}]}),
    ],
)
def test_the_model_still_sees_the_choices_and_their_titles(schema, expected):
    assert portable(with_property(schema, **LEVEL)) == with_property(expected)


@pytest.mark.parametrize(
    ("kind", "keyword", "value"),
    [
        *[("string", "pattern", each) for each in ("^(?!a)", "(?=a)", "(?<!a)b", r"(a)\1")],
        ("integer", "maximum", 9223372036854776000),
        ("integer", "maximum", 2**63 - 1),
        ("integer", "minimum", -9223372036854776000),
        ("number", "exclusiveMaximum", 1.7976931348623157e308),
        ("number", "maximum", float("inf")),
        ("string", "maxLength", 2**64),
        ("integer", "default", 2**64),
        ("object", "default", {"limits": [float("nan")]}),
    ],
)
def test_a_keyword_that_a_provider_rejects_is_left_out(kind, keyword, value):
    assert portable(with_property({"type": kind, keyword: value})) == with_property({"type": kind})


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": r"^(?:a)[\u4e00-\u9fa5]{1,2000}$"},
        {"type": "integer", "minimum": -(2**53 - 1), "maximum": 2**53 - 1},
    ],
)
def test_a_keyword_that_only_resembles_such_a_one_is_kept(schema):
    assert portable(with_property(schema)) == with_property(schema)
