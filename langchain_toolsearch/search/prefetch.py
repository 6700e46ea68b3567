"""Searches for a user's new message before the model is called."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import convert_to_messages

from ..errors import IndexUnavailableError, QueryError
from ..index.words import without_small_talk
from .loaded_state import prefetch_note
from .needs import need_to_prefetch
from .options import DEFAULT_PREFETCH
from .outcome import SearchReport
from .search_notes import is_about_tools
from .search_tool import SearchTurn
from .thread import ThreadTools

logger = logging.getLogger(__name__)

# Around a pasted document, the request stands at the start or at the end.
_EACH_END = 1_000


def query_in(messages: Sequence[Any]) -> str:
    """Return what the user wrote since the model's last reply, without any small talk."""
    newest_first = (convert_to_messages([each])[0] for each in reversed(messages))
    latest = takewhile(lambda each: each.type in ("human", "system"), newest_first)
    text = "\n".join(reversed([each.text for each in latest if each.type == "human"]))
    if len(text) > 2 * _EACH_END:
        text = f"{text[:_EACH_END]}\n{text[-_EACH_END:]}"
    return without_small_talk(text)


def latest_request(messages: Sequence[Any]) -> str:
    """Return what the user last wrote, even if the model has replied since."""
    places = reversed(range(len(messages)))
    spoke = (at for at in places if convert_to_messages([messages[at]])[0].type == "human")
    return query_in(messages[: next(spoke, -1) + 1])


def prefetched(tools: ThreadTools, query: str) -> tuple[ThreadTools, list[SearchReport]]:
    """Load the confident matches for a user's words. The list has a report if a search was made."""
    search = tools.search
    if not query or is_about_tools(query):
        return tools, []
    tools = tools.needing(need_to_prefetch(search, query))
    # Unless the program asked for prefetch, no outside service may get the user's words.
    is_private = not (search.prefetch or search.searches_locally)
    try:
        outcome, report = SearchTurn(tools, ()).prefetch(
            query, search.prefetch or DEFAULT_PREFETCH, by_keywords=is_private
        )
    except QueryError:
        return tools, []
    except IndexUnavailableError as error:
        logger.warning("Nothing was prefetched: %s", error)
        return tools, []
    if not outcome.loaded:
        return tools, [report]
    update = tools.update(outcome.loaded)
    if search.learn:
        hits = (each for each in outcome.hits if each in outcome.loaded)
        update["prefetched"] = [prefetch_note(query, each.name) for each in hits]
    return tools.after(update), [report]
