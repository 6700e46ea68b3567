"""Finds a pattern in a large result, on an engine that cannot backtrack."""

import json
import re
from collections.abc import Iterator
from typing import Any

import re2

from ..index.strategies.regex import MAX_PATTERN
from . import prompts

MAX_MATCHES = 30
_CONTEXT = 200
_LONGEST_MATCH = 600
# In one long line of JSON, `.*` at either end would make the whole line one match.
_OPEN_ENDS = re.compile(r"\A\^?\.\*\??|(?<!\\)\.\*\??\$?\Z")


class PatternError(ValueError):
    """The pattern cannot be searched for. The message is for the model."""


def essence_of(pattern: str | None) -> str:
    """Return the pattern without what matches any text. It is empty if nothing else is left."""
    if len(pattern or "") > MAX_PATTERN:
        raise PatternError(prompts.LONG_PATTERN.format(most=MAX_PATTERN))
    return _OPEN_ENDS.sub("", pattern) if pattern and pattern.strip() not in ("", "*") else ""


def matches(text: str, pattern: str, offset: int, limit: int) -> str:
    """List the matches from `offset` on with their context, in at most `limit` characters."""
    expression, problem = _compiled(pattern)
    room = limit - len(prompts.more_matches(len(text)))
    excerpts: list[str] = []
    for start, end in _spans(expression, text, offset):
        excerpt = _excerpt(text, start, end, room if not excerpts else limit)
        if len(excerpts) == MAX_MATCHES or len(excerpt) > room:
            return "".join([*excerpts, prompts.more_matches(start)])
        excerpts.append(excerpt)
        room -= len(excerpt)
    if not excerpts and problem:
        raise PatternError(prompts.bad_pattern(problem))
    return "".join([*excerpts, prompts.LAST_MATCH]) if excerpts else prompts.no_match(offset)


def _compiled(pattern: str) -> tuple[Any, str]:
    """Return an expression for all that the pattern may mean, and why it is no regex, if so.

    Models also send plain text such as `price (USD)`, which JSON may hold in an escaped form.
    """
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    pattern = _encodable(pattern)
    plain = "|".join(map(re2.escape, (pattern, json.dumps(pattern)[1:-1])))
    try:
        if not re2.compile(pattern, options).search(""):
            return re2.compile(f"(?m){plain}|{pattern}", options), ""
        problem = prompts.MATCHES_ANYWHERE
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")
    return re2.compile(plain, options), problem


def _spans(expression: Any, text: str, at: int) -> Iterator[tuple[int, int]]:
    """Yield each match, of which only the start counts if it is long: it may hide later ones."""
    text = _encodable(text)
    while at < len(text) and (match := expression.search(text, at)):
        start, end = match.span()
        end = min(end, start + _LONGEST_MATCH)
        yield start, end
        at = max(end, start + 1)


def _excerpt(text: str, start: int, end: int, room: int) -> str:
    room -= len(prompts.excerpt(start, start, ""))
    context = min(max(room - (end - start), 0) // 2, _CONTEXT)
    first = max(start - context, 0)
    return prompts.excerpt(start, first, text[first : min(end + context, first + room)])


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
