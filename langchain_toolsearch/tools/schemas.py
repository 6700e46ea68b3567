"""Rewrites a JSON Schema into a "portable" one, which every provider and its client accepts."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from .forms import BOUNDS, NOTES, Form, as_one_object, both, either, leaves, options_of, type_of

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_CHARACTERS = 500_000

_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS = {
    "string": ("format", "pattern", "minLength", "maxLength"),
    "number": ("format", *_NUMBER_KEYWORDS),
    "integer": ("format", *_NUMBER_KEYWORDS),
    "boolean": (),
    "array": ("items", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties"),
    "null": (),
}
# Each subschema costs this much besides its text. It is about the length of {"type":"string"}.
_NODE_CHARACTERS = 16
# Lookaround and backreferences, which OpenAI rejects.
_BACKTRACKING = re.compile(r"\(\?(?:<?[=!]|P=)|\\[1-9]")
# Anthropic rejects an integer that overflows 64 bits. A JSON parser may round one up to that.
_MAX_NUMBER = 2**63 - 1024


class SchemaLimitError(ValueError):
    """A schema is too deep or too large to send to a model."""


def portable(schema: Mapping[str, Any]) -> Schema:
    """Return an object schema with no references, which accepts all that `schema` does.

    A rule that some provider rejects is dropped or put into words. Calls are still checked
    against `schema` itself.
    """
    form = _Reader(schema).read(schema, 0, frozenset({"#"}))
    root = _Writer().write(as_one_object(form or {}))
    kept: Schema = {key: root[key] for key in ("required", "additionalProperties") if key in root}
    return {"type": "object", "properties": root.get("properties", {}), **kept}


def has_rejected_keyword(schema: Mapping[str, Any]) -> bool:
    """Return True if some provider would reject a choice, a number or a pattern in the schema."""
    return any(
        # Gemini's client raises on an enum that holds anything but strings.
        (path[-2:-1] == ("enum",) and isinstance(path[-1], int) and not isinstance(value, str))
        or (path[-1] == "pattern" and bool(_BACKTRACKING.search(str(value))))
        or _is_huge(value)
        for path, value in leaves(schema)
    )


class _Budget:
    """Limits a schema's size, which inlined references and multiplied unions can blow up."""

    def __init__(self) -> None:
        self._left = MAX_CHARACTERS

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise SchemaLimitError(
                f"its schema, with references inlined, is over {MAX_CHARACTERS:,} characters"
            )


class _Reader(_Budget):
    def __init__(self, root: Mapping[str, Any]) -> None:
        super().__init__()
        self._root = root

    def read(self, node: object, depth: int, open_refs: frozenset[str]) -> Form | None:
        if depth > MAX_DEPTH:
            raise SchemaLimitError(f"its schema is nested more than {MAX_DEPTH} levels deep")
        self.spend(_NODE_CHARACTERS)
        if not isinstance(node, Mapping):
            return {}
        own = _plain_keywords(node)
        self.spend(len(str(own)))
        form = both(own | self._children(node, depth + 1, open_refs), _types(node))
        choices = self._choices(node)
        if choices and not both(form, choices):
            # No choice has the stated type, as when an array has the `enum` of its items.
            texts = [text for each in options_of(choices) for text in each["enum"]]
            words = f"{own.get('description', '')} Values: {', '.join(texts)}.".strip()
            form, choices = {**(form or {}), "description": words}, {}
        parts = [choices]
        parts += [self.read(part, depth + 1, open_refs) for part in _listed(node.get("allOf"))]
        if isinstance(ref := node.get("$ref"), str):
            parts.append(self._follow(ref, depth + 1, open_refs))
        for keyword in ("anyOf", "oneOf"):
            if options := _listed(node.get(keyword)):
                parts.append(either(self.read(each, depth + 1, open_refs) for each in options))
        for part in parts:
            form = form if part == {} else both(form, part)
        if node.get("nullable") is True and form != {}:
            notes = {key: value for key, value in own.items() if key in NOTES}
            plain = form and {key: value for key, value in form.items() if key not in notes}
            return notes | (either([plain, {"type": "null"}]) or {})
        return form

    def _children(self, node: Mapping[str, Any], depth: int, open_refs: frozenset[str]) -> Form:
        def child(value: object) -> Form:
            return self.read(value, depth, open_refs) or {}

        form: Form = {}
        if isinstance(properties := node.get("properties"), Mapping) and properties:
            self.spend(sum(map(len, properties)))
            form["properties"] = {key: child(value) for key, value in properties.items()}
        extra = None if "patternProperties" in node else node.get("additionalProperties")
        if extra is False and "properties" in form:
            form["additionalProperties"] = False
        elif isinstance(extra, Mapping) and (rest := child(extra)):
            form["additionalProperties"] = rest
        items = node.get("items")
        if positions := _listed(node.get("prefixItems")) or _listed(items):
            after = node.get("additionalItems") if isinstance(items, list) else items
            is_full = after is False or node.get("maxItems") in range(len(positions) + 1)
            form["items"] = either(map(child, positions if is_full else [*positions, after]))
        elif items is not None:
            form["items"] = child(items)
        return {key: value for key, value in form.items() if key != "items" or value}

    def _choices(self, node: Mapping[str, Any]) -> Form | None:
        values = [node["const"]] if "const" in node else _listed(node.get("enum"))
        title = node.get("title") if len(values) == 1 else None
        by_type: dict[str, dict[str, str]] = {}
        for value in values:
            text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
            self.spend(len(text))
            parsed = json.loads(text)
            text = str(int(parsed)) if type_of(parsed) == "integer" else text
            by_type.setdefault(type_of(parsed), {})[text] = title if isinstance(title, str) else ""
        if {"integer", "number"} <= by_type.keys():
            by_type["number"] = by_type.pop("integer") | by_type["number"]
        return either({"type": name, "enum": by_type[name]} for name in by_type) if values else {}

    def _follow(self, ref: str, depth: int, open_refs: frozenset[str]) -> Form | None:
        target: Any = self._root if ref == "#" or ref.startswith("#/") else None
        for step in unquote(ref).split("/")[1:]:
            if isinstance(target, list):
                target = {str(position): item for position, item in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, Mapping) else None
        if ref in open_refs:
            is_object = isinstance(target, Mapping) and target.get("type") == "object"
            return {"type": "object"} if is_object and not target.get("nullable") else {}
        return self.read(target, depth, open_refs | {ref})


