"""JSON Schemas rewritten into the subset that every provider and its client accepts."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_CHARACTERS = 500_000

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array", "enum": "string"}
_BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)
# What each subschema counts for, besides its text: about the length of {"type":"string"}.
_NODE_CHARACTERS = 16


class SchemaLimitError(ValueError):
    """A schema is too deep or too large to send to a model."""


def portable(schema: Mapping[str, Any]) -> Schema:
    """An object schema with no references, which says as much of `schema` as it can.

    A rule that some provider rejects is dropped or put into words. The tool itself still has
    the last word on its arguments.
    """
    root = _Rewriter(schema).rewrite(schema, 0, frozenset({"#"}))
    _fold_alternatives(root)
    kept: Schema = {key: root[key] for key in ("required", "additionalProperties") if key in root}
    return {"type": "object", "properties": root.get("properties", {}), **kept}


class _Rewriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        # Spent as references are inlined, since a few nested ones can expand without bound.
        self._budget = MAX_CHARACTERS

    def rewrite(self, node: object, depth: int, open_refs: frozenset[str]) -> Schema:
        if depth > MAX_DEPTH:
            raise SchemaLimitError(f"its schema is nested more than {MAX_DEPTH} levels deep")
        self._spend(_NODE_CHARACTERS)
        if not isinstance(node, Mapping):
            return {}
        result = _plain_keywords(node)
        self._spend(len(str(result)))
        self._rewrite_children(node, result, depth + 1, open_refs)
        for part in _listed(node.get("allOf")):
            _merge(result, self.rewrite(part, depth + 1, open_refs))
        if isinstance(ref := node.get("$ref"), str):
            _merge(result, self._follow(ref, depth + 1, open_refs))
        return _typed(result, node)

    def _rewrite_children(
        self, node: Mapping[str, Any], result: Schema, depth: int, open_refs: frozenset[str]
    ) -> None:
        def child(value: object) -> Schema:
            return self.rewrite(value, depth, open_refs)

        if isinstance(properties := node.get("properties"), Mapping) and properties:
            self._spend(sum(map(len, properties)))
            result["properties"] = {key: child(value) for key, value in properties.items()}
            if node.get("additionalProperties") is False and "patternProperties" not in node:
                result["additionalProperties"] = False
        if isinstance(extra := node.get("additionalProperties"), Mapping) and extra:
            result["additionalProperties"] = child(extra)
        items = node.get("items")
        if positions := _listed(node.get("prefixItems")) or _listed(items):
            rest = [items] if isinstance(items, Mapping) else []
            result["items"] = _any_of([child(value) for value in positions + rest])
        elif items is not None:
            result["items"] = child(items)
        if options := _listed(node.get("anyOf")) or _listed(node.get("oneOf")):
            _merge(result, _any_of([child(value) for value in options]))

    def _follow(self, ref: str, depth: int, open_refs: frozenset[str]) -> Schema:
        target: Any = self._root if ref == "#" or ref.startswith("#/") else None
        for step in unquote(ref).split("/")[1:]:
            if isinstance(target, list):
                target = {str(position): item for position, item in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, Mapping) else None
        if ref in open_refs:
            is_object = isinstance(target, Mapping) and target.get("type") == "object"
            return {"type": "object"} if is_object else {}
        return self.rewrite(target, depth, open_refs | {ref})

    def _spend(self, characters: int) -> None:
        self._budget -= characters
        if self._budget < 0:
            raise SchemaLimitError(
                f"its schema, with references inlined, is over {MAX_CHARACTERS:,} characters"
            )


def _plain_keywords(node: Mapping[str, Any]) -> Schema:
    """The keywords that hold no subschema, where their values are well formed."""
    result: Schema = {
        key: node[key] for key in ("description", "format") if isinstance(node.get(key), str)
    }
    result |= {key: node[key] for key in _BOUNDS if type(node.get(key)) in (int, float)}
    if isinstance(pattern := node.get("pattern"), str) and _compiles(pattern):
        result["pattern"] = pattern
    # Clients take a "$ref" for a reference wherever it stands.
    if "default" in node and "$ref" not in str(node["default"]):
        result["default"] = node["default"]
    if required := [key for key in _listed(node.get("required")) if isinstance(key, str)]:
        result["required"] = list(dict.fromkeys(required))
    values = [node["const"]] if "const" in node else _listed(node.get("enum"))
    if values and all(isinstance(value, str) and value for value in values):
        result["enum"] = list(dict.fromkeys(values))
    elif values:
        # Gemini takes only strings, and no empty one, in an enum.
        listed = json.dumps(values, ensure_ascii=False, default=str)[1:-1]
        result["description"] = f"{result.get('description', '')} One of: {listed}.".strip()
    return result


def _typed(result: Schema, node: Mapping[str, Any]) -> Schema:
    """Give `result` a single type, or alternatives that each have one."""
    named = node.get("type")
    types = [name for name in _TYPES if name == named or name in _listed(named)]
    if len(types) > 1 and "anyOf" not in result:
        outer: Schema = {k: result.pop(k) for k in ("description", "default") if k in result}
        options = [_typed({} if name == "null" else dict(result), {"type": name}) for name in types]
        return {**outer, "anyOf": options}
    if len(types) == 1:
        result["type"] = types[0]
    for keyword, implied in _IMPLIED_TYPES.items():
        if keyword in result and (implied == "object" or "anyOf" not in result):
            result.setdefault("type", implied)
    if result.get("type") == "object":
        _fold_alternatives(result)
    elif "type" in result:
        for keyword in ("properties", "required", "additionalProperties"):
            result.pop(keyword, None)
        if "anyOf" in result:
            # Clients read one of the two, so keep the one that says more.
            same_type = all(option.get("type") == result["type"] for option in result["anyOf"])
            del result["type" if same_type and not result.keys() & _IMPLIED_TYPES else "anyOf"]
    if result.get("type") == "array":
        items = result.setdefault("items", {})
        # Gemini's client reduces a union of items to one of its types, and forgets the rest.
        if any(option.get("type") == "array" for option in items.get("anyOf", ())):
            result["items"] = items | {"items": {}}
    else:
        result.pop("items", None)
    if result.get("type") != "string":
        result.pop("enum", None)
    return result


def _fold_alternatives(schema: Schema) -> None:
    """Turn an object's `anyOf` into one set of properties, and define all that are required."""
    options = schema.pop("anyOf", [])
    variants: dict[str, list[Schema]] = {}
    for option in options:
        _fold_alternatives(option)
        for key, value in option.get("properties", {}).items():
            variants.setdefault(key, []).append(value)
    if options:
        shared = set.intersection(*(set(option.get("required", ())) for option in options))
        properties = {key: _any_of([*filter(None, each)] or [{}]) for key, each in variants.items()}
        _merge(schema, {"properties": properties, "required": sorted(shared)})
    for key in schema.get("required", ()):
        schema.setdefault("properties", {}).setdefault(key, {})
    for keyword in ("properties", "required"):
        if not schema.get(keyword):
            schema.pop(keyword, None)


def _any_of(options: list[Schema]) -> Schema:
    flat: list[Schema] = [each for option in options for each in option.get("anyOf", [option])]
    unique = list({str(option): option for option in flat}.values())
    if len(unique) == 1:
        return unique[0]
    if all(option.keys() == {"type", "enum"} for option in unique):
        values = [value for option in unique for value in option["enum"]]
        return {"type": "string", "enum": list(dict.fromkeys(values))}
    return {"anyOf": unique}


def _merge(schema: Schema, other: Schema) -> None:
    """Add `other` to `schema`, whose own keywords win."""
    for key, value in other.items():
        if key == "properties" and key in schema:
            own = schema[key]
            schema[key] = own | {name: each for name, each in value.items() if not own.get(name)}
        elif key == "required" and key in schema:
            schema[key] = list(dict.fromkeys(schema[key] + value))
        else:
            schema.setdefault(key, value)


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        return False
    return True
