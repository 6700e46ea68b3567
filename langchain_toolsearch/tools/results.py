"""A server's result in a form that a model can be sent. The artifact keeps the original."""

import base64
import binascii
import io
import json
from collections.abc import Collection, Mapping
from typing import Any, Literal

from langchain_core.messages import ToolMessage

Block = dict[str, Any]
Media = Literal["image", "file"]

MAX_RESULT = 100_000
HAD_BEGUN = (
    "The tool had begun before it asked for input, and what it did until then may have taken "
    "effect. Check that before you call it again"
)

# The least that a provider takes: Anthropic's sizes, and the formats that Gemini shares with it.
_MAX_ENCODED = 5_000_000
_MAX_PIXELS = 8_000
_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP")
_TEXT_TYPES = ("json", "xml", "yaml", "javascript")
_KINDS = {"image": "image", "image_url": "image", "file": "file", "audio": "audio"}


def readable(
    content: str | list[Any], artifact: Any, limit: int | None
) -> tuple[str | list[Any], Any]:
    """Text up to `limit`, images and PDFs. All else becomes a line that says what it was."""
    given = [content] if isinstance(content, str) else content
    blocks = [_text(each) if isinstance(each, str) else each for each in given]
    sendable = [each for each in map(_sendable, blocks) if each.get("text", "?").strip()]
    if not sendable:
        data = artifact.get("structured_content") if isinstance(artifact, Mapping) else None
        text = json.dumps(data, ensure_ascii=False, default=str)
        sendable = [_text("[The tool returned nothing.]" if data is None else _encodable(text))]
    sendable = sendable if limit is None else _cut(sendable, limit)
    if sendable == blocks and all(block.get("type") == "text" for block in blocks):
        return content, artifact
    return sendable, _keeping(artifact, content)


def without_media(message: ToolMessage, taken: Collection[Media]) -> ToolMessage:
    """The message with a line in place of each block that this model's API does not take."""
    if isinstance(message.content, str):
        return message

    def is_refused(block: Any) -> bool:
        kind = _KINDS.get(block.get("type", "")) if isinstance(block, dict) else None
        return kind is not None and kind not in taken

    if not any(map(is_refused, message.content)):
        return message
    blocks: list[Any] = message.content
    content = [_described(block) if is_refused(block) else block for block in blocks]
    artifact = _keeping(message.artifact, message.content)
    return message.model_copy(update={"content": content, "artifact": artifact})


def _sendable(block: Block) -> Block:
    if block.get("type") == "text":
        return block | {"text": _encodable(block["text"])}
    if block.get("type") not in _KINDS or "base64" not in block:
        # A client would fetch a link from our process, or raise on it.
        return _described(block) if "url" in block else block
    try:
        data = base64.b64decode(block["base64"], validate=True)
    except (binascii.Error, ValueError):
        return _described(block)
    mime = block.get("mime_type") or ""
    if mime.startswith("text/") or (block["type"] == "file" and mime.endswith(_TEXT_TYPES)):
        return _text(data.decode(errors="replace"))
    if len(block["base64"]) <= _MAX_ENCODED:
        if block["type"] == "image" and (found := _image_type(data)):
            return block | {"mime_type": found}
        if mime == "application/pdf" and data.startswith(b"%PDF"):
            return block
    return _described(block)


def _image_type(data: bytes) -> str | None:
    """What it really is, since Anthropic refuses an image whose stated type is wrong."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
            is_usable = image.format in _IMAGE_FORMATS and max(image.size) <= _MAX_PIXELS
            return image.get_format_mimetype() if is_usable else None
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _described(block: Block) -> Block:
    what = block.get("mime_type") or _KINDS.get(block.get("type", ""), "data")
    extras = block.get("extras") or {}
    about = "".join(f" {extras[key]}" for key in ("name", "uri", "description") if extras.get(key))
    if (url := block.get("url")) and not url.startswith("data:"):
        return _text(_encodable(f"[A link to {url} ({what}){about}]"))
    size = f", {len(block['base64'].rstrip('=')) * 3 // 4:,} bytes" if "base64" in block else ""
    return _text(_encodable(f"[The tool returned {what}{size}, which cannot be shown.{about}]"))


def _cut(blocks: list[Block], limit: int) -> list[Block]:
    total = sum(len(block.get("text", "")) for block in blocks)
    if total <= limit:
        return blocks
    note = f"\n[Cut at the limit of {limit:,} characters; the whole has {total:,}. Ask for less.]"
    kept, room = [], max(limit - len(note), 0)
    for block in blocks:
        if "text" not in block:
            kept.append(block)
        elif text := block["text"][:room]:
            kept.append(block | {"text": text})
            room -= len(text)
    return [*kept, _text(note)]


def _keeping(artifact: Any, content: object) -> Any:
    if artifact is None or isinstance(artifact, Mapping):
        return {"content": content, **(artifact or {})}
    return artifact


def _encodable(text: str) -> str:
    """Half of a surrogate pair, which JSON can carry, would fail every later request."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(text: str) -> Block:
    return {"type": "text", "text": text}
