"""Checks on what a model sends through `call_tool`, where no provider checks it first."""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from langchain_core.tools import BaseTool

# A server writes `pattern`, and Python's engine can take hours over one.
_Validator = validators.extend(Draft202012Validator, {"pattern": lambda *_: ()})  # type: ignore[no-untyped-call]


def as_object(value: object) -> dict[str, Any] | None:
    """A JSON object, which some models send as a string. None if it is anything else."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return dict(value) if isinstance(value, Mapping) else None


def schema_problem(tool: BaseTool, arguments: dict[str, Any]) -> str | None:
    """What is wrong with the arguments of a JSON Schema tool. Pydantic tools check their own."""
    if not isinstance(tool.args_schema, dict):
        return None
    error = best_match(_Validator(tool.args_schema).iter_errors(arguments))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}: {error.message}" if place else error.message
