"""Tells from a tool's annotations and verbs whether it only reads."""

from itertools import pairwise

from langchain_core.tools import BaseTool

from ...tools.annotations import says
from .phrases import ID_WORDS, OWN, is_plural, is_verb, stem

SEARCHING = frozenset({"search", "find", "query", "lookup", "look"})
READING = SEARCHING | frozenset(
    "get list fetch read retrieve browse discover describe show view".split()  # noqa: SIM905
)
_WRITING = frozenset(
    """
    create add insert update upsert edit modify replace rename move save write upload send submit
    delete remove destroy drop purge erase wipe clear reset revoke cancel kill terminate
    """.split()  # noqa: SIM905
)
# These are also nouns (`get_post`, `list_run_steps`), so they count only as a name's first verb.
_MAYBE_WRITING = frozenset(
    """
    post put patch set run start stop close open merge archive execute apply mark assign lock
    import sync push pop publish register generate make resolve return
    """.split()  # noqa: SIM905
)
VERBS = READING | _WRITING | {"resolve"}
"""The words of a name that say what a tool does, and not to what."""
_JOINING = ("and", "or", "then")


def only_reads(tool: BaseTool, name: list[str], sentence: list[str]) -> bool:
    """Return True if something says that the tool reads, and nothing says that it writes.

    `name` and `sentence` are the words of its name and of its description's first sentence.
    """
    if (
        says(tool, "readOnlyHint", False)
        or says(tool, "destructiveHint", True)
        or not _WRITING.isdisjoint(name)
    ):
        return False
    if says(tool, "readOnlyHint", True):
        return True
    if _describes_writing(sentence):
        return False
    # A search that has a body is a POST, and `resolve_library_id` looks an id up.
    words = [word for word in name if word != "post" or SEARCHING.isdisjoint(name)]
    if words[:1] == ["resolve"] and words[-1] in ID_WORDS:
        return True
    for at, word in enumerate(words):
        if word in READING or word in _MAYBE_WRITING:
            return word in READING and _is_all_reading(words[at:])
    if sentence and is_verb(sentence[0], READING | {"return"}):
        return _is_all_reading(sentence)
    return bool(name) and stem(name[0]) == OWN


def _describes_writing(sentence: list[str]) -> bool:
    """Return True for "Deletes files" and "Find and delete", but not "List files and edits"."""
    joined = (word for before, word in pairwise(sentence) if before in _JOINING)
    verbs = [*sentence[:1], *(word for word in joined if is_plural(word) == is_plural(sentence[0]))]
    return any(is_verb(word, _WRITING) for word in verbs)


def _is_all_reading(words: list[str]) -> bool:
    """Return False if a reading verb leads to another, as in `find_and_ban` or `get_and_close`."""
    return not any(
        before in _JOINING and (word in _MAYBE_WRITING or (at == 1 and not is_verb(word, READING)))
        for at, (before, word) in enumerate(pairwise(words))
    )
