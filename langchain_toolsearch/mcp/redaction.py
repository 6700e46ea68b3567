"""Keeping a connection's secrets out of errors, logs and the index."""

import logging
import os
import re
import traceback
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from .config import Connection

HIDDEN = "***"

_SENSITIVE = re.compile(r"key|token|secret|passw|auth|credential|cookie|(?:^|_)pat$", re.IGNORECASE)
_URL = re.compile(r"\b([a-z][a-z0-9+]{1,15}://)(?:[^\s/@'\"]*@)?([^\s/?#'\"]*)[^\s'\"]*")
_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)(?:=|: )([^&]+)")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
# A weak password, such as "password", must not change what a schema means.
_STRUCTURE = ("type", "required", "format", "$ref")
# Shorter values are words and numbers more often than secrets.
_MIN_LENGTH = 6
# The loggers that quote URLs and messages. Filters are not inherited, so each is named.
_LOGGERS = (
    "httpx",
    "httpcore.http11",
    "mcp.client.sse",
    "mcp.client.stdio",
    "mcp.client.streamable_http",
)


class Secrets:
    """The secret values of one connection. Other libraries' logs hide them while this lives."""

    def __init__(self, connection: Connection) -> None:
        url = str(connection.get("url", ""))
        arguments = [str(argument) for argument in connection.get("args") or ()]
        settings = [
            (str(key), str(value))
            for table in ("env", "headers")
            for key, value in (connection.get(table) or {}).items()
        ]
        texts = [url, *arguments, *(value for _, value in settings)]
        named = [
            *settings,
            *((flag, value) for flag, value in pairwise(arguments) if flag.startswith("-")),
            *(pair for text in texts for pair in _ASSIGNMENT.findall(text)),
            *(
                (key, value)
                for key, value in os.environ.items()
                if any(value in text or f"${{{key}}}" in text for text in texts)
            ),
        ]
        certain = [value for key, value in named if _SENSITIVE.search(key)]
        certain += [password for text in texts for password in _PASSWORD.findall(text)]
        certain += filter(_OPAQUE.fullmatch, [*texts, *url.split("?")[0].split("/")])
        possible = [value for _, value in settings + _ASSIGNMENT.findall(url)]
        self._certain = _forms(certain)
        self._possible = _forms(certain + possible)
        _LOG_FILTER.watch(self)

    def hide(self, text: str) -> str:
        """For errors and logs: hides whatever may be secret, and cuts URLs down to their host."""
        return _without(_URL.sub(r"\1\2", text), self._possible)

    def hide_in(self, value: Any) -> Any:
        """For tool definitions: hides what is surely secret, and spares settings such as paths."""
        if not self._certain:
            return value
        if isinstance(value, dict):
            return {
                key: each
                if key in _STRUCTURE and not isinstance(each, dict)
                else self.hide_in(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.hide_in(each) for each in value]
        return _without(value, self._certain) if isinstance(value, str) else value


def _forms(values: Iterable[str]) -> list[str]:
    def spellings(value: str) -> Iterator[str]:
        # The last word is the token of "Bearer token".
        for part in (value, *value.split()[-1:]):
            yield from (part, quote(part, safe=""), unquote(part), repr(part)[1:-1])

    forms = {form for value in values for form in spellings(value) if len(form) >= _MIN_LENGTH}
    return sorted(forms, key=len, reverse=True)


def _without(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text


class _LogFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._watched: tuple[weakref.ref[Secrets], ...] = ()

    def watch(self, secrets: Secrets) -> None:
        self._watched = (*(ref for ref in self._watched if ref()), weakref.ref(secrets))
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.exc_info:
            text += "\n" + "".join(traceback.format_exception(*record.exc_info))
        cleaned = text
        for ref in self._watched:
            if secrets := ref():
                cleaned = secrets.hide_in(cleaned)
        if cleaned != text:
            record.msg, record.args, record.exc_info, record.exc_text = cleaned, (), None, None
        return True


_LOG_FILTER = _LogFilter()
