"""`learn=True`: which requests a successful call has served."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from ..tools.origins import origin
from ..tools.valid_names import SEARCH_TOOL
from .calls import Call
from .loaded_state import field_of, prefetch_note
from .prefetch import query_in
from .thread import ThreadTools


def learn_from(
    tools: ThreadTools, call: Call, outputs: Sequence[Any], state: Any, key: str = "messages"
) -> None:
    """`outputs` are the messages and commands that the call gave."""
    if not tools.search.learn or not call.binding or not _succeeded(call, outputs, key):
        return
    catalog, tool = tools.view.catalog, call.binding.source
    queries = _queries(tools, call.name, convert_to_messages(field_of(state, key)))
    # A query of names alone finds its tools without help.
    if lessons := [(q, origin(tool)) for q in queries if not catalog.names_asked(q)]:
        tools.search.core.teacher.soon(lessons)


def _succeeded(call: Call, outputs: Sequence[Any], key: str) -> bool:
    commands = (each for each in outputs if isinstance(each, Command))
    messages = [*outputs, *(m for each in commands for m in field_of(each.update, key, ()))]
    return any(
        isinstance(each, ToolMessage) and each.tool_call_id == call.id and each.status != "error"
        for each in messages
    )


def _queries(tools: ThreadTools, name: str, messages: Sequence[BaseMessage]) -> list[str]:
    """Since the user last spoke: the latest search that found this tool, or else the prefetch."""
    for at in reversed(range(len(messages))):
        message = messages[at]
        if message.type == "human":
            query = query_in(messages[: at + 1])
            return [query] if prefetch_note(query, name) in tools.prefetch_notes else []
        report = getattr(message, "artifact", None) if message.name == SEARCH_TOOL else None
        if isinstance(report, dict) and any(hit["name"] == name for hit in report.get("hits", ())):
            return [report["query"]]
    return []
