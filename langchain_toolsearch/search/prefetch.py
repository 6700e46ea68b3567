"""Searches for a user's new message before the model is called."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import convert_to_messages

from ..errors import IndexUnavailableError, QueryError
from ..index.words import without_small_talk
from .loaded_state import prefetch_note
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


def prefetched(tools: ThreadTools, query: str) -> dict[str, Any] | None:
    """Return the state update that loads the query's hits, or None if there are no good ones."""
    try:
        found = SearchTurn(tools, ()).prefetch(query)
    except QueryError:
        return None
    except IndexUnavailableError as error:
        logger.warning("Nothing was prefetched: %s", error)
        return None
    notes = {"prefetched": [prefetch_note(query, each.name) for each in found]}
    return tools.update(found) | (notes if tools.search.learn else {}) if found else None
