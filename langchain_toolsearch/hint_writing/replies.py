"""Reading a model's reply, however it is wrapped and wherever it was cut off."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..index.documents import Document
from ..text import printable, shortened

MAX_TEXT = 200
_MAX_REPLY = 500_000

# Some servers send the closing tag alone, and a reply that is cut off has only the opening one.
_THOUGHT = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_UNFINISHED_THOUGHT = re.compile(r"\s*<think(?:ing)?>")
_TOKEN = re.compile(r'("(?:\\.|[^"\\\n])*+"?)(\s*+:)?|[{}\[\]]')
# Models rename the fields that they were asked for, as in `example_requests`.
_FIELDS = {
    "summary": re.compile("summar"),
    "keywords": re.compile("key"),
    "requests": re.compile("request|example|quer"),
}


@dataclass
class _Container:
    """A JSON object or list. The strings of a list are under the key ""."""

    name: str
    """The key under which it stands in its parent."""
    key: str = ""
    """The key that was read last."""
    strings: dict[str, list[str]] = field(default_factory=dict)


def texts_in(
    reply: str, batch: Sequence[Document], limits: Mapping[str, int]
) -> dict[Document, list[str]]:
    """Return the texts of each tool of the batch that has a complete entry in the reply.

    `limits` has the fields to read, each with the most texts to keep.
    """
    spellings = [(name, each) for each in batch for name in (each.name, each.origin.path)]
    spellings += [(each.origin.name, each) for each in batch]
    named = {name.casefold(): each for name, each in spellings} | dict(spellings)
    if len(batch) == 1:
        named[""] = batch[0]
    found: dict[Document, list[str]] = {}
    for entry in _containers(_without_thoughts(reply[:_MAX_REPLY])):
        name = [*entry.strings.get("name", ()), *entry.strings.get("tool", ()), entry.name][0]
        document = named.get(name) or named.get(name.strip().casefold())
        if document and (texts := _texts(entry, limits)):
            found[document] = texts
    return found


def _without_thoughts(reply: str) -> str:
    answer = _THOUGHT.sub("", reply)
    return "" if _UNFINISHED_THOUGHT.match(answer) else answer


def _containers(text: str) -> Iterator[_Container]:
    """Yield each object and list as it closes.

    A JSON parser would reject the whole reply for prose, one wrong comma or a missing end.
    """
    stack = [_Container("")]
    for token in _TOKEN.finditer(text):
        inner = stack[-1]
        if token[1]:
            with suppress(ValueError):
                string = json.loads(token[1], strict=False)
                if token[2]:
                    inner.key = string
                else:
                    inner.strings.setdefault(inner.key, []).append(string)
        elif token[0] in "{[":
            stack.append(_Container(inner.key))
        elif len(stack) > 1:
            stack.pop()
            if token[0] == "]" and _field_of(inner.name):
                stack[-1].strings.setdefault(inner.name, []).extend(inner.strings.get("", ()))
            if token[0] == "}" or (inner.name and inner.name not in _FIELDS):
                yield inner


def _field_of(key: str) -> str | None:
    return next((name for name, words in _FIELDS.items() if words.search(key.lower())), None)


def _texts(entry: _Container, limits: Mapping[str, int]) -> list[str]:
    """Return an entry's texts in the order of the fields. An entry may also be one plain list."""
    by_field = {_field_of(key): strings for key, strings in entry.strings.items()}
    by_field["keywords"] = [w for each in by_field.get("keywords", ()) for w in each.split(",")]
    texts = [
        text for name, most in limits.items() for text in _cleaned(by_field.get(name, ()))[:most]
    ]
    return _cleaned(texts or entry.strings.get("", ()))[: sum(limits.values())]


def _cleaned(texts: Sequence[str]) -> list[str]:
    lines = (printable(shortened(text, MAX_TEXT)) for text in texts)
    return list(dict.fromkeys(each for each in lines if any(map(str.isalnum, each))))
