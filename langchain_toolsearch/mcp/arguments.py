"""Arguments on their way between what providers accept and what a server expects."""

import re
from typing import Any

from ..tools.arguments import as_object
from ..tools.schemas import Schema
from ..tools.valid_names import with_digest

# What Anthropic allows. One other key would fail the whole request.
_VALID_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def with_valid_keys(schema: Schema) -> Schema:
    """A portable schema in which `$top` or `filter[name]` has a stand-in."""
    result = dict(schema)
    if "properties" in schema:
        properties = schema["properties"].items()
        result["properties"] = {_key(key): with_valid_keys(value) for key, value in properties}
    if "required" in schema:
        result["required"] = [_key(key) for key in schema["required"]]
    if "anyOf" in schema:
        result["anyOf"] = [with_valid_keys(option) for option in schema["anyOf"]]
    if "items" in schema:
        result["items"] = with_valid_keys(schema["items"])
    return result


def for_server(value: Any, schema: Schema) -> Any:
    """Undo `with_valid_keys`, and read objects that came as text.

    Gemini's client offers an object with no listed properties to the model as a string.
    """
    forms = [schema, *schema.get("anyOf", ())]
    types = {form.get("type") for form in forms if "anyOf" not in form} - {"null"}
    if isinstance(value, str) and types == {"object"} and (parsed := as_object(value)) is not None:
        value = parsed
    if isinstance(value, list):
        items: Schema = next((form["items"] for form in forms if "items" in form), {})
        return [for_server(each, items) for each in value]
    if not isinstance(value, dict):
        return value
    properties = {key: each for form in forms for key, each in form.get("properties", {}).items()}
    original = {_key(key): key for key in properties}
    renamed = {original.get(key, key): each for key, each in value.items()}
    return {key: for_server(each, properties.get(key, {})) for key, each in renamed.items()}


def _key(key: str) -> str:
    return key if _VALID_KEY.fullmatch(key) else with_digest(key)
