"""Corrects the types of a model's arguments, and replaces the keys that providers reject."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .dialects import typed, with_children
from .forms import is_of_type, type_of
from .schemas import Schema
from .valid_names import with_digest

# Anthropic rejects the whole request if one property has any other name.
_VALID_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NO_READING = object()
_JSON = re.compile(r"(?<![\w.])json\b(?! file)", re.IGNORECASE)
# Pydantic reads a number for these as seconds, which its digits as text may not mean.
_TIME_FORMATS = ("date-time", "date", "time", "duration")


def as_object(value: object) -> dict[str, Any] | None:
    """Return a JSON object, which some models send as a string, or None for anything else."""
    value = _parsed(value) if isinstance(value, str) else value
    return dict(value) if isinstance(value, Mapping) else None


def with_valid_keys(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """Give each key such as `$top` or `城市` in a portable schema a valid name as a stand-in.

    Returns the new schema, and the original key for each stand-in.
    """
    own_keys: dict[str, str] = {}

    def stand_in(key: str) -> str:
        if _VALID_KEY.fullmatch(key):
            return key
        own_keys[with_digest(key)] = key
        return with_digest(key)

    def explained(key: str, value: Schema) -> Schema:
        if stand_in(key) == key:
            return value
        text = f"Stands for {json.dumps(key, ensure_ascii=False)}. {value.get('description', '')}"
        return value | {"description": text.strip()}

    def rewrite(schema: Schema) -> Schema:
        result = with_children(schema, rewrite)
        if properties := result.get("properties"):
            result["properties"] = {stand_in(k): explained(k, v) for k, v in properties.items()}
        if "required" in result:
            result["required"] = [stand_in(key) for key in result["required"]]
        return result

    return rewrite(schema), own_keys


def with_own_keys(value: Any, own_keys: Mapping[str, str]) -> Any:
    """Undo `with_valid_keys`. A stand-in has a digest, so it means the same at any depth."""
    if own_keys and isinstance(value, list):
        return [with_own_keys(each, own_keys) for each in value]
    if own_keys and isinstance(value, dict):
        return {own_keys.get(k, k): with_own_keys(each, own_keys) for k, each in value.items()}
    return value


def as_meant(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Correct the mistakes that have only one reading under this portable schema.

    Those are `"250"` for a number, `48213` for a string, an array or object as JSON text or the
    reverse, and null for an argument that was not given. All other values are left as they are.
    """
    meant: dict[str, Any] = _as_meant(arguments, [schema])
    return meant


def _as_meant(value: Any, schemas: Sequence[Schema]) -> Any:
    forms = [form for schema in schemas for form in schema.get("anyOf", [schema])]
    types = {form.get("type") for form in forms}
    if isinstance(value, str) and "string" not in types:
        value = _read(value, forms)
    # A float is not converted, since parsing has lost whether the model wrote 3.1 or 3.10.
    if type(value) is int and "string" in types and types.isdisjoint({"integer", "number", None}):
        return value if any(form.get("format") in _TIME_FORMATS for form in forms) else str(value)
    if isinstance(value, float) and type_of(value) == "integer" and types <= {"integer", "null"}:
        return int(value) if forms and abs(value) <= 2**53 else value
    # Ollama's client parses every argument that holds JSON, so no model could send such a string.
    is_json_text = types - {"null"} == {"string"} and any(map(_mentions_json, [*schemas, *forms]))
    if isinstance(value, dict | list) and is_json_text:
        return json.dumps(value, ensure_ascii=False)
    forms = [form for form in forms if is_of_type(value, form.get("type"))]
    if isinstance(value, list):
        return [_as_meant(each, [form.get("items", {}) for form in forms]) for each in value]
    if not isinstance(value, dict):
        return value
    meant = {}
    for key, each in value.items():
        listed = [form["properties"][key] for form in forms if key in form.get("properties", ())]
        is_optional = not all(key in form.get("required", ()) for form in forms)
        if each is None and listed and is_optional and not any(map(_names_null, listed)):
            continue
        rest = [form.get("additionalProperties") or {} for form in forms]
        meant[key] = _as_meant(each, listed or rest)
    return meant


def _read(text: str, forms: Sequence[Schema]) -> Any:
    value = _parsed(text)
    if value is _NO_READING or (isinstance(value, float) and not math.isfinite(value)):
        return text
    # A schema with no type accepts the text as it is, so only an object or an array is parsed.
    if any("type" not in form for form in forms) and not isinstance(value, dict | list):
        return text
    types = [name for form in forms if (name := typed(form).get("type"))]
    if isinstance(value, float) and "number" not in types and abs(value) > 2**53:
        return text
    return value if any(is_of_type(value, name) for name in types) else text


def _mentions_json(schema: Schema) -> bool:
    """Return True if a string is said to hold JSON. The name of a `.json` file does not count."""
    return any(_JSON.search(str(schema.get(key, ""))) for key in ("description", "format"))


def _names_null(schema: Schema) -> bool:
    """Return True if the schema accepts null, so that null does not mean "not given"."""
    types = {form.get("type") for form in typed(schema).get("anyOf", [typed(schema)])}
    return not types.isdisjoint({"null", None})


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NO_READING
