"""Reads from an output schema which ids a tool returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .fields import SchemaField, fields_of
from .identifiers import returned_id
from .phrases import words_of


class ResultIds(NamedTuple):
    main: frozenset[str] = frozenset()
    """The kinds of thing that the result consists of, and gives the ids of."""
    mentioned: frozenset[str] = frozenset()
    """Every kind of thing that has an id in the result, such as the customer of an order."""
    has_bare_id: bool = False
    """True if the result has a plain `id`, which may be that of the tool's subject."""
    is_exhaustive: bool = False
    """True if the schema describes all of the result, so that an id which it lacks is not there."""


def result_ids(schema: Mapping[str, Any]) -> ResultIds:
    fields, is_complete = fields_of(schema)
    ids = [(each, nouns) for each in fields if (nouns := returned_id(each)) is not None]
    bare = [(each, nouns) for each, nouns in ids if len(words_of(each.name)) == 1]
    first_named = next((pair for pair in ids if pair not in bare), None)
    # An object with `order_id` and a `customer` that has an `id` is an order.
    if bare and not (first_named and first_named[0].depth < bare[0][0].depth):
        main = [pair for pair in bare if pair[0].depth == bare[0][0].depth]
    else:
        main = ids[:1]
    return ResultIds(
        main=frozenset(noun[-1] for _, nouns in main for noun in nouns),
        mentioned=frozenset(noun[-1] for _, nouns in ids for noun in nouns),
        has_bare_id=bool(bare),
        is_exhaustive=is_complete and not _is_vague([f for f in fields if not f.has_properties]),
    )


def _is_vague(leaves: list[SchemaField]) -> bool:
    """Return True if the result is one text or wrapped value, or has a part of unknown shape."""
    if len(leaves) < 2 and all("string" in each.types or each.name == "result" for each in leaves):
        return True
    return any(not each.types or "object" in each.types for each in leaves)
