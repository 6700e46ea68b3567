"""Narrows portable schemas for the providers that need more: Gemini, and OpenAI's strict mode."""

from collections.abc import Callable

from langchain_core.tools import BaseTool

from .schemas import Schema, portable
from .tokens import definition

_IMPLIED = {"properties": "object", "additionalProperties": "object", "items": "array"}
_SCALARS = ("string", "number", "boolean", "null")
_STRICT_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)


def for_gemini(tool: BaseTool) -> BaseTool:
    """Return the tool with the types that its JSON Schema only implies."""
    schema = tool.args_schema
    return _with_schema(tool, typed(schema)) if isinstance(schema, dict) else tool


def for_strict_mode(tool: BaseTool) -> BaseTool:
    """Return the tool for OpenAI's strict mode, which requires every property of every object.

    An optional argument takes null, and an object with no listed properties comes as JSON text.
    Both are undone when the arguments are read.
    """
    return _with_schema(tool, _closed(typed(portable(definition(tool)["parameters"]))))


def with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy of a portable schema, with `change` applied to each direct subschema."""
    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {key: change(each) for key, each in schema["properties"].items()}
    if "anyOf" in schema:
        result["anyOf"] = [change(option) for option in schema["anyOf"]]
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = change(schema[keyword])
    return result


def typed(schema: Schema) -> Schema:
    """Add the types that a schema implies. Gemini's client reads a missing type as a string."""
    schema = with_children(schema, typed)
    if "anyOf" not in schema:
        implied = [name for keyword, name in _IMPLIED.items() if keyword in schema]
        return {"type": implied[0], **schema} if implied else schema
    options = [option for option in schema["anyOf"] if "type" in option]
    if all(option["type"] == "null" for option in options):
        return schema
    notes = {key: value for key, value in schema.items() if key != "anyOf"}
    return schema | {"anyOf": options} if len(options) > 1 else options[0] | notes


def _with_schema(tool: BaseTool, schema: Schema) -> BaseTool:
    return tool if schema == tool.args_schema else tool.model_copy(update={"args_schema": schema})


def _strict(schema: Schema) -> Schema:
    notes = [schema.get("description", "")]
    if "default" in schema:
        notes.append(f"The default is {schema['default']!r}.")
    if schema.get("type") == "object" and "properties" not in schema:
        schema = {"type": "string"}
        notes.append("A JSON object, as text.")
    elif schema.get("type") == "object":
        schema = _closed(schema)
    elif "anyOf" in schema:
        options = [_strict(option) for option in schema["anyOf"]]
        schema = {"anyOf": [each for option in options for each in option.get("anyOf", [option])]}
    elif "type" in schema:
        schema = with_children(schema, _strict)
    else:
        schema = {"anyOf": [{"type": name} for name in _SCALARS]}
    dropped = ["default", "description"]
    if schema.get("format") not in _STRICT_FORMATS:
        dropped.append("format")
    schema = {key: value for key, value in schema.items() if key not in dropped}
    return schema | {"description": text} if (text := " ".join(filter(None, notes))) else schema


def _closed(schema: Schema) -> Schema:
    properties = {
        key: _strict(value) if key in schema.get("required", ()) else _or_null(_strict(value))
        for key, value in schema["properties"].items()
    }
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _or_null(schema: Schema) -> Schema:
    plain = {key: value for key, value in schema.items() if key != "description"}
    options = [each for each in plain.get("anyOf", [plain]) if each != {"type": "null"}]
    notes = {key: value for key, value in schema.items() if key == "description"}
    return {**notes, "anyOf": [*options, {"type": "null"}]}
