"""`ToolProfile`: what a tool's definition says about the ids that it requires and returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from langchain_core.tools import BaseTool

from ...tools.annotations import _says
from ...tools.binding import Binding
from ...tools.origins import origin, output_schema, unmarked
from .fields import SchemaField, fields_of
from .identifiers import RequiredId, required_ids, returned_id
from .phrases import (
    OWN,
    READING,
    SEARCHING,
    Noun,
    is_plural,
    is_verb,
    meaningful,
    noun_of,
    sentences_of,
    stem,
    subjects_of,
    words_of,
)

_WRITING = frozenset(
    """
    create add insert update upsert edit modify replace rename move save write upload send submit
    delete remove destroy drop purge erase wipe clear reset revoke cancel kill terminate
    """.split()  # noqa: SIM905
)
# These are also nouns (`get_post`, `list_run_steps`), so they count only in a verb's place.
_MAYBE_WRITING = frozenset(
    """
    post put patch set run start stop close open merge archive execute apply mark assign lock
    import sync push pop publish register generate make
    """.split()  # noqa: SIM905
)
_KIND_WORDS = frozenset({"type", "kind", "entiti", "resourc", "object", "model"})


@dataclass(frozen=True, slots=True)
class ResultIds:
    """The ids that a tool's output schema declares."""

    main: frozenset[str] = frozenset()
    """The kinds of thing whose ids are outermost in the result."""
    others: frozenset[str] = frozenset()
    has_bare_id: bool = False
    """True if an outermost id is a plain `id`, and so belongs to the tool's subject."""
    is_exhaustive: bool = False
    """True if the schema describes all of the result, so that an id which it lacks is not there."""


@dataclass(frozen=True, slots=True)
class ToolProfile:
    """All words are stems. A kind of thing is the last word of a noun."""

    words: frozenset[str]
    """The words of the name, without its verb and its arguments."""
    required: frozenset[str]
    ids: Sequence[RequiredId]
    reads: bool
    searches: bool
    named: frozenset[str]
    """The kinds of thing that the name says the tool returns."""
    implied: frozenset[str]
    """The kinds of thing that its description or its choice of types says it returns."""
    result: ResultIds


def profile_of(tool: BaseTool) -> ToolProfile:
    server, original = origin(tool)
    name, sentences = words_of(original), sentences_of(unmarked(tool))
    fields = fields_of(Binding(tool.name, tool).own_schema).fields
    required = [each.name for each in fields if each.is_required]
    rest = _without_verb(_without_arguments(name, required))
    rest = [word for word in rest if word not in words_of(server or "") or is_plural(word)] or rest
    subjects = subjects_of(rest)
    searches = not SEARCHING.isdisjoint(name)
    lists_its_subject = any(is_plural(each[-1]) for each in subjects)
    return ToolProfile(
        words=frozenset(noun_of(meaningful(rest))),
        required=frozenset(required),
        ids=required_ids(name, fields),
        reads=_reads(tool, name, sentences),
        searches=searches,
        named=frozenset(stem(each[-1]) for each in subjects),
        implied=frozenset(() if lists_its_subject else _implied(subjects, sentences, fields)),
        result=_result_ids(tool),
    )


def _reads(tool: BaseTool, name: list[str], sentences: list[list[str]]) -> bool:
    """Return True only if something says that the tool reads, and nothing that it writes."""
    openings = [each[0] for each in sentences[:1] if each]
    joined = [
        b
        for each in [name, *sentences[:1]]
        for a, b in pairwise(each)
        if a in ("and", "or", "then")
    ]
    if _says_it_writes(tool) or not _WRITING.isdisjoint(name):
        return False
    if _says(tool, "readOnlyHint", "read_only_hint", True):
        return True
    if any(is_verb(word, _WRITING) for word in openings + joined):
        return False
    # A search with a body is a POST.
    verbs = name[1:] if name[:1] == ["post"] and not SEARCHING.isdisjoint(name) else name
    verb = next((word for word in verbs if word in READING or word in _MAYBE_WRITING), None)
    if verb in _MAYBE_WRITING or not _MAYBE_WRITING.isdisjoint(set(joined) & set(name)):
        return False
    if any(is_verb(word, _MAYBE_WRITING) for word in openings):
        return False
    return bool(verb) or any(is_verb(word, READING) for word in openings)


def _without_arguments(name: list[str], arguments: list[str]) -> list[str]:
    """Drop the arguments from a name that was made from a path, as `users_user_id_posts` was."""
    text = f" {' '.join(name)} "
    for words in map(words_of, arguments):
        if len(words) > 1 or words == ["type"]:
            text = text.replace(f" {' '.join(words)} ", " ", 1)
    return text.split()


def _without_verb(words: list[str]) -> list[str]:
    return [word for word in words if word not in READING or word == "whoami"]


def _implied(
    subjects: list[list[str]], sentences: list[list[str]], fields: list[SchemaField]
) -> set[str]:
    """Return what a tool returns whose name does not say so, like `search` or `movie_popular`."""
    in_name = set(noun_of(word for each in subjects for word in each))
    kinds: set[str] = set()
    for field in fields:
        if not _KIND_WORDS.isdisjoint(noun_of(words_of(field.name))[-1:]):
            choices = [words_of(each)[-1:] for each in field.choices]
            choices = choices or ([] if in_name else [words_of(field.description)])
            kinds.update(*map(noun_of, choices))
    described = [
        subjects_of(each[1:] if each and is_verb(each[0], READING) else each) for each in sentences
    ]
    for each in (subject for sentence in described for subject in sentence):
        noun: Noun = noun_of(each)
        if is_plural(each[-1]):
            kinds.update(noun[-1:], in_name.intersection(noun))
        elif in_name <= {OWN}:
            kinds.add(noun[-1])
    return kinds


def _result_ids(tool: BaseTool) -> ResultIds:
    if not (schema := output_schema(tool)):
        return ResultIds()
    fields, is_complete = fields_of(schema)
    ids = [(each, nouns) for each in fields if (nouns := returned_id(each)) is not None]
    outermost = [pair for pair in ids if pair[0].depth == ids[0][0].depth]
    bare = [pair for pair in outermost if len(words_of(pair[0].name)) == 1]
    leaves = [each for each in fields if not each.has_properties]
    # A lone string is text, and an object with no properties may hold anything.
    is_vague = all(each.types == {"string"} for each in leaves) and len(leaves) < 2
    is_vague |= any(not each.types or "object" in each.types for each in leaves)
    return ResultIds(
        main=frozenset(noun[-1] for _, nouns in bare or outermost[:1] for noun in nouns),
        others=frozenset(noun[-1] for _, nouns in ids for noun in nouns),
        has_bare_id=bool(bare),
        is_exhaustive=is_complete and not is_vague,
    )


def _says_it_writes(tool: BaseTool) -> bool:
    return _says(tool, "readOnlyHint", "read_only_hint", False) or _says(
        tool, "destructiveHint", "destructive_hint", True
    )
