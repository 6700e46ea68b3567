"""Checking a call against its tool's own schema."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from .schemas import Schema, portable

_Keyword = Callable[[Any, Any, Any, Schema], Iterator[ValidationError]]
_CHECKS_NULL = ("type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")


class Checker:
    """Uses the portable form of a schema that is itself malformed, or is unsafe to run."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._own = None
        plain = {key: value for key, value in schema.items() if key != "$schema"}
        text = json.dumps(plain, default=str)
        # Either would run a server's regular expression, which can take hours.
        if '"patternProperties"' not in text and '"$schema"' not in text:
            with suppress(SchemaError, RecursionError, TypeError):
                dialect = validators.validator_for(schema, default=Draft202012Validator)
                dialect.check_schema(plain)
                self._own = _validator(dialect, plain)

    def problem(self, arguments: dict[str, Any], *, may_lack: bool) -> str | None:
        """What is wrong. With `may_lack`, a missing argument is for the tool to report."""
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
        loose = _validator(Draft202012Validator, portable(self._schema))
        return list(loose.iter_errors(arguments))


def _is_lack(error: ValidationError) -> bool:
    if error.validator in ("anyOf", "oneOf") and error.context:
        return all(map(_is_lack, error.context))
    return error.validator == "required"


def _validator(dialect: Any, schema: Schema) -> Any:
    keywords = dialect.VALIDATORS
    changed: dict[str, Any] = {k: _or_nullable(keywords[k]) for k in _CHECKS_NULL if k in keywords}
    changed["enum"] = _unless_contradicted(changed["enum"])
    changed |= {"pattern": lambda *_: (), "multipleOf": _multiple_of}
    # An empty registry, so that no reference is fetched.
    return validators.extend(dialect, changed)(schema, registry=Registry())  # type: ignore[no-untyped-call]


def _or_nullable(keyword: _Keyword) -> _Keyword:
    """OpenAPI's way to allow null, which many servers pass on."""

    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if value is not None or schema.get("nullable") is not True:
            yield from keyword(validator, rule, value, schema)

    return check


def _unless_contradicted(enum: _Keyword) -> _Keyword:
    """Choices of which none has the stated type are the author's slip, and would bar every call."""

    def check(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        stated = schema.get("type")
        if not isinstance(stated, str) or any(validator.is_type(each, stated) for each in rule):
            yield from enum(validator, rule, value, schema)

    return check


def _multiple_of(validator: Any, step: Any, value: Any, _: Schema) -> Iterator[ValidationError]:
    """In decimals, since as floats 19.99 is no multiple of 0.01."""
    with suppress(ValueError, ZeroDivisionError):
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")
