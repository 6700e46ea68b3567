"""Schemas that some provider, or its client, rejects as they stand."""

from hypothesis import strategies as st

TEXT = {"type": "string"}


def with_property(schema, **more):
    return {"type": "object", "properties": {"x": schema}, **more}


AWKWARD = {
    "empty": {},
    "no_properties": {"type": "object"},
    "null_properties": {"type": "object", "properties": None, "required": None},
    "dangling_ref": with_property({"$ref": "#/$defs/Missing"}),
    "remote_ref": with_property({"$ref": "other.json#/a"}),
    "recursive_ref": with_property({"type": "array", "items": {"$ref": "#"}}),
    "root_ref": {"$ref": "#/$defs/A", "$defs": {"A": with_property(TEXT, required=["x"])}},
    "root_any_of": {"anyOf": [with_property(TEXT), {"properties": {"y": TEXT}, "required": ["y"]}]},
    "root_one_of": with_property(TEXT, oneOf=[{"required": ["x"]}, {"required": ["y"]}]),
    "root_all_of": {"allOf": [with_property(TEXT), {"required": ["x"]}]},
    "no_items": with_property({"type": "array"}),
    "tuple": with_property({"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}),
    "old_tuple": with_property({"type": "array", "items": [TEXT, TEXT]}),
    "type_list": with_property({"type": ["string", "array", "null"]}),
    "number_enum": with_property({"type": "integer", "enum": [1, 2]}),
    "undefined_required": with_property(TEXT, required=["x", "ghost"]),
    "draft_4": with_property({"type": "number", "exclusiveMinimum": True, "required": True}),
    "bad_pattern": with_property({"type": "string", "pattern": "(?<n>["}),
    "lookahead": with_property({"type": "string", "pattern": "^(?!undefined$)"}),
    "past_64_bits": with_property({"type": "integer", "maximum": 9223372036854776000}),
    "boolean_schema": with_property(True),
    "odd_keys": {"type": "object", "properties": {"$top": TEXT, "a[b]": TEXT, "$ref": TEXT}},
}

_TYPES = st.sampled_from(["string", "integer", "boolean", "array", "object", "null"])
_KEYS = st.sampled_from(["a", "b", "title"])
_PLAIN = {
    "type": _TYPES | st.lists(_TYPES, min_size=1, max_size=3, unique=True),
    "enum": st.lists(st.sampled_from(["x", "y", "", 1, None]), min_size=1, max_size=2),
    "minimum": st.integers(0, 1),
    "required": st.lists(_KEYS, max_size=2, unique=True),
}


def _nested(children):
    several = st.lists(children, min_size=1, max_size=2)
    keywords = {
        "properties": st.dictionaries(_KEYS, children, max_size=2),
        "additionalProperties": st.just(False) | children,
        "items": children,
        "prefixItems": several,
        "anyOf": several,
        "oneOf": several,
        "allOf": several,
    }
    return st.fixed_dictionaries({}, optional=_PLAIN | keywords)


SCHEMAS = st.recursive(st.fixed_dictionaries({}, optional=_PLAIN), _nested, max_leaves=6)
