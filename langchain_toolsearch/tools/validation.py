"""Checks a call's arguments against its tool's own JSON Schema."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from .forms import leaves
from .patterns import Keyword, with_re2
from .schemas import Schema, portable

_CHECKS_NULL = ("type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")


class Checker:
    """Checks arguments against a schema, or against its portable form if it is malformed."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._own = None
        plain = {key: value for key, value in schema.items() if key != "$schema"}
        text = json.dumps(plain, default=str)
        # At a nested "$schema", jsonschema would go back to its own keywords and regex engine.
        if '"$schema"' not in text:
            with suppress(SchemaError, RecursionError, TypeError):
                dialect: Any = validators.validator_for(schema, default=Draft202012Validator)
                dialect.check_schema(plain, format_checker=None)
                self._own = _validator(dialect, plain, '"patternProperties"' in text)

    def problem(self, arguments: dict[str, Any], *, may_lack: bool) -> str | None:
        """Say what is wrong, if anything. With `may_lack`, a missing argument is not reported."""
        if problem := non_finite_number(arguments):
            return problem
        errors = self._errors(arguments)
        error = best_match(each for each in errors if not (may_lack and _is_lack(each)))
        if error is None:
            return None
        place = ".".join(map(str, error.absolute_path))
        return f"{place}: {error.message}" if place else error.message

    def _errors(self, arguments: dict[str, Any]) -> list[ValidationError]:
        if self._own:
            with suppress(Unresolvable, RecursionError):
                return list(self._own.iter_errors(arguments))
        loose = _validator(Draft202012Validator, portable(self._schema), has_key_patterns=False)
        return list(loose.iter_errors(arguments))


def non_finite_number(arguments: dict[str, Any]) -> str | None:
    """Say which argument is infinite or NaN, if any. JSON encoders send such a number as null."""
    for path, value in leaves(arguments):
        if isinstance(value, float) and not math.isfinite(value):
            return f"{'.'.join(map(str, path))}: {value} is not a finite number"
    return None


def _is_lack(error: ValidationError) -> bool:
    if error.validator in ("anyOf", "oneOf") and error.context:
        return all(map(_is_lack, error.context))
    return error.validator == "required"


def _validator(dialect: Any, schema: Schema, has_key_patterns: bool) -> Any:
    keywords = with_re2(dialect.VALIDATORS, has_key_patterns=has_key_patterns)
    keywords |= {name: _or_nullable(keywords[name]) for name in _CHECKS_NULL if name in keywords}
    keywords |= {"enum": _unless_contradicted(keywords["enum"]), "multipleOf": _multiple_of}
    # The registry is empty, so that no reference is fetched.
    return validators.extend(dialect, keywords)(schema, registry=Registry())  # type: ignore[no-untyped-call]


def _or_nullable(keyword: Keyword) -> Keyword:
    """Accept null beside OpenAPI's `nullable: true`, which many servers pass on."""

    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if value is not None or schema.get("nullable") is not True:
            yield from keyword(validator, rule, value, schema)

    return check


def _unless_contradicted(enum: Keyword) -> Keyword:
    """Ignore an `enum` in which no value has the stated type, since it would bar every call."""

    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        stated = schema.get("type")
        if not isinstance(stated, str) or any(validator.is_type(each, stated) for each in rule):
            yield from enum(validator, rule, value, schema)

    return check


def _multiple_of(validator: Any, step: Any, value: Any, _: Schema) -> Iterator[ValidationError]:
    """Compare as decimals, because as floats 19.99 is not a multiple of 0.01."""
    with suppress(ValueError, ZeroDivisionError):
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")
