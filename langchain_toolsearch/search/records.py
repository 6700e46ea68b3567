"""Keeps what a thread's prefetches returned, and reads it back along with its searches.

A search's report is the artifact of its result. A prefetch has no result, so the reply that
follows it has its report. That report leaves out the query, so that whoever deletes or redacts a
user's message need not look for a copy.
"""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import convert_to_messages

from .loaded_state import KEY, field_of
from .outcome import SearchReport, report_in
from .prefetch import latest_request

_ON_REPLY = "toolsearch_prefetches"
_IN_STATE = "prefetches"
# Every change to `loaded_tools` stores all of it again.
_MOST_IN_STATE = 20


def searches_in(state: object, *, messages_key: str = "messages") -> list[SearchReport]:
    """Return what each search and prefetch of a thread returned, the oldest first.

    Args:
        state: What `invoke` returned, or the `values` of `get_state`.
        messages_key: Where the state holds the messages.
    """
    if (given := field_of(state, messages_key)) is None:
        raise ValueError(
            f"The state has no {messages_key!r} key. Pass what invoke returned, or "
            "get_state(config).values of a thread that has run, or set messages_key= to yours."
        )
    messages = convert_to_messages(given)
    by_message = (field_of(state, KEY) or {}).get(_IN_STATE, {})
    reports: list[SearchReport] = []
    for at, message in enumerate(messages):
        for stored in message.response_metadata.get(_ON_REPLY) or by_message.get(message.id, ()):
            query = latest_request(messages[: at + 1])
            reports.append(cast("SearchReport", {"query": query, **stored}))
        reports += filter(None, [report_in(message)])
    return reports


def for_reply(prefetches: Sequence[SearchReport]) -> dict[str, Any]:
    """Return what to add to the `response_metadata` of the reply after these prefetches."""
    return {_ON_REPLY: _without_queries(prefetches)} if prefetches else {}


def for_state(
    prefetches: Sequence[SearchReport], loaded: dict[str, Any], messages: Sequence[Any]
) -> dict[str, Any]:
    """Return what to add to `loaded_tools` in a graph whose replies we never see."""
    if not prefetches or not (message_id := field_of(messages[-1], "id")):
        return {}
    by_message = loaded.get(_IN_STATE, {}) | {message_id: _without_queries(prefetches)}
    return {_IN_STATE: dict(list(by_message.items())[-_MOST_IN_STATE:])}


def _without_queries(reports: Sequence[SearchReport]) -> list[dict[str, Any]]:
    return [{key: value for key, value in each.items() if key != "query"} for each in reports]
