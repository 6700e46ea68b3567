"""A model request that stays right when later middleware changes its model or its messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AnyMessage

from ...search.offer import Offer
from ..clients import Target, target_of
from ..loading.base import LoadingMode, Rendering
from ..nesting import this_node
from .own_tools import AnyTool, name_of


@dataclass
class Plan:
    """What all versions of one request share."""

    offer: Offer
    way: LoadingMode | None
    latest: Rendering | None = None
    """Of the version that was made last, which is the one that a fallback or a router sends."""


@dataclass(frozen=True)
class _Version:
    plan: Plan
    target: Target | None = None
    history: Sequence[AnyMessage] = ()
    rendering: Rendering = field(default_factory=lambda: Rendering([], []))


@dataclass(init=False)
class SearchRequest(ModelRequest[Any]):
    """`override` builds a request anew from its fields, and so renders it again."""

    version: _Version | None = None

    def __init__(self, *, version: _Version, **given: Any) -> None:
        super().__init__(**given)
        self._render(version)

    @classmethod
    def of(cls, request: ModelRequest[Any], plan: Plan, **changes: Any) -> "SearchRequest":
        given = {each.name: getattr(request, each.name) for each in fields(ModelRequest)}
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
            new = _Version(
                old.plan, target, history, target.render(old.plan.offer, history, this_node())
            )
            object.__setattr__(self, "messages", list(new.rendering.messages))
            object.__setattr__(self, "tools", _tools(self.tools, old.rendering, new))
        old.plan.latest = new.rendering
        object.__setattr__(self, "version", new)


def _history(messages: Sequence[AnyMessage], old: _Version) -> list[AnyMessage]:
    """The messages without our rendering, but with what other middleware did to them."""
    if messages == old.rendering.messages:
        return list(old.history)
    own = {id(message) for message in old.history}
    inserted = [m for m in old.rendering.messages if m.type == "system" and id(m) not in own]
    originals = {message.id: message for message in old.history}
    sent = {message.id: message for message in old.rendering.messages if message.id}
    return [
        originals[message.id] if sent.get(message.id or "") == message else message
        for message in messages
        if message.type != "system" or message not in inserted
    ]


def _tools(tools: Sequence[AnyTool], old: Rendering, new: _Version) -> list[AnyTool]:
    """Our tools of the new rendering among the others. One that middleware took out stays out."""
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
