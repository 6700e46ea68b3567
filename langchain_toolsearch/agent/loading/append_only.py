"""The ways in which each request extends the one before.

Each reply carries a note of what its request added and removed, in no provider's terms. A request
is rebuilt from the notes that the history still has, and what they lack is added at its end. So a
summary, a trim, another provider and a history that is passed in by hand need no special care.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from langchain_core.messages import AIMessage, AnyMessage

from ...search import prompts
from ...search.offer import DISPATCHER, Offer, frozen, thawed
from .base import LoadingMode, Recipient, Rendering

NOTE = "toolsearch_sent"
"""The key in an AI message's `response_metadata`."""

Definitions = dict[str, str]
"""By name, each as the JSON text that was sent."""

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


class AppendOnlyMode(LoadingMode):
    removes: ClassVar[bool] = False
    """If not, a tool stays in sight, and a call of it is refused by us."""

    @abstractmethod
    def announce(
        self, messages: list[AnyMessage], added: Definitions, removed: list[str], wording: str
    ) -> None:
        """Change the end of `messages`, which is a user's or a tool's turn."""

    def replayed(self, message: AIMessage, added: Collection[str]) -> AIMessage:
        """A past reply as it is sent again, when these tools came in mid-conversation."""
        return message

    def render(self, offer: Offer, messages: Sequence[AnyMessage], reader: Recipient) -> Rendering:
        offered = {tool.name: frozen(tool) for tool in (*offer.standing, *offer.loaded)}
        start, opening = _opening_in(messages, reader.agent)
        note: dict[str, Any] = {"way": self.name, "agent": reader.agent}
        if opening is None:
            opening = note["opening"] = _new_opening(offer, messages)
        tools = [opening["search"], *([opening["dispatcher"]] if self.own_tools else [])]
        tools += opening["standing"].values()
        noted: Definitions = dict(opening["standing"])
        shown, sent = dict(noted), list[AnyMessage]()

        def catch_up(wanted: Definitions) -> None:
            added = {name: text for name, text in wanted.items() if shown.get(name) != text}
            removed = [name for name in shown if name not in wanted] if self.removes else []
            if (added or removed) and _ends_a_turn(sent):
                self.announce(sent, added, removed, opening["wording"])
                shown.update(added)
                for name in removed:
                    del shown[name]

        for at, message in enumerate(messages):
            if isinstance(message, AIMessage):
                past = _note_of(message, reader.agent) if at >= start else {}
                noted |= past.get("added", {})
                for name in past.get("removed", ()):
                    noted.pop(name, None)
                if reader.checks_prefix and past.get("way") != self.name:
                    message = _without_thinking(message)
                # Clients leave an empty reply out.
                if past and (message.tool_calls or message.text.strip() or _thinks(message)):
                    catch_up(noted)
                message = self.replayed(message, shown.keys() - opening["standing"].keys())
            sent.append(message)
        catch_up(offered)

        if added := {name: text for name, text in offered.items() if noted.get(name) != text}:
            note["added"] = added
        if removed := [name for name in noted if name not in offered]:
            note["removed"] = removed
        current = {offered[tool.name]: tool for tool in offer.standing}
        return Rendering([reader.narrow(current.get(t) or thawed(t)) for t in tools], sent, note)


def _new_opening(offer: Offer, messages: Sequence[AnyMessage]) -> dict[str, Any]:
    """All that a later release might word otherwise is in it."""
    return {
        "first": _first(messages),
        "search": frozen(offer.search),
        "dispatcher": frozen(DISPATCHER),
        "wording": prompts.READY_TO_DISPATCH,
        "standing": {tool.name: frozen(tool) for tool in offer.standing},
    }


def _opening_in(messages: Sequence[AnyMessage], agent: str) -> tuple[int, dict[str, Any] | None]:
    """The latest opening that was sent with this start of the history, and where it stands."""
    first = _first(messages)
    for at in reversed(range(len(messages))):
        opening = _note_of(messages[at], agent).get("opening")
        if opening and opening["first"] == first:
            return at, opening
    return len(messages), None


def _first(messages: Sequence[AnyMessage]) -> str:
    text = next((message.text for message in messages if message.type != "system"), "")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _note_of(message: AnyMessage, agent: str) -> Mapping[str, Any]:
    note: Mapping[str, Any] = message.response_metadata.get(NOTE) or {}
    return note if note.get("agent") == agent else {}


def _ends_a_turn(messages: Sequence[AnyMessage]) -> bool:
    kinds = (message.type for message in reversed(messages) if message.type != "system")
    return next(kinds, None) in ("human", "tool")


def _thinks(message: AIMessage) -> bool:
    return any(isinstance(each, dict) and each.get("type") in _THINKING for each in message.content)


def _without_thinking(message: AIMessage) -> AIMessage:
    """Thinking is bound to the request that caused it, and that request is not being repeated."""
    if isinstance(message.content, str) or not _thinks(message):
        return message
    kept = [b for b in message.content if not isinstance(b, dict) or b.get("type") not in _THINKING]
    return message.model_copy(update={"content": kept})
