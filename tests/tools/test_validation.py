import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from langchain_toolsearch.tools.validation import Checker

from ..schema_samples import TEXT, with_property

INTEGER = {"type": "integer"}
DIGITS, LETTERS = {"pattern": "^[0-9]+$"}, {"pattern": "^[a-z]+$"}
# RE2 has no lookahead.
NOT_ADMIN = {"pattern": "^(?!admin)"}
SLOW = "^(a+)+$"


def problem(schema, value):
    return Checker(with_property(schema)).problem({"x": value}, may_lack=False)


def keyed(pattern, **more):
    return {"patternProperties": {pattern: INTEGER}, **more}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (DIGITS, "12", "ab"),
        ({"pattern": "b"}, "abc", "xyz"),
        ({"pattern": r"^[\u4e00-\u9fa5]+$"}, "北京", "Beijing"),
        ({"pattern": r"^\\u0041$"}, r"\u0041", "A"),
        ({"pattern": r"^\p{Lu}"}, "Émile", "émile"),
        ({"oneOf": [DIGITS, LETTERS]}, "12", "a1"),
        ({"not": DIGITS}, "ab", "12"),
        ({"if": DIGITS, "then": {"maxLength": 1}}, "ab", "12"),
        ({"contains": DIGITS, "maxContains": 1}, ["1", "a"], ["1", "2"]),
        ({"propertyNames": {"not": DIGITS}}, {"a": 1}, {"1": 1}),
        (keyed("^n_"), {"n_a": 1, "b": "x"}, {"n_a": "x"}),
        (keyed("^n_", additionalProperties=False), {"n_a": 1}, {"b": 1}),
        (keyed("^n_", additionalProperties=TEXT), {"n_a": 1, "b": "x"}, {"b": 1}),
        ({"not": keyed("^n_")}, {"n_a": "x"}, {"n_a": 1}),
        ({"oneOf": [keyed("^a"), keyed("^b")]}, {"a": 1, "b": "x"}, {"a": 1, "b": 1}),
        ({"pattern": SLOW}, "a" * 60, "a" * 60 + "!"),
        (keyed(SLOW, additionalProperties=False), {"a" * 60: 1}, {"a" * 60 + "!": 1}),
    ],
)
def test_patterns_are_checked_wherever_they_stand(schema, valid, invalid):
    assert problem(schema, valid) is None
    assert problem(schema, invalid) is not None


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (NOT_ADMIN, "guest"),
        ({"not": NOT_ADMIN}, "admin"),
        ({"not": {"not": NOT_ADMIN}}, "guest"),
        ({"oneOf": [NOT_ADMIN, {"pattern": "^admin"}]}, "admin"),
        ({"not": {"$ref": "#/properties/x/$defs/a"}, "$defs": {"a": NOT_ADMIN}}, "admin"),
        ({"if": NOT_ADMIN, "then": {"maxLength": 1}}, "admin"),
        ({"contains": NOT_ADMIN, "maxContains": 1}, ["admin", "guest"]),
        (keyed("^(?!admin)", additionalProperties=False), {"guest": 1}),
        (keyed("^(?!admin)"), {"admin": "x"}),
        ({"not": keyed("^(?!admin)")}, {"guest": "x"}),
        (keyed(SLOW, unevaluatedProperties=TEXT), {"a" * 60 + "!": "x"}),
        ({"pattern": "(?<n>["}, "anything"),
        # Python and Rust count these as word characters and digits. JavaScript and RE2 do not.
        ({"pattern": r"^\w+$"}, "北京"),
        ({"not": {"pattern": r"^\D+$"}}, "٣"),
        ({"pattern": "^.$"}, "\ud83d"),
    ],
)
def test_a_pattern_that_cannot_be_judged_is_left_to_the_tool(schema, value):
    assert problem(schema, value) is None


def test_a_pattern_that_cannot_be_judged_does_not_excuse_other_mistakes():
    schema = {"properties": {"a": {"not": NOT_ADMIN}, "b": {"not": {"const": 0}}}}
    assert problem(schema, {"a": "admin", "b": 0}).startswith("x.b: ")
    assert "too long" in problem(NOT_ADMIN | {"maxLength": 1}, "guest")


def with_patterns(patterns):
    def nested(children):
        several = st.lists(children, min_size=1, max_size=2)
        keywords = dict.fromkeys(["not", "if", "then", "else", "propertyNames"], children)
        keywords |= dict.fromkeys(["oneOf", "anyOf", "allOf"], several)
        keywords["patternProperties"] = st.dictionaries(patterns, children, max_size=2)
        keywords["additionalProperties"] = st.just(False) | children
        chosen = st.lists(st.sampled_from(list(keywords)), min_size=1, max_size=3, unique=True)
        return chosen.flatmap(lambda keys: st.fixed_dictionaries({k: keywords[k] for k in keys}))

    return st.recursive(st.fixed_dictionaries({"pattern": patterns}), nested, max_leaves=5)


PLAIN = ["^a", "b$", r"\d", "^[ab]*$"]
WORDS = st.text("ab1", max_size=2)
VALUES = st.lists(WORDS | st.dictionaries(WORDS, WORDS, max_size=2), min_size=6, max_size=6)


@settings(max_examples=150)
@given(with_patterns(st.sampled_from(PLAIN)), VALUES)
def test_the_verdict_is_that_of_the_reference_validator(schema, values):
    for value in values:
        assert (problem(schema, value) is None) == Draft202012Validator(schema).is_valid(value)


@settings(max_examples=150)
@given(with_patterns(st.sampled_from([*PLAIN, "^(?!a)", r"(.)\1"])), VALUES)
def test_no_valid_call_is_refused_whatever_its_patterns(schema, values):
    for value in filter(Draft202012Validator(schema).is_valid, values):
        assert problem(schema, value) is None


@pytest.mark.parametrize("number", [json.loads("1e999"), -math.inf, math.nan])
@pytest.mark.parametrize("schema", [{"type": "number"}, {}, {"type": ["number", "null"]}])
def test_a_number_that_json_cannot_hold_is_refused(schema, number):
    assert re.match("x: .* not a finite number", problem(schema, number))
    assert problem({}, [{"a": 1.5}, {"a": number}]).startswith("x.1.a: ")
