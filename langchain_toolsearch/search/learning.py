"""With `learn=True`, a successful call teaches the index which query led to its tool."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from ..tools.binding import Binding
from ..tools.origins import origin
from .history import since_user_spoke
from .loaded_state import prefetch_note
from .outcome import report_in
from .prefetch import latest_request
from .thread import ThreadTools


def learn_from(tools: ThreadTools, called: Binding, history: Sequence[BaseMessage]) -> None:
    query = _query_that_found(called.name, tools, history)
    # A query of names alone finds its tools without help.
    if query and not tools.view.catalog.names_asked(query):
        tools.search.core.teacher.soon([(query, origin(called.source))])


def _query_that_found(name: str, tools: ThreadTools, messages: Sequence[BaseMessage]) -> str:
    """Look for a search since the user last spoke that found this tool, or else a prefetch."""
    for message in since_user_spoke(messages):
        if (report := report_in(message)) and any(hit["name"] == name for hit in report["hits"]):
            return report["query"]
    query = latest_request(messages)
    return query if prefetch_note(query, name) in tools.prefetch_notes else ""
