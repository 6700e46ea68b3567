"""Converts the threads that earlier releases stored, or that began without us, as they are read.

No other module knows an old form. `tests/stored/` has samples of each.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from ..index.catalog import Lookup
from ..index.documents import Document, same_tool
from ..index.user_catalog import Need
from ..search import prompts
from ..search.calls import Call
from ..search.history import stored_call, unwrapped
from ..search.loaded_state import other_names
from ..search.options import Options
from ..search.thread import ThreadTools
from ..search.turn import Turn
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.valid_names import RESERVED

_RENAMED = "toolsearch_renamed"
"""The middleware of 0.1.0 stored each call under its tool's original name. This key of the
message's `response_metadata` has `[bound name, whether dispatched]` by call id."""


def current_tools(tools: ThreadTools) -> ThreadTools:
    """Earlier releases did not always record an offer. They then offered all that state names."""
    loaded = tools.state
    if not loaded or loaded.get("offered") is not None:
        return tools
    digests = tools.digests
    offered = {name: digests.get(name, "") for name in other_names(loaded)}
    return tools.after(loaded | {"offered": offered})


def has_a_task_per_call(loaded: dict[str, Any]) -> bool:
    """A turn that 0.1.0 began ends in one task, where its sub-agents have their checkpoints."""
    return "offered" in loaded or not loaded


def current_plan(
    plan: dict[str, Any], plan_for: Callable[[list[int]], dict[str, Any]]
) -> dict[str, Any]:
    """An approval plan of 0.1.0 has only the positions of its calls."""
    return plan if "seals" in plan else plan_for(plan["asked"])


def current_message(message: AIMessage) -> AIMessage:
    """Return the message with each call under the name that the model used."""
    if _RENAMED not in message.response_metadata:
        return message
    metadata = dict(message.response_metadata)
    renamed = metadata.pop(_RENAMED)
    calls = [stored_call(call, message) for call in message.tool_calls]
    calls = [
        Call(c.id, renamed[c.id][0], c.args, renamed[c.id][1]) if c.id in renamed else c
        for c in calls
    ]
    return unwrapped(message.model_copy(update={"response_metadata": metadata}), calls)


def current_call(call: Call, record: Mapping[str, Any]) -> Call:
    """Do the same for a call of the turn that 0.1.0 left under way, whose record has the names."""
    stored, name, dispatched = record.get("renamed", {}).get(str(call.id), (None, "", False))
    return replace(call, name=name, dispatched=dispatched) if stored == call.name else call


def current_record(record: Mapping[str, Any]) -> tuple[Any, Collection[str]]:
    """Return the turn's record, and the calls that 0.1.0 noted as approved by their ids alone."""
    if "renamed" not in record:
        return record, ()
    return {key: value for key, value in record.items() if key != "renamed"}, record["approved"]


def may_wait_for_us(search: Options, guarded: Iterable[str], own: Iterable[Any]) -> bool:
    """Say whether a thread may be paused in our approval step, though no `needs_approval` is set.

    0.1.0 asked there in place of a `HumanInTheLoopMiddleware`, if one of the agent's `own` tools
    had the name of an indexed one.
    """
    names = {getattr(tool, "name", getattr(tool, "__name__", None)): tool for tool in own}
    return any(
        document.origin.server and document.tool is not names[name]
        for name in guarded
        if name in names
        for document in search.core.catalog.namesakes(name)
    )


ADOPTED: Mapping[str, Any] = {"others": [], "shared": [], "approved": [], "is_earlier": True}
"""The record of a turn whose calls were made before the agent had our middleware."""


class AdoptedTurn(Turn):
    """A turn for which we offered nothing. Each call gets the one tool that it can have meant."""

    guarded: Collection[str] = ()
    """The names for which a `HumanInTheLoopMiddleware` has a rule."""

    @staticmethod
    def is_for(record: Mapping[str, Any]) -> bool:
        return bool(record.get("is_earlier"))

    def resolve(self, call: Call) -> Call:
        if call.name in RESERVED:
            return super().resolve(call)
        tools, own = self.tools, self.own.get(call.name)
        tools = tools.needing(Need(required=tools.view.unlisted))
        documents = _called(tools.view.catalog, call.name)
        sources = [each.tool for each in documents]
        if given := tools.search.always.get(call.name):
            documents, sources = [], [given.source]
        if own is not None:
            documents, sources = [], [each for each in sources if same_tool(each, own)][:1]
            if not sources:
                return call
        if not sources or not any(map(tools.allows, sources)):
            return call.refused(prompts.UNKNOWN)
        # A server that has not listed its tools may have been the one to offer that name.
        unlisted = {*tools.view.down, *tools.view.signed_out} - set(tools.view.catalog.servers())
        if len(sources) > 1 or (unlisted and any(each.origin.server for each in documents)):
            return call.refused(prompts.MAY_HAVE_CHANGED)
        # A rule under another of the tool's names has not seen this call.
        names = (sources[0].name, origin(sources[0]).name)
        if call.name not in self.guarded and any(name in self.guarded for name in names):
            return call.refused(prompts.NOT_APPROVED)
        return replace(call, binding=Binding(call.name, sources[0]))

    def has_missed_approval(self, call: Call) -> bool:
        """Say whether the call was already past the place of the approval step when that came."""
        call = self.resolve(call)
        return not call.refusal and self.objection(call) == prompts.NOT_APPROVED


def _called(catalog: Lookup, name: str) -> list[Document]:
    """Other clients give a tool its server's name for it, or put the server and `_` before that."""
    paths = [f"{name[:at]}/{name[at + 1 :]}" for at, letter in enumerate(name) if letter == "_"]
    found = (each for key in (name, *paths) for each in catalog.find(key))
    return list(dict.fromkeys([*catalog.namesakes(name), *found]))
