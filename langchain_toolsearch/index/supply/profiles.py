"""`ToolProfile`: what a tool's definition says about the ids that it requires and returns."""

import weakref
from functools import cached_property

from langchain_core.tools import BaseTool

from ...text import HUMP
from ...tools.binding import Binding
from ...tools.origins import origin, output_schema, unmarked
from .fields import SchemaField, fields_of
from .identifiers import RequiredId, required_ids
from .phrases import (
    OWN,
    is_plural,
    is_verb,
    meaningful,
    noun_of,
    sentences_of,
    stem,
    subjects_of,
    words_of,
)
from .results import ResultIds, result_ids
from .verbs import READING, SEARCHING, VERBS, only_reads

# How sure each sign makes it that a tool returns the ids of a kind of thing.
DECLARED = 5.0  # its output schema has them
LISTED = 3.0  # its name says that it lists or searches them
IMPLIED = 2.5  # its description or an argument says so, or it gets a single one
HINTED = 1.0  # its name only mentions them

# An argument with such a name chooses what a general tool returns.
_KIND_WORDS = frozenset(noun_of(["type", "kind", "entity", "resource", "object", "model", "item"]))


class ToolProfile:
    """Each fact is worked out when it is first read, which needs the tool to be still alive.

    Words are stems, and a kind of thing is the last word of a noun.
    """

    def __init__(self, tool: BaseTool) -> None:
        self.tool = weakref.ref(tool)
        self.server, name = origin(tool)
        self._original, self._name = name, words_of(name)
        self._output = output_schema(tool)

    @cached_property
    def style(self) -> set[str]:
        """The ways in which the name joins its words, with "A" for a capital letter."""
        return set(self._original) & {*"._-"} | ({"A"} if HUMP.search(self._original) else set())

    @cached_property
    def searches(self) -> bool:
        return not SEARCHING.isdisjoint(self._name)

    @cached_property
    def looks_up_one(self) -> bool:
        """True if it takes one exact fact, as `lookup_by_email` does."""
        return "by" in self._name and "name" not in self._name

    @cached_property
    def reads(self) -> bool:
        return only_reads(self._tool, self._name, next(iter(self._sentences), []))

    @cached_property
    def words(self) -> frozenset[str]:
        """The words of the name, without its verb and its server."""
        return frozenset(noun_of(meaningful(self._topic)))

    @cached_property
    def required(self) -> frozenset[str]:
        """The names of the required arguments."""
        return frozenset(each.name for each in self._fields if each.is_required)

    @cached_property
    def qualifiers(self) -> frozenset[str]:
        """The words of the name that do not just repeat an argument, as those of a path do."""
        # "The current user's" says no more than "my".
        words = self.words - {"user"} if OWN in self.words else self.words
        return words.difference(*(noun_of(words_of(name)) for name in self.required))

    @cached_property
    def ids(self) -> list[RequiredId]:
        return required_ids(self._topic, self._fields)

    @cached_property
    def id_kinds(self) -> frozenset[str]:
        """The kinds of thing whose ids the tool requires."""
        # A bare `id` may be described as "The Acme ID", and only the name then tells its kind.
        likely = ([n for n in each.nouns if n[-1] in self.words] or each.nouns for each in self.ids)
        # The `user` that `users_info` requires is an id, whatever its description says.
        arguments = {"".join(noun_of(words_of(name))) for name in self.required}
        return frozenset(nouns[0][-1] for nouns in likely) | (arguments & self._named)

    @cached_property
    def result(self) -> ResultIds:
        return result_ids(self._output) if self._output else ResultIds()

    def evidence(self, kind: str) -> float:
        """Return how sure it is that the tool supplies ids of this kind, or 0 if it does not."""
        in_words = self._in_words.get(kind, 0.0)
        if not (in_words or self._output) or not self.reads:
            return 0.0
        result = self.result
        if kind in result.main or (in_words > HINTED and result.has_bare_id):
            evidence = DECLARED + in_words / LISTED
        elif kind in result.mentioned:
            evidence = IMPLIED + in_words
        else:
            evidence = 0.0 if result.is_exhaustive else in_words
        return evidence if evidence and kind not in self.id_kinds else 0.0

    @property
    def _tool(self) -> BaseTool:
        tool = self.tool()
        assert tool is not None
        return tool

    @cached_property
    def _sentences(self) -> list[list[str]]:
        return sentences_of(unmarked(self._tool))

    @cached_property
    def _fields(self) -> list[SchemaField]:
        return fields_of(Binding(self._tool.name, self._tool).own_schema).fields

    @cached_property
    def _topic(self) -> list[str]:
        words = [word for word in self._name if word not in VERBS]
        # The server's name says nothing in `jira_search_issues`, but does in `orders_list_by_day`.
        is_prefix = self._name[:1] == words[:1] and set(words[:1]) <= set(
            words_of(self.server or "")
        )
        return words[1:] if words and is_prefix and not is_plural(words[0]) else words

    @cached_property
    def _named(self) -> frozenset[str]:
        return frozenset(stem(each[-1]) for each in subjects_of(self._topic))

    @cached_property
    def _in_words(self) -> dict[str, float]:
        """The evidence for each kind in the name, the description and a choice of types."""
        subjects = subjects_of(self._topic)
        lists = any(is_plural(each[-1]) for each in subjects)
        # The `movie_credits` of a person name movies.
        kinds = {word: HINTED for each in subjects if lists for word in noun_of(each[-2:-1])}
        kinds |= dict.fromkeys(self._described(lists), IMPLIED)
        is_general = not self._named - _KIND_WORDS or not self.words.isdisjoint(_KIND_WORDS)
        if is_general or (self.searches and not lists):
            kinds |= dict.fromkeys(self._offered(), IMPLIED)
        # `users_info` is about one user, and `get_user_id` exists to give the id.
        is_sure = (
            (lists and meaningful(self._topic[-1:]))
            or self.searches
            or "list" in self._name
            or self._name[-1:] == ["id"]
        )
        return kinds | dict.fromkeys(self._named, LISTED if is_sure else IMPLIED)

    def _described(self, name_lists: bool) -> set[str]:
        kinds: set[str] = set()
        for words in self._sentences[:1] if name_lists else self._sentences:
            has_verb = bool(words) and is_verb(words[0], READING | {"return"})
            for subject in subjects_of(words[1:] if has_verb else words):
                noun = noun_of(subject)
                if is_plural(subject[-1]) or self.words <= {OWN}:
                    kinds.add(noun[-1])
                # `tv_popular` returns "popular TV shows", while `user_settings` returns no users.
                if is_plural(subject[-1]) and not name_lists:
                    kinds |= self.words.intersection(noun)
        return kinds

    def _offered(self) -> set[str]:
        """Return the kinds that an argument such as `type` lets the caller choose from."""
        kinds: set[str] = set()
        for field in self._fields:
            if not _KIND_WORDS.isdisjoint(noun_of(words_of(field.name))[-1:]):
                choices = [word for each in field.choices for word in words_of(each)[-1:]]
                kinds.update(
                    noun_of(choices or ([] if self.words else words_of(field.description)))
                )
        return kinds
