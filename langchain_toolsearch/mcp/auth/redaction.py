"""Keeping a connection's secrets out of errors, logs, traces and the index."""

import logging
import os
import re
import threading
import traceback
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from ...text import printable
from ..config import Connection
from ..config.commands import network_variables, own_variables
from ..faults import Fault, Refusal, innermost, sentences
from ..loop import THREAD_NAME

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"token|secret|passw|auth|credential|cookie|(?:api|access|private).?key|(?:^|_)pat$"
    r"|^(?:code|sig|signature)$",
    re.IGNORECASE,
)
_URL = re.compile(r"\b([a-z][a-z0-9+]{1,15}://)(?:[^\s/@'\"]*@)?([^\s/?#'\"]*)[^\s'\"]*")
_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
# `name=value`, `Name: value` and JSON's `"name": "value"`.
_PAIR = re.compile(r"""(?<![\w-])([\w-]+)(?:=|: |"\s*:\s*")([^&"]+)""")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
# Shorter values are words and numbers more often than secrets.
_MIN_LENGTH = 6
_MAX_QUOTED = 2_000
_LINE_END = re.compile(r"[\r\n]|\\[rn]")
_USER_IN_URL = re.compile(r"(?<=://)[^\s/@]*@")
_PROSE = ("description", "title", "examples", "$comment")
_BY_NAME = ("properties", "$defs", "definitions")

_live: weakref.WeakSet["Secrets"] = weakref.WeakSet()


class Secrets:
    """The secret values of one connection. The logs of the sessions' thread hide them too."""

    def __init__(self, connection: Connection) -> None:
        self._certain: list[str] = []
        self._possible: list[str] = []
        self.add(connection)

    def add(self, connection: Connection) -> None:
        """Learn the secrets in a connection, or in a part of one such as new headers."""
        url = str(connection.get("url", ""))
        arguments = [str(argument) for argument in connection.get("args") or ()]
        env = {str(key): str(value) for key, value in (connection.get("env") or {}).items()}
        tables = (env, own_variables(env), connection.get("headers") or {})
        settings = [(str(key), str(value)) for table in tables for key, value in table.items()]
        texts = [url, *arguments, *(value for _, value in settings)]
        inside = [pair for text in texts for pair in _PAIR.findall(text)]
        named = [
            *settings,
            *inside,
            *((flag, value) for flag, value in pairwise(arguments) if flag.startswith("-")),
            *(
                (key, value)
                for key, value in os.environ.items()
                if any(value in text or f"${{{key}}}" in text for text in texts)
            ),
        ]
        certain = [value for key, value in named if _is_secret(key, value)]
        certain += [text for text in texts if "PRIVATE KEY-----" in text]
        with_proxies = [*texts, *network_variables().values()]
        certain += [password for text in with_proxies for password in _PASSWORD.findall(text)]
        parts = [*texts, *(value for _, value in inside), *url.split("?")[0].split("/")]
        certain += filter(_OPAQUE.fullmatch, parts)
        possible = certain + [value for _, value in settings + _PAIR.findall(url)]
        # Some services have the key in the URL's path, and an error page may quote that.
        possible += re.findall(r"^[^/]*//[^/]*(/[^?#]*)", url)
        self._certain = _forms(certain, self._certain)
        self._possible = _forms(possible, self._possible)
        if self._certain:
            _hide_in_logs()
            _live.add(self)

    def hide(self, text: str) -> str:
        """Clean one of our own errors: hide all that may be secret, and cut URLs to their host."""
        return _without(_URL.sub(r"\1\2", text), self._possible)

    def describe(self, error: BaseException) -> str:
        """Return one line about an error, with the server's own reason and with no secret."""
        error = innermost(error)
        if not isinstance(error, Fault | Refusal):
            return printable(self.hide(f"{type(error).__name__}: {error}".removesuffix(": ")))
        # URLs in the server's reason stay whole, since one may be a page that the user must visit.
        said = _without(_USER_IN_URL.sub("", error.said), self._possible)
        said = said if len(said) <= _MAX_QUOTED else f"{said[:_MAX_QUOTED]}…"
        cause = self.hide(error.cause) if isinstance(error, Fault) else ""
        return printable(sentences(cause, said, self.hide_in(error.advice)))

    def hide_in(self, value: Any) -> Any:
        """Clean a server's data: hide what is surely secret, and keep settings such as paths."""
        if self._certain and isinstance(value, dict):
            return {key: self.hide_in(each) for key, each in value.items()}
        if self._certain and isinstance(value, list):
            return [self.hide_in(each) for each in value]
        return _without(value, self._certain) if isinstance(value, str) else value

    def hide_in_schema(self, schema: Any) -> Any:
        """Clean only a schema's descriptive text. A call may need any other value in it."""
        if self._certain and isinstance(schema, list):
            return [self.hide_in_schema(each) for each in schema]
        if not self._certain or not isinstance(schema, dict):
            return schema
        hidden = dict(schema)
        for key, value in schema.items():
            if key in _PROSE:
                hidden[key] = self.hide_in(value)
            elif key in _BY_NAME and isinstance(value, dict):
                hidden[key] = {name: self.hide_in_schema(each) for name, each in value.items()}
            elif key not in ("enum", "const", "default"):
                hidden[key] = self.hide_in_schema(value)
        return hidden


def _is_secret(name: str, value: str) -> bool:
    # A key that is one short word, such as a project's key, is a name and not a secret.
    is_word = value.isalpha() and len(value) < 16
    return bool(_SECRET_NAME.search(name)) or ("key" in name.lower() and not is_word)


def _forms(values: Iterable[str], known: list[str]) -> list[str]:
    def spellings(value: str) -> Iterator[str]:
        # The last word is the token of "Bearer token". A program's output is read line by line,
        # so each line of a key must be known too.
        lines = (line.strip() for line in _LINE_END.split(value))
        for part in (value, *value.split()[-1:], *lines):
            yield from (part, quote(part, safe=""), unquote(part), repr(part)[1:-1])

    forms = {form for value in values for form in spellings(value) if len(form) >= _MIN_LENGTH}
    return sorted(forms.union(known), key=len, reverse=True)


def _without(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text


def _hide_in_logs() -> None:
    """Filter every log record, since the SDKs and httpx quote URLs on many loggers."""
    make = logging.getLogRecordFactory()
    if getattr(make, "hides_secrets", False):
        return

    def hiding(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make(*arguments, **options)
        if threading.current_thread().name == THREAD_NAME:
            text = cleaned = record.getMessage()
            if record.exc_info:
                text = cleaned = f"{text}\n{''.join(traceback.format_exception(*record.exc_info))}"
            for secrets in list(_live):
                cleaned = secrets.hide_in(cleaned)
            if cleaned != text:
                record.msg, record.args, record.exc_info = cleaned, (), None
        return record

    hiding.hides_secrets = True  # type: ignore[attr-defined]
    logging.setLogRecordFactory(hiding)
