"""Recognizes the fields of a schema that hold ids, and what they are the ids of."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .fields import SchemaField
from .phrases import (
    ID_WORDS,
    READING,
    Noun,
    meaningful,
    noun_of,
    phrases_of,
    sentences_of,
    stem,
    words_of,
)

# These end the names of ids (`issue_key`), but of other things too (`api_key`, `page_number`).
_MAYBE_ID_WORDS = frozenset(
    each + ending for each in ("key", "number", "uri", "urn", "arn", "slug") for ending in ("", "s")
)
_SAYS_ID = ID_WORDS | {"identifies", "identifying", "unique"}


class RequiredId(NamedTuple):
    argument: str
    nouns: tuple[Noun, ...]
    """What it may be the id of, the likeliest first."""


def required_ids(name: Sequence[str], fields: Sequence[SchemaField]) -> list[RequiredId]:
    """Return the ids that a tool requires, given the words of its name and its arguments."""
    scalars = (each for each in fields if each.is_required and _may_hold_id(each))
    ids = (RequiredId(each.name, tuple(dict.fromkeys(_nouns(each, name)))) for each in scalars)
    return [each for each in ids if each.nouns]


def returned_id(field: SchemaField) -> tuple[Noun, ...] | None:
    """Return what a field of a result may be the id of, or None if it is no id."""
    noun, marker = _split(words_of(field.name))
    if not marker or not _may_hold_id(field):
        return None
    owners = (noun_of(meaningful(words_of(owner))) for owner in field.owners)
    return (noun,) if noun else tuple(filter(None, owners))


def _may_hold_id(field: SchemaField) -> bool:
    is_scalar = not field.types or not field.types.isdisjoint(["string", "integer", "number"])
    return is_scalar and not field.choices and not field.has_properties


def _split(words: Sequence[str]) -> tuple[Noun, str]:
    """Split `issueIdOrKey`, `issue_key` or `idIssue` into its noun and the word for an id."""
    for at, word in enumerate(words):
        if word in ID_WORDS and (at == 0 or words[at + 1 : at + 2] in ([], ["or"], ["list"])):
            rest = [] if "or" in words else meaningful(words[1:])
            return noun_of(words[:at] or rest), word
    if words and words[-1] in _MAYBE_ID_WORDS:
        return noun_of(words[:-1]), words[-1]
    return noun_of(words), ""


def _nouns(field: SchemaField, name: Sequence[str]) -> Iterator[Noun]:
    """Yield what an argument may be the id of, and nothing if it is no id."""
    noun, marker = _split(words_of(field.name))
    said = next(iter(sentences_of(field.description)), [])
    described = list(_described(said, marker))
    if not marker:
        # `customer`, "The ID of the customer". A name would come from the user, not from a tool.
        if "name" in said or ID_WORDS.isdisjoint(next(iter(phrases_of(said)), ())):
            return
    elif marker not in ID_WORDS and _SAYS_ID.isdisjoint(said):
        is_about_it = noun[-1] in noun_of(name) if noun else marker != "number" and described
        if not is_about_it:
            return
    yield from filter(None, [noun, *described])
    if not noun:
        holder = noun_of(words_of(field.owners[0])) if field.depth else ()
        yield from filter(None, [holder, *_named(name)])


def _described(words: Sequence[str], marker: str) -> Iterator[Noun]:
    """Yield the nouns of "The ID of the album to save" and of "The album's ID"."""
    phrases = phrases_of(words)
    for at, phrase in enumerate(phrases):
        if marks := [i for i, word in enumerate(phrase) if word in ID_WORDS or word == marker]:
            rest = words[words.index(phrase[marks[0]]) :]
            link = next((word for word in rest if not phrases_of([word])), "")
            after = phrases[at + 1] if link in ("of", "for") and at + 1 < len(phrases) else []
            for part in (after, phrase[: marks[0]]):
                if noun := noun_of(meaningful(word for word in part if word not in _SAYS_ID)):
                    yield noun[-2:]
            return


def _named(name: Sequence[str]) -> Iterator[Noun]:
    """Yield the nouns of a tool's name, for a bare `id`. In a path, the id follows its noun."""
    end = next((at for at, word in enumerate(name) if word in ID_WORDS), None)
    words = [word for word in meaningful(name[:end]) if word not in READING]
    yield from ((stem(word),) for word in (words if end is None else reversed(words)))