class _Writer(_Budget):
    def write(self, form: Form) -> Schema:
        self.spend(_NODE_CHARACTERS + len(form.get("description", "")))
        kept = ("type", "anyOf", *NOTES, *_KEYWORDS[form["type"]]) if "type" in form else form
        schema = {key: form[key] for key in sorted(form, key=lambda k: k != "type") if key in kept}
        if "anyOf" in form:
            written = {str(each): each for each in map(self.write, form["anyOf"])}
            options = list(written.values())
            del schema["anyOf"]
            return schema | ({"anyOf": options} if len(options) > 1 else options[0])
        if "enum" in form and form["type"] != "null":
            _write_choices(schema, form["enum"])
        properties = schema.get("properties", {})
        # Gemini rejects a required property that is not defined.
        properties = properties | {k: {} for k in schema.get("required", ()) if k not in properties}
        self.spend(sum(map(len, properties)))
        schema["properties"] = {key: self.write(value) for key, value in properties.items()}
        if isinstance(rest := schema.get("additionalProperties"), dict):
            schema["additionalProperties"] = self.write(rest)
        if "items" in schema or schema.get("type") == "array":
            items = schema["items"] = self.write(schema.get("items", {}))
            # Gemini's client reduces a union of items to one of its types, and forgets the rest.
            if any(option.get("type") == "array" for option in items.get("anyOf", ())):
                items["items"] = {}
        empty = [key for key in ("properties", "required") if not schema.get(key)]
        if "properties" in empty and rest is False:
            empty.append("additionalProperties")
        return {key: value for key, value in schema.items() if key not in empty}


def _write_choices(schema: Schema, choices: dict[str, str]) -> None:
    values = [json.loads(text) for text in choices]
    # Gemini takes only strings, and no empty one, in an enum.
    if is_listed := all(isinstance(value, str) and value for value in values):
        schema["enum"] = values
    if not is_listed or (len(choices) > 1 and any(choices.values())):
        words = ", ".join(f"{text} ({title})" if title else text for text, title in choices.items())
        schema["description"] = f"{schema.get('description', '')} One of: {words}.".strip()


def _types(node: Mapping[str, Any]) -> Form:
    named = node.get("type")
    if isinstance(named, str):
        return {"type": named} if named in _KEYWORDS else {}
    names = [name for name in _KEYWORDS if name in _listed(named)]
    return either({"type": name} for name in names) or {}


def _plain_keywords(node: Mapping[str, Any]) -> Form:
    """Return the keywords that hold no subschema, if every provider takes their values."""
    form: Form = {
        key: node[key] for key in ("description", "format") if isinstance(node.get(key), str)
    }
    bounds = {key: node[key] for key in BOUNDS if key in node and type(node[key]) in (int, float)}
    form |= {key: bound for key, bound in bounds.items() if not _is_huge(bound)}
    if isinstance(pattern := node.get("pattern"), str) and _is_plain_pattern(pattern):
        form["pattern"] = pattern
    # Clients take a "$ref" for a reference wherever it stands.
    if "default" in node and "$ref" not in str(default := node["default"]):
        is_sendable = not any(_is_huge(value) for _, value in leaves(default))
        form |= {"default": default} if is_sendable else {}
    if required := [key for key in _listed(node.get("required")) if isinstance(key, str)]:
        form["required"] = list(dict.fromkeys(required))
    return form


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _is_huge(value: object) -> bool:
    """Return True for a number near or past 64 bits, for infinity and for NaN."""
    return isinstance(value, int | float) and not abs(value) < _MAX_NUMBER


def _is_plain_pattern(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        return False
    return not _BACKTRACKING.search(pattern)
