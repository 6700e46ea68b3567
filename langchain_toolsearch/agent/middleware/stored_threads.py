"""Opening threads of 0.1.0, whose middleware stored each call under its tool's original name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from ...index.tool_index import IndexCore
from ...search.calls import Call

RENAMED = "toolsearch_renamed"
"""In an AI message's `response_metadata`: by call id, `[bound name, whether dispatched]`."""


def with_bound_names(calls: Sequence[Call], message: AIMessage) -> list[Call]:
    renamed = message.response_metadata.get(RENAMED, {})
    return [
        replace(call, name=names[0], dispatched=names[1])
        if (names := renamed.get(call.id))
        else call
        for call in calls
    ]


def with_bound_name(call: Call, turn: Mapping[str, Any]) -> Call:
    """For the turn that was under way. Its record is in state, where nothing can have lost it."""
    stored, name, dispatched = turn.get("renamed", {}).get(str(call.id), (None, "", False))
    return replace(call, name=name, dispatched=dispatched) if stored == call.name else call


def was_approved(call: Call, turn: Mapping[str, Any]) -> bool:
    return "renamed" in turn and call.id in turn["approved"]


def may_wait_for_us(index: IndexCore, guarded: Iterable[str], own: Iterable[Any]) -> bool:
    """Whether a thread may be paused in our approval step, though there is no `needs_approval`.

    0.1.0 asked there in place of a guard, if the agent's own tool had an indexed one's name.
    """
    names = {getattr(tool, "name", getattr(tool, "__name__", None)): tool for tool in own}
    return any(
        document.origin.server and document.tool is not names[name]
        for name in guarded
        if name in names
        for document in index.catalog.namesakes(name)
    )
