"""Works out the type of a tool's result, and describes it to the model."""

import json
from collections.abc import Iterator
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from langchain_core.tools import BaseTool

from ..text import printable
from ..tools.origins import output_schema
from ..tools.schemas import Schema, portable

MAX_LINE = 600
_MAX_LEVELS = 6
_MAX_CHOICES = 8

TYPE_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list",
    "object": "dict",
}
_JSON_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    list: "array",
    dict: "object",
}
# With one of these, an object may have keys that its `properties` do not list.
_OPENERS = ("patternProperties", "unevaluatedProperties", "dependentSchemas", "if")
_ANYTHING = {"description": "Any value."}


def result_type(tool: BaseTool) -> str | None:
    """Return one line that shows the type of the tool's result, or None if it is unknown.

    In `{"id": int, "note"?: str, ...}`, `?` marks a key that may be absent, and `...` stands for
    more keys. A type that is too long loses its innermost levels first.
    """
    schema = result_schema(tool)
    for levels in range(_MAX_LEVELS, 0, -1):
        if len(line := _written(schema, levels)) <= MAX_LINE:
            break
    else:
        line = f"{line[: MAX_LINE - 3]}..."
    return None if line == "Any" else line


def result_schema(tool: BaseTool) -> Schema:
    """Return the portable schema of what a program gets from the tool. It is empty if unknown."""
    # Only an object can be a root, and a result may be of any type.
    root = {"properties": {"result": output_schema(tool) or _returned(tool)}}
    with suppress(ValueError, TypeError, RecursionError):
        schema: Schema = portable(kept_open(root, "#/properties/result"))["properties"]["result"]
        return schema
    return {}


def kept_open(node: Any, root: str = "#") -> Any:
    """Copy a schema so that its portable form still shows which objects invite unlisted keys.

    Most schemas do not forbid such keys, but only by omission. `root` is where references start.
    """
    if isinstance(node, list):
        return [kept_open(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    copy = {
        key: {name: kept_open(each, root) for name, each in value.items()}
        if key == "properties" and isinstance(value, dict)
        else kept_open(value, root)
        for key, value in node.items()
        if key not in _OPENERS
    }
    if isinstance(ref := node.get("$ref"), str) and ref.startswith("#"):
        copy["$ref"] = root + ref[1:]
    rest = node.get("additionalProperties")
    if any(node.get(key) for key in _OPENERS) or rest is True:
        copy["additionalProperties"] = _ANYTHING
    elif isinstance(rest, dict):
        copy["additionalProperties"] = _ANYTHING | copy["additionalProperties"]
    return copy


def forms_of(schema: Schema) -> list[Schema]:
    """Return the alternatives of a portable schema, which is just itself if it has none."""
    forms: list[Schema] = schema.get("anyOf", [schema])
    return forms


def _written(schema: Schema, levels: int) -> str:
    options = dict.fromkeys(text for form in forms_of(schema) for text in _options(form, levels))
    return "Any" if "Any" in options else " | ".join(options)


def _options(form: Schema, levels: int) -> Iterator[str]:
    rest = form.get("additionalProperties")
    if 0 < len(form.get("enum", ())) <= _MAX_CHOICES:
        yield from map(_quoted, form["enum"])
    elif levels and "properties" in form:
        required = set(form.get("required", ()))
        fields = [
            f"{_quoted(key)}{'' if key in required else '?'}: {_written(value, levels - 1)}"
            for key, value in form["properties"].items()
        ]
        yield "{" + ", ".join([*fields, "..."] if rest else fields) + "}"
    elif levels and rest and (values := _written(rest, levels - 1)) != "Any":
        yield f"dict[str, {values}]"
    elif "items" in form and (items := _written(form["items"], levels)) != "Any":
        yield f"list[{items}]"
    else:
        yield TYPE_NAMES.get(form.get("type", ""), "Any")


def _quoted(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return quoted if quoted.isprintable() else printable(json.dumps(text))


def _returned(tool: BaseTool) -> Schema:
    """Return the schema that a local tool's return annotation makes certain, if any."""
    function = getattr(tool, "coroutine", None) or getattr(tool, "func", None)
    if tool.response_format != "content" or function is None:
        return {}
    # Evaluating the author's annotations can raise anything.
    with suppress(Exception):
        schema = _schema_of(get_type_hints(function).get("return", Any), ())
        # Text is parsed if it holds JSON, so it may become a value of any type.
        if all(form.get("type", "string") != "string" for form in forms_of(schema)):
            return schema
    return {}


def _schema_of(hint: Any, outer: tuple[Any, ...]) -> Schema:
    """Raise `TypeError` for a type that LangChain sends as `str(value)`, like a dataclass."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint in outer:
        return {}
    if kind in (Union, UnionType):
        return {"anyOf": [_schema_of(part, outer) for part in parts]}
    if kind is Literal:
        return {"anyOf": [{"type": _JSON_TYPES[type(part)], "const": part} for part in parts]}
    if hasattr(hint, "__required_keys__"):
        fields = get_type_hints(hint).items()
        properties = {key: _schema_of(each, (*outer, hint)) for key, each in fields}
        return {"type": "object", "properties": properties, "required": [*hint.__required_keys__]}
    if kind not in _JSON_TYPES:
        raise TypeError(f"{hint} is not a JSON type.")
    inner = "items" if kind is list else "additionalProperties"
    return {"type": _JSON_TYPES[kind], **({inner: _schema_of(parts[-1], outer)} if parts else {})}
