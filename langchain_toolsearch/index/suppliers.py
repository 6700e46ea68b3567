"""Finds the tools that supply the ids which a search's hits require."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from langchain_core.tools import BaseTool

from ..tools.origins import origin
from .catalog import Allow, Lookup, tie_break
from .core import Hit, IndexCore
from .documents import Document
from .supply.candidates import candidates, profile
from .supply.phrases import Noun, noun_of, words_of
from .supply.profiles import ToolProfile

MAX_SUPPLIERS = 3
_MAX_IDS = 4


@dataclass(frozen=True)
class Supplier:
    """A tool that returns an id which another tool requires."""

    tool: BaseTool
    argument: str
    """The name of the argument that takes the id."""
    needed_by: BaseTool
    """The best-ranked hit that requires the id, or an earlier supplier that requires it."""


class _Fit(NamedTuple):
    document: Document
    score: float
    qualifiers: frozenset[str]
    """The words that narrow what the tool returns, as `popular` does in `list_popular_movies`."""


def suppliers(
    index: IndexCore, catalog: Lookup, query: str, hits: Sequence[Hit], allow: Allow | None
) -> list[Supplier]:
    """Return a few tools that are not among the hits and supply their ids, the most useful first.

    A supplier only reads, is on the server of the tool that needs it, and passes `allow`.
    """
    if catalog.names_asked(query):
        hits, query = [hit for hit in hits if hit.exact], ""
    asked = frozenset(noun_of(words_of(query)))
    loaded = {hit.tool.name for hit in hits}
    found: list[Supplier] = []
    settled: set[tuple[str | None, Noun]] = set()
    queue = deque((hit.tool, True) for hit in hits)
    while queue and len(found) < MAX_SUPPLIERS:
        tool, is_hit = queue.popleft()
        server = origin(tool).server
        for argument, nouns in profile(tool).ids[:_MAX_IDS]:
            for noun in nouns:
                if (server, noun) in settled:
                    break
                fits = _fits(index, catalog, tool, noun)
                if not (chosen := _chosen(fits, asked, loaded, allow)):
                    continue
                settled.add((server, noun))
                for each in chosen:
                    if each.name not in loaded:
                        loaded.add(each.name)
                        found.append(Supplier(each, argument, tool))
                        if is_hit:
                            queue.appendleft((each, False))
                break
    return found[:MAX_SUPPLIERS]


def _chosen(
    fits: list[_Fit], asked: frozenset[str], loaded: set[str], allow: Allow | None
) -> list[BaseTool]:
    """Return the best supplier for this query, and the best one for any query."""
    chosen = []
    for words in (asked, frozenset()):
        ranked = sorted(
            fits,
            key=lambda fit: (
                -fit.score - 1.5 * len(fit.qualifiers & words),
                fit.document.name not in loaded,
                tie_break(fit.document),
            ),
        )
        tools = (fit.document.tool for fit in ranked)
        chosen += [
            tool for tool in [next((t for t in tools if not allow or allow(t)), None)] if tool
        ]
    return chosen


def _fits(index: IndexCore, catalog: Lookup, tool: BaseTool, noun: Noun) -> list[_Fit]:
    server, needer = origin(tool).server, profile(tool)
    fits = []
    for document in candidates(index, catalog, server, noun[-1]):
        other = profile(document.tool)
        if document.name == tool.name or not (evidence := _evidence(other, noun)):
            continue
        qualifiers = other.words - needer.words - set(noun)
        if server is None and (qualifiers or evidence < 3) and noun[-1] not in other.result.others:
            continue
        own = {each.nouns[0][-1] for each in needer.ids}
        score = evidence + 0.5 * other.searches - 0.5 * len(qualifiers)
        score += 0.25 * len(other.words & (needer.words | set(noun)) - {noun[-1]})
        score -= sum(each.nouns[0][-1] not in own for each in other.ids)
        score -= 0 if other.searches else 0.25 * len(other.required - needer.required)
        fits.append(_Fit(document, score, qualifiers))
    return fits


def _evidence(tool: ToolProfile, noun: Noun) -> float:
    """Return how sure it is that the tool returns ids of this noun, or 0 if it does not."""
    kind, result = noun[-1], tool.result
    if not tool.reads or any(each.nouns[0][-1] == kind for each in tool.ids):
        return 0
    in_words = 3 if kind in tool.named else 2.5 if kind in tool.implied else 0
    if kind in result.main or (in_words and result.has_bare_id):
        return 5 + in_words / 3
    if kind in result.others:
        return 2 + in_words
    return 0 if result.is_exhaustive else in_words
