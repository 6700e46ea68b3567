"""Combines schemas so that the result accepts every value that it should, and perhaps more.

The functions work on "forms". A form is a schema with no references and at most one type, or an
`anyOf` of such schemas. Its `enum` is a dict from each value's JSON text to that value's title.
None is the form that accepts nothing.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Form = dict[str, Any]

NOTES = ("description", "default")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
BOUNDS = (*_LOWER_BOUNDS, *_UPPER_BOUNDS, "multipleOf")
_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_MAX_OPTIONS = 64


def type_of(value: object) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return "integer" if is_whole else _TYPE_NAMES.get(type(value), "")


def is_of_type(value: object, name: str | None) -> bool:
    return name in (None, type_of(value)) or (name, type_of(value)) == ("number", "integer")


def leaves(value: object) -> Iterator[tuple[tuple[Any, ...], object]]:
    """Yield each scalar in a JSON value, after the keys and positions that lead to it."""
    waiting: list[tuple[tuple[Any, ...], object]] = [((), value)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, Mapping | list | tuple):
            pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += [((*path, key), each) for key, each in pairs]
        else:
            yield path, value


def both(first: Form | None, second: Form | None) -> Form | None:
    """Return a form for the values that both accept. If a keyword clashes, the first one wins."""
    if first is None or second is None:
        return None
    if "anyOf" not in first and "anyOf" not in second:
        return _both_plain(first, second)
    notes = _notes(second) | _notes(first)
    ones, others = options_of(first), options_of(second)
    # Spelling out each pair would repeat the shared properties, or grow without bound.
    if len(ones) == 1 and "properties" in first and first.get("type") == "object":
        others = [as_one_object(second)]
    elif min(len(ones), len(others)) > 1 and len(ones) * len(others) > _MAX_OPTIONS:
        return first
    combined = either(_both_plain(one, other) for one in ones for other in others)
    return None if combined is None else combined | notes


def either(forms: Iterable[Form | None]) -> Form | None:
    """Return a form for the values that any of these accepts."""
    given = [form for form in forms if form is not None]
    flat = [each for form in given for each in form.get("anyOf", [form])]
    options: dict[str, Form] = {}
    for option in flat:
        if "enum" in option and option.keys() <= {"type", "enum", "description"}:
            option = _with_choices(options.get(option["type"]), option, titled=len(flat) > 1)
            options[option["type"]] = option
        else:
            options.setdefault(str(option), option)
    notes = next((_notes(form) for form in given if "anyOf" in form), {})
    if len(options) > 1:
        return {**notes, "anyOf": sorted(options.values(), key=lambda option: not option)}
    return next((notes | option for option in options.values()), None)


def options_of(form: Form) -> list[Form]:
    """Return a form's alternatives, without the description and default of the whole form."""
    if "anyOf" in form:
        return list(form["anyOf"])
    return [{key: value for key, value in form.items() if key not in NOTES}]


def as_one_object(form: Form) -> Form:
    """Merge those of a form's alternatives that are objects into one object."""
    options = [each for each in options_of(form) if each.get("type", "object") == "object"]
    if len(options) <= 1:
        return {**next(iter(options), {}), "type": "object"}

    def value_in(option: Form, key: str) -> Form | None:
        rest = option.get("additionalProperties", {})
        value: Form | None = option.get("properties", {}).get(key, None if rest is False else rest)
        return value

    keys = dict.fromkeys(key for option in options for key in option.get("properties", ()))
    required = [
        key
        for key in options[0].get("required", ())
        if all(key in option.get("required", ()) for option in options)
    ]
    properties = {key: either(value_in(each, key) for each in options) or {} for key in keys}
    is_closed = all(option.get("additionalProperties") is False for option in options)
    closed = {"additionalProperties": False} if is_closed else {}
    return {"type": "object", "properties": properties, "required": required, **closed}


def _both_plain(first: Form, second: Form) -> Form | None:
    form = first | second | first
    types = {each["type"] for each in (first, second) if "type" in each}
    if types == {"integer", "number"}:
        form["type"] = "integer"
    elif len(types) > 1:
        return None
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key in _LOWER_BOUNDS + _UPPER_BOUNDS:
            form[key] = max(one, other) if key in _LOWER_BOUNDS else min(one, other)
        elif key == "required":
            form[key] = list(dict.fromkeys(one + other))
        elif key == "items":
            form[key] = both(one, other) or {}
        elif key == "properties":
            names = one | other
            form[key] = {name: both(one.get(name, {}), other.get(name, {})) or {} for name in names}
        elif key == "enum":
            form[key] = {text: title or other[text] for text, title in one.items() if text in other}
    if "enum" in form:
        choices = form["enum"].items()
        form["enum"] = {t: title for t, title in choices if is_of_type(json.loads(t), form["type"])}
    return None if form.get("enum") == {} else form


def _with_choices(known: Form | None, option: Form, *, titled: bool) -> Form:
    """Join constants into one `enum`. A lone constant's description becomes its title."""
    choices = option["enum"]
    if titled and len(choices) == 1 and "description" in option:
        [(text, title)] = choices.items()
        title = ": ".join(filter(None, [title, option["description"]]))
        option = {"type": option["type"], "enum": {text: title}}
    return option if known is None else option | known | {"enum": known["enum"] | option["enum"]}


def _notes(form: Form) -> Form:
    return {key: form[key] for key in NOTES if key in form}
