"""Fits the tool results of a request to what one provider's API takes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from ..digests import digest
from .images import MAX_SIDE_AMONG_MANY, image_facts
from .results import described, link_in, media_kind, with_original

WITHHELD = "toolsearch_withheld"
"""The key in the `response_metadata` of a result that was stored without some of its media."""

_MANY_IMAGES = 20
_CACHE_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_NO_REPLY = "[No reply was given.]"


class ResultFormat(NamedTuple):
    """What an API takes from tools. The defaults are what every API takes."""

    media: frozenset[str] = frozenset()
    takes_blocks: bool = False
    """If False, a result is one string."""
    is_claude: bool = False
    """If True, an error holds only text, and each image must be whole and of a limited size."""
    needs_reply: bool = False
    """If True, a user's message may not directly follow a result."""
    needs_bytes: bool = False
    """If True, media may not be given as a link."""
    # These limits are for a whole request. Media is measured as base64 text.
    max_media: int = 500
    max_files: int = 500
    max_bytes: int = 40_000_000

    def shared_with(self, other: "ResultFormat") -> "ResultFormat":
        """Return the format that both APIs take."""
        return ResultFormat(
            self.media & other.media,
            self.takes_blocks and other.takes_blocks,
            self.is_claude or other.is_claude,
            self.needs_reply or other.needs_reply,
            self.needs_bytes or other.needs_bytes,
            min(self.max_media, other.max_media),
            min(self.max_files, other.max_files),
            min(self.max_bytes, other.max_bytes),
        )


class _Attachment(NamedTuple):
    """A block of media, and where it is in a request."""

    message: int
    block: int
    is_file: bool
    length: int
    is_large: bool


def fitted(messages: Sequence[AnyMessage], accepted: ResultFormat) -> Sequence[AnyMessage]:
    """Return the messages with a line of text in place of each block that would be rejected.

    If the request as a whole has too much media, the oldest media in the results is left out.
    """
    if accepted.needs_reply:
        messages = _with_replies(messages)
    sent, with_blocks = list(messages), []
    for at, message in enumerate(messages):
        if message.type == "tool":
            if message.response_metadata:
                message = _restored(message)
            if isinstance(message.content, list):
                sent[at] = _fitted_result(message, accepted)
                with_blocks.append(at)
        elif message.type == "human" and isinstance(message.content, list):
            with_blocks.append(at)
    for each in _surplus(sent, with_blocks, accepted, first_changeable=0) if accepted.media else ():
        sent[each.message] = _without(sent[each.message], each.block)
    return sent


def fitted_after(
    history: Sequence[AnyMessage], result: ToolMessage, accepted: ResultFormat
) -> ToolMessage:
    """Fit one result, to be stored after a history that cannot be changed.

    If any media is left out, the artifact keeps the original content, and `fitted` puts the media
    back for a model that takes it.
    """
    fit = _fitted_result(result, accepted)
    if not (media := sum(1 for block in result.content if media_kind(block))):
        return fit
    sent = [*history, fit]
    for each in _surplus(sent, range(len(sent)), accepted, first_changeable=len(history)):
        fit = _without(fit, each.block)
    if sum(1 for block in fit.content if media_kind(block)) == media:
        return fit
    artifact = with_original(result.artifact, result.content)
    is_in_artifact = isinstance(artifact, dict) and artifact["content"] == result.content
    note = {"digest": _digest(fit), "content": None if is_in_artifact else result.content}
    metadata = result.response_metadata | {WITHHELD: note}
    return fit.model_copy(update={"artifact": artifact, "response_metadata": metadata})


def _restored(result: ToolMessage) -> ToolMessage:
    """Undo `fitted_after`, unless someone has edited the result or removed its artifact since."""
    note = result.response_metadata.get(WITHHELD)
    if not note or note["digest"] != _digest(result):
        return result
    artifact = result.artifact if isinstance(result.artifact, dict) else {}
    content = note["content"] or artifact.get("content")
    return result.model_copy(update={"content": content}) if content else result


def _digest(result: ToolMessage) -> str:
    return digest(result.text, 12)


def _fitted_result(result: ToolMessage, accepted: ResultFormat) -> ToolMessage:
    blocks: list[Any] = [
        described(block) if _is_rejected(block, result, accepted) else block
        for block in result.content
    ]
    # Whoever marks a block for caching knows that the API takes blocks.
    if not accepted.takes_blocks and not any(_is_marked(block) for block in blocks):
        return result.model_copy(update={"content": _joined(blocks)})
    return result if blocks == result.content else result.model_copy(update={"content": blocks})


