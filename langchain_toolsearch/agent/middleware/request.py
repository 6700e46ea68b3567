"""A model request that is rendered again when later middleware changes its model or messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AnyMessage

from ...search.offer import Offer
from ...search.own_tools import AnyTool, name_of
from ...waiting import is_on_a_loop
from ..clients import Target, target_of
from ..loading.mode import LoadingMode, Rendering

_FIELDS = [each.name for each in fields(ModelRequest)]


@dataclass
class Plan:
    """What all versions of one request share. Each `override` makes a version."""

    offer: Offer
    way: LoadingMode | None
    latest: Rendering | None = None
    """The rendering of the last version, which is the one that a fallback or a router sends."""
    tools: Sequence[AnyTool] = ()
    """The tools of that version."""

    def removed(self) -> list[str]:
        """Return the names of our tools that later middleware has taken out of the request."""
        sent = set(map(name_of, self.tools))
        return (
            [tool.name for tool in self.latest.tools if tool.name not in sent]
            if self.latest
            else []
        )


@dataclass(frozen=True)
class _Version:
    plan: Plan
    target: Target | None = None
    history: Sequence[AnyMessage] = ()
    rendering: Rendering = field(default_factory=lambda: Rendering([], []))


@dataclass(init=False)
class SearchRequest(ModelRequest[Any]):
    """Holds our tools and rendered messages. `override` calls `__init__`, which renders."""

    version: _Version | None = None

    def __init__(self, *, version: _Version, **given: Any) -> None:
        super().__init__(**given)
        self._render(version)

    @classmethod
    def of(cls, request: ModelRequest[Any], plan: Plan, **changes: Any) -> "SearchRequest":
        given = {name: getattr(request, name) for name in _FIELDS}
        return cls(version=_Version(plan), **given | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self.version:
            self._render(self.version)

    def _render(self, old: _Version) -> None:
        format_ = self.response_format
        may_be_strict = bool(self.model_settings.get("strict")) or not (
            format_ is None or isinstance(format_, ToolStrategy)
        )
        target = target_of(
            self.model, old.plan.way, may_be_strict=may_be_strict, settings=self.model_settings
        )
        new = old
        if target != old.target or self.messages != old.rendering.messages:
            history = _history(self.messages, old)
            offer = old.plan.offer._replace(may_load=partial(_may_load, old.plan.offer))
            rendering = target.render(offer, history, self.state["messages"])
            new = _Version(old.plan, target, history, rendering)
            object.__setattr__(self, "messages", list(new.rendering.messages))
            object.__setattr__(self, "tools", _tools(self.tools, old.rendering, new))
        old.plan.latest, old.plan.tools = new.rendering, self.tools
        object.__setattr__(self, "version", new)


def _may_load(offer: Offer, name: str) -> bool:
    """Later middleware may render on the event loop, where we cannot wait for an async `allow`.

    A tool that has not been asked about then counts as hidden.
    """
    try:
        return offer.may_load(name)
    except TypeError:
        if is_on_a_loop():
            return False
        raise


def _history(messages: Sequence[AnyMessage], old: _Version) -> Sequence[AnyMessage]:
    """Undo our rendering of the messages, and keep what other middleware did to them."""
    if old.target is None:
        return messages
    if messages == old.rendering.messages:
        return old.history
    own = {id(message) for message in old.history}
    ours = [message for message in old.rendering.messages if id(message) not in own]
    inserted = [message for message in ours if message.type == "system"]
    changed = {message.id: message for message in ours}
    places = {message.id: at for at, message in enumerate(old.history) if message.id}
    history: list[AnyMessage] = []
    called: set[str | None] = set()
    for message in messages:
        if message.type == "system" and message in inserted:
            continue
        at = places.get(message.id or "")
        if at and message.type == "tool" and message.tool_call_id not in called:
            # A trim also counts the messages that we inserted, and so may cut off this one's call.
            start = next((i for i in range(at, -1, -1) if old.history[i].type == "ai"), at)
            history += old.history[start:at]
            called |= _call_ids(old.history[start])
        called |= _call_ids(message)
        if at is not None and message.id in changed and changed[message.id] == message:
            history.append(old.history[at])
        else:
            history.append(_without(message, old.rendering.appended))
    return history


def _call_ids(message: AnyMessage) -> set[str | None]:
    return {call["id"] for call in message.tool_calls} if message.type == "ai" else set()


def _without(message: AnyMessage, appended: Sequence[str]) -> AnyMessage:
    """Take the texts that we appended out of a message that other middleware has edited."""
    whole = message.text if appended and message.type != "ai" else ""
    if not (texts := [each for each in appended if each in whole]):
        return message

    def cut(part: str) -> str:
        for text in texts:
            part = part.replace(f"\n\n{text}", "").replace(text, "")
        return part

    content: Any = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": cut(content)})
    blocks = ({"type": "text", "text": b} if isinstance(b, str) else b for b in content)
    shorter = (b | {"text": cut(b["text"])} if "text" in b else b for b in blocks)
    return message.model_copy(update={"content": [b for b in shorter if b.get("text") != ""]})


def _tools(tools: Sequence[AnyTool], old: Rendering, new: _Version) -> list[AnyTool]:
    """Put the new rendering's tools among the others. A tool that middleware removed stays out."""
    before = {tool.name: tool for tool in old.tools}
    present = {name_of(tool): tool for tool in tools}
    theirs = [tool for tool in tools if name_of(tool) not in before]
    ours = [
        present[tool.name] if tool is before.get(tool.name) else tool
        for tool in new.rendering.tools
        if tool.name in present or tool.name not in before
    ]
    own = [new.plan.offer.search, *(new.target.mode.own_tools if new.target else ())]
    first = {tool.name for tool in own}
    if clash := first.intersection(map(name_of, theirs)):
        raise ValueError(f"ToolIndexMiddleware needs the name {clash.pop()}. Rename yours.")
    leading = [tool for tool in ours if name_of(tool) in first]
    return [*leading, *theirs, *ours[len(leading) :]]
