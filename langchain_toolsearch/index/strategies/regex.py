"""Matching regular expressions to names and descriptions, on an engine that cannot backtrack."""

import re
from collections.abc import Iterator
from typing import Any

import re2

from ...errors import QueryError
from ..catalog import Scope
from ..documents import Document
from .base import Strategy

MAX_PATTERN = 500

_WILDCARD = re.compile(r"[\w\s*?|-]*[*?][\w\s*?|-]*")
_SCORES = {"the whole name": 3.0, "the name": 2.0, "the description": 1.0}


class RegexStrategy(Strategy):
    hint = "The query is a regular expression over names and descriptions, like get_.*data|weather."

    def rank(self, query: str, scope: Scope, k: int) -> Iterator[tuple[Document, float]]:
        pattern = _compile(query)
        for document in scope:
            if place := _place(pattern, document):
                yield document, _SCORES[place]

    def explain(self, query: str, document: Document) -> str:
        return f"matches {_place(_compile(query), document)}"


def _compile(query: str) -> Any:
    if len(query) > MAX_PATTERN:
        raise QueryError(f"The pattern is over {MAX_PATTERN} characters. Send a shorter one.")
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    # `get_*_data` is a valid expression, but is meant as a wildcard. Either reading may match.
    readings = [query]
    if _WILDCARD.fullmatch(query):
        wildcard = query.replace("?", ".").replace("*", r"\S*")
        readings = [f"{query}|{wildcard}", wildcard]
    for reading in readings:
        try:
            return re2.compile(_encoded(reading), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
    raise QueryError(
        f"That is not a valid regular expression ({cause}). Correct it, or use a plain word."
    )


def _place(pattern: Any, document: Document) -> str | None:
    names = [_encoded(name) for name in {document.name, document.origin.name}]
    if matching := [name for name in names if pattern.search(name)]:
        return "the whole name" if any(map(pattern.fullmatch, matching)) else "the name"
    return "the description" if pattern.search(_encoded(document.description)) else None


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
