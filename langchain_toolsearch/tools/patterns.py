"""JSON Schema's keywords for regular expressions, checked with RE2.

Python's own engine can take hours over a server's expression. RE2 runs in linear time, but it has
no lookaround and no backreferences. A check that RE2 cannot decide counts in favour of the call.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import re2
from jsonschema import ValidationError

from .schemas import Schema

Keyword = Callable[[Any, Any, Any, Schema], Iterator[ValidationError]]

# These can fail because a subschema passed, so an undecided check must not be taken for a pass.
_NEGATING = ("not", "oneOf", "if", "contains", "unevaluatedItems", "unevaluatedProperties")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\.", re.DOTALL)
# Regex engines disagree on what these match outside ASCII.
_CHARACTER_CLASS = re.compile(r"\\[bdsw]", re.IGNORECASE)

_undecided: ContextVar[int] = ContextVar("undecided_checks", default=0)


def with_re2(keywords: Mapping[str, Keyword], *, has_key_patterns: bool) -> dict[str, Keyword]:
    """Return a validator's keywords, changed so that none of them uses Python's engine.

    `has_key_patterns` says whether `patternProperties` stands anywhere in the schema.
    """
    changed = {
        **keywords,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _beside_patterns(keywords["additionalProperties"]),
    }
    if has_key_patterns and "unevaluatedProperties" in keywords:
        # jsonschema matches those patterns itself here, deep inside a helper.
        changed["unevaluatedProperties"] = _never_decided
    return changed | {name: _if_decided(changed[name]) for name in _NEGATING if name in changed}


def _matches(pattern: str, text: str) -> bool | None:
    """Return None if RE2 cannot tell what the tool's own engine would say."""
    compiled = _compiled(pattern)
    if compiled and (text.isascii() or not _CHARACTER_CLASS.search(pattern)):
        try:
            return compiled.search(text.encode()) is not None
        except UnicodeEncodeError:
            pass
    _undecided.set(_undecided.get() + 1)
    return None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    # RE2 spells \u4e00 as \x{4e00}.
    pattern = _ESCAPE.sub(lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], pattern)
    try:
        return re2.compile(pattern.encode(), options)
    except (re2.error, UnicodeEncodeError):
        return None


def _pattern(validator: Any, pattern: Any, value: Any, _: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and _matches(pattern, value) is False:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, rules: Any, value: Any, _: Schema
) -> Iterator[ValidationError]:
    for key in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if _matches(pattern, str(key)):
                yield from validator.descend(value[key], rule, path=key, schema_path=pattern)


def _beside_patterns(additional_properties: Keyword) -> Keyword:
    """Show `additionalProperties` only the keys that match no pattern."""

    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            schema = {"properties": schema.get("properties", {})}
            value = {
                key: each
                for key, each in value.items()
                if all(_matches(pattern, str(key)) is False for pattern in patterns)
            }
        yield from additional_properties(validator, rule, value, schema)

    return check


def _never_decided(*_: Any) -> Iterator[ValidationError]:
    _undecided.set(_undecided.get() + 1)
    yield from ()


def _if_decided(keyword: Keyword) -> Keyword:
    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        before = _undecided.get()
        errors = list(keyword(validator, rule, value, schema))
        if _undecided.get() == before:
            yield from errors

    return check
