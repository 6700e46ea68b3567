"""What a model provider's error says, with no secret in it."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

from .mcp.auth.redaction import Secrets

_MAX_DEPTH = 6


def without_keys(error: BaseException, model: object = None) -> str:
    """Describe an error, and hide any key that it quotes from the environment or the model."""
    secrets = Secrets({"headers": os.environ})
    secrets.add({"headers": dict(_settings("model", model, _MAX_DEPTH))})
    text: str = secrets.hide_in(f"{type(error).__name__}: {error}")
    return text[:400]


def status_of(error: BaseException | None) -> int:
    """Return the HTTP status behind an error, wherever its client keeps that, or else 0."""
    for _ in range(_MAX_DEPTH):
        response = getattr(error, "response", None)
        of_aws = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        for status in (
            getattr(error, "status_code", None),
            getattr(error, "code", None),
            getattr(response, "status_code", None),
            of_aws.get("HTTPStatusCode"),
        ):
            if isinstance(status, int):
                return status
        error = error and error.__cause__
    return 0


def _settings(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Yield a model's text settings by name, and those of any models that it wraps."""
    if isinstance(value, SecretStr):
        yield f"{name}.secret", value.get_secret_value()
    elif isinstance(value, str):
        yield name, value
    elif depth and isinstance(value, BaseModel | Mapping | list | tuple):
        fields = vars(value) if isinstance(value, BaseModel) else value
        for key, each in fields.items() if isinstance(fields, Mapping) else enumerate(fields):
            yield from _settings(f"{name}.{key}", each, depth - 1)
