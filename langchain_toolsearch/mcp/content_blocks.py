"""Converting a server's result to LangChain's content blocks and artifact."""

from collections.abc import Mapping
from typing import Any

from ..tools.results import Block, audience_of, readable


def content_and_artifact(result: Mapping[str, Any]) -> tuple[Any, Any]:
    data = result.get("structuredContent")
    artifact = None if data is None else {"structured_content": data}
    blocks = [_block(each) | audience_of(each) for each in result.get("content", ())]
    return readable(blocks, artifact)


def _block(content: Mapping[str, Any]) -> Block:
    kind, source = content["type"], content.get("resource", content)
    if "text" in source:
        return {"type": "text", "text": source["text"]}
    mime = source.get("mimeType") or "application/octet-stream"
    block: Block = {"type": "audio" if kind == "audio" else "file", "mime_type": mime}
    if kind == "image" or mime.startswith("image/"):
        block["type"] = "image"
    if kind == "resource_link":
        extras = {key: source[key] for key in ("name", "description") if source.get(key)}
        return block | {"url": source["uri"], "extras": extras}
    extras = {"extras": {"uri": source["uri"]}} if "uri" in source else {}
    return block | {"base64": source.get("data") or source.get("blob", ""), **extras}
