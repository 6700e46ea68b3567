import json
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, NotRequired, TypedDict

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from langchain_toolsearch.code.result_types import MAX_LINE, result_type
from langchain_toolsearch.tools.origins import origin_metadata

from ..schema_samples import TEXT, with_property


class Row(TypedDict):
    id: int
    state: Literal["open", "closed"]
    children: NotRequired[list["Row"]]


class Model(BaseModel):
    name: str
    parent: "Model | None" = None


@dataclass
class Point:
    x: int


def of_schema(schema):
    metadata = origin_metadata("s", "t", output_schema=schema)
    return result_type(StructuredTool(name="t", args_schema={}, metadata=metadata))


def of_annotation(hint, **options):
    def function():
        """A tool."""

    function.__annotations__["return"] = hint
    return result_type(StructuredTool(name="t", args_schema={}, func=function, **options))


@pytest.mark.parametrize(
    ("schema", "line"),
    [
        (None, None),
        ({"description": "Rows."}, None),
        ({"type": "object"}, "dict"),
        ({"type": "array", "items": TEXT}, "list[str]"),
        (with_property({"type": ["number", "null"]}, required=["x"]), '{"x": float | None}'),
        (with_property({}, additionalProperties=True), '{"x"?: Any, ...}'),
        ({"type": "object", "additionalProperties": TEXT}, "dict[str, str]"),
        (with_property({"enum": ["a", "城"]}), '{"x"?: "a" | "城"}'),
        (with_property({"enum": list("abcdefghi")}), '{"x"?: str}'),
        (Model.model_json_schema(), '{"name": str, "parent"?: dict | None}'),
        ({"properties": {"if": TEXT}}, '{"if"?: str}'),
        ({"properties": {'a"\n\u2028': TEXT}}, r'{"a\"\n\u2028"?: str}'),
    ],
)
def test_an_output_schema_becomes_one_line(schema, line):
    assert of_schema(schema) == line


def test_a_long_type_loses_its_inner_levels_first():
    wide = {"type": "object", "properties": {f"key{n}": TEXT for n in range(200)}}
    assert of_schema(with_property({"type": "array", "items": wide})) == '{"x"?: list[dict]}'
    assert len(of_schema(wide)) == MAX_LINE


def test_a_schema_past_the_limits_has_no_type():
    assert of_schema(json.loads('{"items":' * 100 + "{}" + "}" * 100)) is None


@pytest.mark.parametrize(
    ("hint", "line"),
    [
        (int, "int"),
        (bool | None, "bool | None"),
        (dict[str, Any], "dict"),
        (dict[str, list[float]], "dict[str, list[float]]"),
        (list[Row], 'list[{"id": int, "state": "open" | "closed", "children"?: list}]'),
    ],
)
def test_a_local_tool_has_the_type_of_its_json(hint, line):
    assert of_annotation(hint) == line


@pytest.mark.parametrize(
    "hint", [str, str | dict, Any, Model, list[Model], Point, dict[str, date], set[int], "Missing"]
)
def test_a_local_tool_whose_json_is_not_certain_has_no_type(hint):
    assert of_annotation(hint) is None


def test_a_tool_with_an_artifact_has_no_type():
    assert of_annotation(list, response_format="content_and_artifact") is None