def _is_rejected(block: Any, result: ToolMessage, accepted: ResultFormat) -> bool:
    if (kind := media_kind(block)) is None:
        return False
    if kind not in accepted.media or (accepted.is_claude and result.status == "error"):
        return True
    if not (encoded := _encoded(block)):
        return accepted.needs_bytes and bool(link_in(block))
    if not accepted.is_claude or kind != "image":
        return False
    facts = image_facts(encoded)
    return facts is None or block.get("mime_type", facts.mime_type) != facts.mime_type


def _is_marked(block: Any) -> bool:
    return isinstance(block, dict) and not (
        _CACHE_MARKERS.isdisjoint(block) and _CACHE_MARKERS.isdisjoint(block.get("extras") or ())
    )


def _joined(blocks: Sequence[Any]) -> str:
    """Join blocks as text, with a line break wherever two would run together."""
    parts: list[str] = []
    for block in blocks:
        text = block.get("text") if isinstance(block, dict) else block
        if not isinstance(text, str):
            text = json.dumps(block, ensure_ascii=False, default=str)
        if parts and not (parts[-1][-1:].isspace() or text[:1].isspace()):
            parts.append("\n")
        parts.append(text)
    return "".join(parts)


def _surplus(
    messages: Sequence[AnyMessage],
    places: Sequence[int],
    accepted: ResultFormat,
    *,
    first_changeable: int,
) -> list[_Attachment]:
    """Choose the media to leave out, by replaying how the conversation grew.

    Changing an old message ends the prompt cache. So when a limit is passed, old media is dropped
    until half of the limit is free, and the requests that follow change nothing more for a while.
    """
    kept: list[_Attachment] = []
    dropped: list[_Attachment] = []
    for at in places:
        if not (new := _attachments(messages[at], at, accepted)):
            continue
        kept += new
        if _fits(kept, accepted, share=1):
            continue
        ours = [
            e for e in kept if e.message >= first_changeable and messages[e.message].type == "tool"
        ]
        older = [each for each in ours if each.message < at]
        for each in [*older, *reversed(ours[len(older) :])]:
            if _fits(kept, accepted, share=0.5 if each.message < at else 1):
                break
            kept.remove(each)
            dropped.append(each)
    return dropped


def _fits(media: Sequence[_Attachment], accepted: ResultFormat, share: float) -> bool:
    most = _MANY_IMAGES if any(each.is_large for each in media) else accepted.max_media
    return (
        len(media) <= most * share
        and sum(each.is_file for each in media) <= accepted.max_files * share
        and sum(each.length for each in media) <= accepted.max_bytes * share
    )


def _attachments(message: AnyMessage, at: int, accepted: ResultFormat) -> list[_Attachment]:
    found = []
    for place, block in enumerate(message.content if type(message.content) is list else ()):
        if kind := media_kind(block):
            encoded, is_large = _encoded(block), False
            if accepted.is_claude and kind == "image":
                # An image that we cannot measure, such as a link, may be large.
                facts = image_facts(encoded)
                is_large = facts is None or max(facts.size) > MAX_SIDE_AMONG_MANY
            found.append(_Attachment(at, place, kind == "file", len(encoded), is_large))
    return found


def _encoded(block: Any) -> str:
    """Return the base64 text of a block in LangChain's, Anthropic's or OpenAI's form, or ""."""
    if (link := link_in(block)).startswith("data:"):
        return link.partition(",")[2]
    source = block["source"] if isinstance(block.get("source"), dict) else block
    encoded = source.get("base64") or source.get("data")
    return encoded if isinstance(encoded, str) else ""


def _without(message: Any, place: int) -> Any:
    blocks = list(message.content)
    blocks[place] = described(blocks[place], "is left out, as the conversation has too much media")
    return message.model_copy(update={"content": blocks})


def _with_replies(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Add the reply that is missing after a cancelled run or a `return_direct` tool."""
    sent: list[AnyMessage] = []
    for message in messages:
        if message.type == "human" and sent and sent[-1].type == "tool":
            sent.append(AIMessage(_NO_REPLY))
        sent.append(message)
    return sent
