"""Recognizes the fields of a schema that hold ids, and what they are the ids of."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from .fields import SchemaField
from .phrases import (
    ID_WORDS,
    OWN,
    Noun,
    is_link,
    is_plural,
    meaningful,
    noun_of,
    phrases_of,
    sentences_of,
    words_of,
)

# These end the names of ids (`issue_key`), but of other things too (`api_key`, `page_number`).
_MAYBE_ID_WORDS = frozenset(
    each + ending for each in ("key", "number", "uri", "urn", "arn", "slug") for ending in ("", "s")
)
_SAYS_ID = ID_WORDS | {"identifies", "identifying", "unique"}
# FastMCP renames a parameter that the body has too, as in `id__path`.
_PLACE = re.compile(r"__(?:path|query|header)$")
_MAX_IDS, _MAX_NOUNS = 4, 6


class RequiredId(NamedTuple):
    argument: str
    nouns: tuple[Noun, ...]
    """What it may be the id of, the likeliest first."""
    is_marked: bool
    """True if the argument's name shows that it is an id, and not only its description."""


def required_ids(name: Sequence[str], fields: Sequence[SchemaField]) -> list[RequiredId]:
    """Return the ids that a tool requires, given the words of its name and its arguments."""
    scalars = [each for each in fields if each.is_required and _may_hold_id(each)]
    split = [_split(each.name) for each in scalars]
    # In `update_issue_comment(issue_id, id)`, the bare id is not the issue's.
    taken = {noun[-1:] for noun, marker in split if marker} | {(OWN,)}
    ids = []
    for field, (noun, marker) in zip(scalars, split, strict=True):
        # Later sentences are mostly notes, which only a bare id is worth guessing from.
        sentences = sentences_of(field.description)[: 1 if noun else 2]
        described = list(_described(sentences, marker))
        if _is_id(field, noun, marker, described, name):
            holder = noun_of(meaningful(words_of(field.owners[0]))) if field.depth else ()
            in_name = [each for each in _named(name, marker) if each not in taken]
            # `read_email` takes a `message_id`, "The ID of the email message".
            synonyms = [each for each in in_name if any(each[0] in d for d in described)]
            nouns = [noun, *described, *synonyms] if noun else [*described, holder, *in_name]
            if distinct := tuple(dict.fromkeys(filter(None, nouns))):
                ids.append(RequiredId(field.name, distinct[:_MAX_NOUNS], bool(marker)))
    return ids[:_MAX_IDS]


def returned_id(field: SchemaField) -> tuple[Noun, ...] | None:
    """Return what a field of a result may be the id of, or None if it is no id."""
    noun, marker = _split(field.name)
    if not marker or not _may_hold_id(field):
        return None
    owners = (noun_of(meaningful(words_of(owner))) for owner in field.owners)
    return (noun,) if noun else tuple(filter(None, owners))


def _may_hold_id(field: SchemaField) -> bool:
    is_scalar = not field.types or not field.types.isdisjoint(["string", "integer", "number"])
    return is_scalar and not field.choices and not field.has_properties


def _split(name: str) -> tuple[Noun, str]:
    """Split `issueIdOrKey`, `issue_key` or `idIssue` into its noun and its word for an id."""
    words = words_of(_PLACE.sub("", name))
    for at, word in enumerate(words):
        if word in ID_WORDS and (at == 0 or words[at + 1 : at + 2] in ([], ["or"], ["list"])):
            rest = [] if "or" in words else meaningful(words[1:])
            return noun_of(words[:at] or rest), word
    if words and words[-1] in _MAYBE_ID_WORDS:
        return noun_of(words[:-1]), words[-1]
    return noun_of(words), ""


def _is_id(
    field: SchemaField, noun: Noun, marker: str, described: list[Noun], name: Sequence[str]
) -> bool:
    said = next(iter(sentences_of(field.description)), [])
    if not marker:
        # A `customer` is an id if it is "The ID of the customer", or if the tool is named for the
        # path `/customers/{customer}`. If a name will do, the user can give it.
        opening = next(filter(_is_content, phrases_of(said)), [])
        is_in_path = any(
            is_plural(a) and noun_of([a]) == noun == noun_of([b]) for a, b in pairwise(name)
        )
        return "name" not in said and (is_in_path or not ID_WORDS.isdisjoint(opening))
    if marker in ID_WORDS or not _SAYS_ID.isdisjoint(said) or (not noun and "uri" in marker):
        return True
    # A key or a number is an id if it belongs to what the tool works on. So is "The key".
    about = noun_of([*name, *(said if noun and "number" not in marker else ())])
    return any(each[-1] in about for each in ([noun] if noun else described))


def _is_content(phrase: list[str]) -> bool:
    """Return False for the start of "A comma-separated list of IDs"."""
    return phrase[-1] not in ("list", "array")


def _described(sentences: list[list[str]], marker: str) -> Iterator[Noun]:
    """Yield the nouns of "The ID of the album to save" and of "A track or episode ID"."""
    for words in sentences:
        marks = (at for at, word in enumerate(words) if word in ID_WORDS or word == marker)
        if (at := next(marks, None)) is None:
            continue
        link = next((i for i in range(at, len(words)) if is_link(words[i])), len(words))
        after = phrases_of(words[link:])[:1] if words[link : link + 1] in (["of"], ["for"]) else []
        for phrase in [*after, phrases_of(words[: at + 1])[-1][:-1]]:
            for part in " ".join(phrase).split(" or "):
                if noun := noun_of(meaningful(w for w in part.split() if w not in _SAYS_ID)):
                    yield noun[-2:]


def _named(name: Sequence[str], marker: str) -> list[Noun]:
    """Return the nouns of a tool's name, in the order in which they may own a bare id.

    It is the word before it in `albums_id_tracks`, the last word in `get_album_track`, and an
    earlier word in `get_album_tracks`. Several `ids` belong to a plural.
    """
    end = next((at for at, word in enumerate(name) if word in ID_WORDS), len(name))
    before, after = meaningful(name[:end]), meaningful(name[end:])
    is_list = end == len(name) and before and is_plural(before[-1])
    words = [*(before if is_list else reversed(before)), *after]
    if marker.endswith("s"):
        words.sort(key=is_plural, reverse=True)
    return [(each,) for each in noun_of(words)]
