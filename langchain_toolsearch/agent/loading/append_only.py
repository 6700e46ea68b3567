"""The loading modes that put definitions in the history, so that each request extends the last.

Each reply has a note of what its request added and removed. A later request repeats that change
in the same place, but only if the history before it is still the same. After a summary, a trim or
an edit it is not. The cache is then lost anyway, so we leave out the change, and the thinking that
Claude bound to the old history. Loaded tools that the request lacks are added at its end.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple
from zlib import crc32

from langchain_core.messages import AIMessage, AnyMessage

from ...search import prompts
from ...search.offer import NOTE, Offer, frozen, name_in, thawed
from ...tools.valid_names import SEARCH_TOOL
from .mode import LoadingMode, Recipient, Rendering
from .notes import Texts, extended
from .thinking import thinks, without_thinking


class Change(NamedTuple):
    """What a request tells the model about its tools, at one place in the history."""

    added: Sequence[str] = ()
    """Definitions, as JSON text."""
    removed: Sequence[str] = ()
    """Names of tools that the model may no longer use."""
    restored: Sequence[str] = ()
    """Names of removed tools that are back, with the definition that the history shows."""


class AppendOnlyMode(LoadingMode):
    removes: ClassVar[bool] = False
    """True if the API can withdraw a tool. Either way, we refuse a call that may not run."""

    @abstractmethod
    def announce(self, messages: list[AnyMessage], change: Change, wording: str) -> str | None:
        """Add the change to the end of `messages`, which is a user's message or a tool's result.

        Returns the text that was appended to a message, or None if a new message was added.
        """

    def replayed(self, message: AIMessage, added: Collection[str]) -> AIMessage:
        """Return an earlier reply as it is sent. `added` names the tools that the history added."""
        return message

    def quoted(self, message: AnyMessage) -> Mapping[str, str]:
        """Return the definitions in a message's own text that the model can use, by name."""
        return {}

    def render(self, offer: Offer, messages: Sequence[AnyMessage], reader: Recipient) -> Rendering:
        request = _RequestBuilder(self, reader)
        request.extend(messages)
        return request.finish(offer)


class _RequestBuilder:
    """A request that is being built, one message of the history at a time."""

    def __init__(self, mode: AppendOnlyMode, reader: Recipient) -> None:
        self._mode, self._reader, self._texts = mode, reader, Texts(reader.stored)
        self._messages: list[AnyMessage] = []
        self._appended: list[str] = []
        # With this start, the notes of another mode or another agent never match.
        self._checksum = crc32(f"{mode.name} {reader.agent}".encode(errors="replace"))
        self._opening: dict[str, list[str]] = {}
        self._shown: dict[str, str] = {}
        self._added: set[str] = set()
        self._removed: set[str] = set()

    def extend(self, history: Sequence[AnyMessage]) -> None:
        """Add the history. This runs at each step, so a plain message costs as little as it can."""
        sent, checks_prefix, summed = self._messages, self._reader.checks_prefix, 0
        for message in history:
            if message.type == "ai":
                is_repeated = False
                if NOTE in message.response_metadata:
                    self._checksum = extended(self._checksum, sent[summed:])
                    is_repeated = self._repeat(message)
                    # What `_repeat` has just inserted is no part of the history's checksum.
                    summed = len(sent)
                if checks_prefix and not is_repeated:
                    message = without_thinking(message)
                if self._added:
                    message = self._mode.replayed(message, self._added)
            elif message.name == SEARCH_TOOL:
                self._shown.update(self._mode.quoted(message))
            sent.append(message)
        self._checksum = extended(self._checksum, sent[summed:])

    def finish(self, offer: Offer) -> Rendering:
        """Add what the history lacks of this offer, and write the note that says so."""
        own = {frozen(tool): tool for tool in (offer.search, *self._mode.own_tools)}
        standing = {frozen(tool): tool for tool in offer.standing}
        note: dict[str, Any] = {"checksum": self._checksum}
        if not self._opening:
            # The wording is stored too, because a later release may word it differently.
            self._open(
                {"wording": [prompts.READY_TO_DISPATCH], "own": [*own], "standing": [*standing]}
            )
            note["opening"] = self._texts.put_lists(self._opening)
        change = self._change_to([*standing, *map(frozen, offer.loaded)], offer)
        if any(change) and self._ends_a_turn():
            self._announce(change)
            note["change"] = self._texts.put_lists(change._asdict())
        if self._texts.new:
            note["texts"] = self._texts.new
        current = own | standing
        texts = [*self._opening["own"], *self._opening.get("standing", ())]
        tools = [self._reader.bound(current.get(text) or thawed(text)) for text in texts]
        return Rendering(tools, self._messages, note, self._appended)

    def _repeat(self, reply: AIMessage) -> bool:
        """Repeat what the request for this reply added. Return False if it cannot be repeated."""
        note = reply.response_metadata[NOTE]
        self._texts.known.update(note.get("texts", ()))
        if note.get("checksum") != self._checksum:
            return False
        if "opening" not in note and "change" not in note:
            return True
        # Clients leave out an empty reply, and a change may stand only before a reply.
        if not (reply.tool_calls or reply.text.strip() or thinks(reply)):
            return False
        try:
            opening, change = (self._texts.get_lists(note.get(k)) for k in ("opening", "change"))
        except KeyError:
            return False
        if opening:
            self._open(opening)
        if change:
            self._announce(Change(**change))
        keys = f"{note.get('opening')} {note.get('change')}"
        self._checksum = crc32(keys.encode(), self._checksum)
        return True

    def _change_to(self, wanted: Sequence[str], offer: Offer) -> Change:
        """An evicted tool is left as it is, because removing it would save no tokens."""
        offered, shown = {name_in(text): text for text in wanted}, self._shown
        others = [name for name in shown if name not in offered and name not in self._removed]
        return Change(
            [text for name, text in offered.items() if shown.get(name) != text],
            [name for name in others if not offer.may_load(name)] if self._mode.removes else [],
            [
                name
                for name, text in offered.items()
                if name in self._removed and shown[name] == text
            ],
        )

    def _open(self, opening: dict[str, list[str]]) -> None:
        self._opening = opening
        self._shown |= {name_in(text): text for text in opening.get("standing", ())}

    def _announce(self, change: Change) -> None:
        if text := self._mode.announce(self._messages, change, *self._opening["wording"]):
            self._appended.append(text)
        added = {name_in(text): text for text in change.added}
        self._added |= added.keys() - self._shown.keys()
        self._shown |= added
        self._removed = self._removed.union(change.removed).difference(added, change.restored)

    def _ends_a_turn(self) -> bool:
        kinds = (message.type for message in reversed(self._messages) if message.type != "system")
        return next(kinds, None) in ("human", "tool")
