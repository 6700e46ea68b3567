"""Searches for a user's new message before the model is called."""

import logging
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall

from ..errors import IndexUnavailableError, QueryError
from ..index.strategies.hybrid import HybridStrategy
from ..index.words import without_small_talk
from .calls import Call
from .history import newest_first, since_user_spoke
from .loaded_state import prefetch_note
from .needs import need_to_prefetch
from .options import DEFAULT_PREFETCH, Options
from .outcome import SearchReport, report_in
from .search_notes import is_about_tools
from .search_tool import SearchTurn
from .thread import ThreadTools

logger = logging.getLogger(__name__)

# Around a pasted document, the request stands at the start or at the end.
_EACH_END = 1_000


def query_in(messages: Sequence[Any]) -> str:
    """Return what the user wrote since the model's last reply, if it asks for a task."""
    latest = takewhile(_is_input, newest_first(messages))
    text = "\n".join(reversed([each.text for each in latest if each.type == "human"]))
    if len(text) > 2 * _EACH_END:
        text = f"{text[:_EACH_END]}\n{text[-_EACH_END:]}"
    request = without_small_talk(text)
    return "" if is_about_tools(request) else request


def query_to_prefetch(search: Options, messages: Sequence[Any]) -> str:
    """Return what to search for before the model is sent these messages. It may be nothing."""
    return query_in(messages) if search.prefetch else ""


def latest_request(messages: Sequence[Any]) -> str:
    """Return what the user last wrote, even if the model has replied since."""
    return query_in(messages[: len(messages) - len(since_user_spoke(messages))])


def prefetched(
    tools: ThreadTools, query: str, history: Sequence[Any] = (), *, is_cautious: bool = False
) -> tuple[ThreadTools, list[SearchReport]]:
    """Load the confident matches for a user's words. The list has a report if a search was made.

    A cautious prefetch evicts no tool that `history` shows to be in use, and does not hold up the
    run for a server that the user has not named, or for an index that has just failed.
    """
    search = tools.search
    if not query or (is_cautious and search.prefetch_pause.is_on):
        return tools, []
    # Unless the program asked for prefetch, no outside service may get the user's words.
    is_private, strategy = not (search.prefetch or search.searches_locally), search.core.strategy
    if is_private:
        if not isinstance(strategy, HybridStrategy):
            return tools, []
        strategy = strategy.keywords
    tools = tools.needing(need_to_prefetch(search.core, query, is_cautious))
    in_use = _in_use(tools, history) if is_cautious else []
    try:
        outcome, report = SearchTurn(tools, in_use).prefetch(
            query, search.prefetch or DEFAULT_PREFETCH, strategy, is_cautious
        )
    except QueryError:
        return tools, []
    except IndexUnavailableError as error:
        logger.warning("Nothing was prefetched: %s", error)
        search.prefetch_pause.begin()
        return tools, []
    if outcome.found.keyword_only and not is_private:
        search.prefetch_pause.begin()
    if not outcome.loaded:
        return tools, [report]
    update = tools.update([*tools.called(in_use), *outcome.loaded])
    if search.learn:
        hits = (each for each in outcome.hits if each in outcome.loaded)
        update["prefetched"] = [prefetch_note(query, each.name) for each in hits]
    return tools.after(update), [report]


def _in_use(tools: ThreadTools, history: Sequence[Any]) -> list[Call]:
    """Return the model's calls for the user's previous message, whose tools must stay loaded.

    A search that no call followed counts as a call of each hit, since the model may have had to ask
    the user for an argument.
    """
    earlier = dropwhile(_is_input, newest_first(history))
    calls: list[Call] = []
    hits: list[ToolCall] = []
    for message in takewhile(lambda each: each.type != "human", earlier):
        calls += [c for c in tools.unwrap(getattr(message, "tool_calls", ())) if not c.is_search]
        if not calls and (report := report_in(message)):
            hits += [ToolCall(name=hit["name"], args={}, id=None) for hit in report["hits"]]
    return calls + tools.unwrap(hits)


def _is_input(message: BaseMessage) -> bool:
    return message.type in ("human", "system")
