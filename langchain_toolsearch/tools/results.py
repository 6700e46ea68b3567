"""Turns a server's result into content that a model can read. The artifact keeps the original."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .images import MAX_ENCODED, MAX_SIDE_AMONG_MANY, image_facts, scaled_down

Block = dict[str, Any]

MAX_RESULT = 100_000
HAD_BEGUN = (
    "The tool had begun before it asked for input, and what it did until then may have taken "
    "effect. Check that before you call it again"
)

# Anthropic, OpenAI and Gemini all take these.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp")
_TEXT_TYPES = ("json", "xml", "yaml", "javascript")
_MEDIA_KINDS = {
    "image": "image",
    "image_url": "image",
    "file": "file",
    "document": "file",
    "audio": "audio",
    "video": "video",
}
_WORD = re.compile(r"\w+")


def readable(
    content: str | list[Any], artifact: Any, *, adds_data: bool = True
) -> tuple[str | list[Any], Any]:
    """Return the content and the artifact to store for a server's result.

    The content holds text, images and PDFs. Any other block becomes a line that says what it was.
    A result may pass through here more than once. Turn `adds_data` off once middleware has seen it,
    or the structured content would put back what a redaction took out of the text.
    """
    given = [content] if isinstance(content, str) else content
    blocks = [_text(each) if isinstance(each, str) else each for each in given]
    shown = [block for block in blocks if _is_for_the_model(block)]
    sendable = [new for old in shown for new in _sendable(old) if new.get("text", "?").strip()]
    # An artifact that has the original content shows that the data was dealt with before.
    if adds_data and isinstance(artifact, Mapping) and "content" not in artifact:
        sendable += _missing_data(artifact.get("structured_content"), sendable, blocks)
    if not sendable:
        what = "nothing" if len(shown) == len(blocks) else "content that is only for the user"
        sendable = [_text(f"[The tool returned {what}.]")]
    if sendable == blocks and all(block.get("type") == "text" for block in blocks):
        return content, artifact
    return sendable, with_original(artifact, content)


def structured_content(artifact: Any) -> Any:
    """Return the structured content in a result's artifact, or None."""
    return artifact.get("structured_content") if isinstance(artifact, Mapping) else None


def audience_of(content: Mapping[str, Any]) -> Block:
    """Return the key that hides a block from the model, if its MCP annotations ask for that."""
    audience = (content.get("annotations") or {}).get("audience")
    return {"audience": audience} if audience and "assistant" not in audience else {}


def media_kind(block: object) -> str | None:
    """Return "image", "file", "audio" or "video", or None for any other block."""
    return _MEDIA_KINDS.get(block.get("type", "")) if isinstance(block, dict) else None


def link_in(block: Block) -> str:
    """Return the URL of a block in LangChain's or OpenAI's form, or ""."""
    link = block.get("image_url") or block.get("url")
    link = link.get("url") if isinstance(link, dict) else link
    return link if isinstance(link, str) else ""


def described(block: Any, fate: str = "cannot be shown") -> Block:
    """Return the line of text that stands in for a link or a block of media."""
    what = block.get("mime_type") or media_kind(block) or "data"
    extras = block.get("extras") or {}
    about = "".join(f" {extras[key]}" for key in ("name", "uri", "description") if extras.get(key))
    if (url := link_in(block)) and not url.startswith("data:"):
        return _text(_encodable(f"[A link to {url} ({what}){about}]"))
    size = f", {len(block['base64'].rstrip('=')) * 3 // 4:,} bytes" if "base64" in block else ""
    return _text(_encodable(f"[The tool returned {what}{size}, which {fate}.{about}]"))


def with_original(artifact: Any, content: object) -> Any:
    """Return the artifact with this content under "content", unless it has an earlier one."""
    if artifact is None or isinstance(artifact, Mapping):
        return {"content": content, **(artifact or {})}
    return artifact


def _is_for_the_model(block: Block) -> bool:
    return "assistant" in block.get("audience", ("assistant",))


def _sendable(block: Block) -> list[Block]:
    if block.get("type") == "text":
        return [block | {"text": _encodable(block["text"])}]
    if not media_kind(block) or "base64" not in block:
        # A client would fetch a link from our process, or raise on it.
        return [described(block) if "url" in block else block]
    try:
        data = base64.b64decode(block["base64"], validate=True)
    except ValueError:
        return [described(block)]
    mime = block.get("mime_type") or ""
    if mime.startswith("text/") or (block["type"] == "file" and mime.endswith(_TEXT_TYPES)):
        return [_text(data.decode(errors="replace"))]
    if block["type"] == "image":
        return _sendable_image(block)
    is_whole_pdf = mime == "application/pdf" and data[:4] == b"%PDF" and b"%%EOF" in data[-1024:]
    return [block if is_whole_pdf and len(block["base64"]) <= MAX_ENCODED else described(block)]


def _sendable_image(block: Block) -> list[Block]:
    facts = image_facts(block["base64"])
    if facts is None or facts.mime_type not in _IMAGE_TYPES:
        return [described(block)]
    # Anthropic rejects an image whose stated type is wrong.
    block = block | {"mime_type": facts.mime_type}
    if max(facts.size) <= MAX_SIDE_AMONG_MANY:
        return [block]
    # Scaling only at the 21st image would change the earlier ones, which ends the prompt cache.
    smaller = scaled_down(block["base64"])
    if (scaled := image_facts(smaller)) is None:
        return [described(block)]
    note = "[The image was scaled from {}x{} to {}x{} pixels.]".format(*facts.size, *scaled.size)
    return [block | {"base64": smaller}, _text(note)]


def _missing_data(data: Any, sendable: list[Block], originals: list[Block]) -> list[Block]:
    """Return the structured content as a block, unless the text already says all of it."""
    if data is None:
        return []
    texts = [block["text"] for block in sendable if "text" in block]
    # SDKs wrap a value that is no object, as in {"result": 3}, and send the bare value as text.
    is_wrapped = isinstance(data, Mapping) and len(data) == 1
    if texts and _is_said(next(iter(data.values())) if is_wrapped else data, texts):
        return []
    text = json.dumps(data, ensure_ascii=False, default=str)
    # Some servers repeat their images or files in the data.
    for encoded in filter(None, (block.get("base64") for block in originals)):
        text = text.replace(f'"{encoded}"', '"[base64 data]"')
    return [_text(_encodable(text))]


def _is_said(value: Any, texts: list[str]) -> bool:
    """Return True if the texts have every word of the value's keys and values, in any layout."""
    if texts == [value]:
        return True
    readings: list[Any] = list(texts)
    for text in texts:
        with suppress(ValueError, RecursionError):
            readings.append(json.loads(text))
            if readings[-1] == value:
                return True
    return set(_words(value)) <= set(_words(readings))


def _words(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Mapping):
            waiting += [pair for pair in value.items() if pair[1] is not None]
        elif isinstance(value, list | tuple):
            waiting += value
        elif value is not None:
            is_whole = isinstance(value, float) and value.is_integer()
            yield from _WORD.findall(str(int(value) if is_whole else value).lower())


def _encodable(text: str) -> str:
    """Replace each lone surrogate. JSON can carry one, but it would fail every later request."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(text: str) -> Block:
    return {"type": "text", "text": text}
