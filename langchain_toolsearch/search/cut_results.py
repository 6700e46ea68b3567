"""Cuts a result that is too long for the model, and finds the whole of it again.

The whole stays in the result's own message, so it is stored, shared and deleted with its thread.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage

from ..digests import digest
from ..tools.results import readable, with_original

CUT = "toolsearch_cut"
"""The key in the `response_metadata` of a cut result whose rest can be read."""


def texts_in(content: str | Sequence[Any]) -> list[str]:
    """Return the text of each block that has any."""
    return [text for text in map(_text_of, _blocks(content)) if text]


def is_over(result: ToolMessage, limit: int | None) -> bool:
    return limit is not None and sum(map(len, texts_in(result.content))) > limit


def has_in_order(texts: Sequence[str], parts: Iterable[str]) -> bool:
    """Say whether all of `parts` are still in `texts`, whatever has been added around them."""
    text, at = "".join(texts), 0
    for part in parts:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return True


def end_within(limit: int, start: int, last_line: Callable[[int], str]) -> int:
    """Return where a text from `start` must end, to leave room for a line that names that end."""
    end = start + limit
    while end > start and end - start + len(last_line(end)) > limit:
        end -= 1
    return end


def cut(
    result: ToolMessage,
    limit: int,
    last_line: Callable[[int, int], str],
    id_: str | None,
    *,
    is_intact: bool,
) -> ToolMessage:
    """Return the result with at most `limit` characters of text, and all of its media.

    Args:
        result: A result that is over the limit.
        limit: The most characters, with the last line.
        last_line: Gives that line, from the length of the whole and the offset of the rest.
        id_: The id by which the rest is read. With None, it cannot be read.
        is_intact: False if middleware has rewritten the text, which the structured content
            would then give away.
    """
    # A result that was cut before is cut anew from its whole.
    texts = whole_of(result) or texts_in(result.content)
    total = len("\n".join(texts))
    shown = _start_of(texts, end_within(limit, 0, lambda end: last_line(total, end)))
    offset, waiting = len("\n".join(shown)), iter(shown)
    content = []
    for block in _blocks(result.content):
        if _text_of(block) is None:
            content.append(block)
        elif _text_of(block) and (text := next(waiting, None)):
            content.append(block | {"text": text})
    content += _blocks([*waiting, last_line(total, offset)])
    artifact = with_original(result.artifact, result.content)
    metadata = {key: value for key, value in result.response_metadata.items() if key != CUT}
    if id_:
        note = {"id": id_, "offset": offset, "digest": _digest(texts), "is_intact": is_intact}
        metadata[CUT] = note if texts in _readings(artifact) else note | {"texts": texts}
    changes = {"content": content, "artifact": artifact, "response_metadata": metadata}
    return result.model_copy(update=changes)


def cut_results(history: Sequence[Any]) -> dict[str, ToolMessage]:
    """Return the cut results in a history, by their ids."""
    return {
        each.response_metadata[CUT]["id"]: each
        for each in history
        if ToolMessage in each.__class__.__mro__ and CUT in each.response_metadata
    }


def whole_of(result: ToolMessage) -> list[str] | None:
    """Return the texts that a result had before it was cut, or None if it was edited since.

    An edit may be a redaction, which has not seen the rest.
    """
    if not (note := result.response_metadata.get(CUT)):
        return None
    readings = [note["texts"]] if "texts" in note else _readings(result.artifact)
    texts = next((each for each in readings if _digest(each) == note["digest"]), None)
    is_unedited = texts and has_in_order(texts_in(result.content), _start_of(texts, note["offset"]))
    return texts if is_unedited else None


def _readings(artifact: Any) -> Iterator[list[str]]:
    """Yield the texts of an artifact's content as it is, and as we convert it for the model."""
    content = artifact.get("content") if isinstance(artifact, Mapping) else None
    if isinstance(content, str | list) and all(isinstance(b, dict) for b in _blocks(content)):
        yield texts_in(content)
        data = {"structured_content": artifact.get("structured_content")}
        yield texts_in(readable(content, data)[0])


def _start_of(texts: Sequence[str], length: int) -> list[str]:
    """Return the first characters of the texts. A line break between two texts counts as one."""
    start = []
    for text in texts:
        if length <= 0:
            break
        start.append(text[:length])
        length -= len(text) + 1
    return start


def _blocks(content: str | Sequence[Any]) -> list[Any]:
    given = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in given]


def _text_of(block: Mapping[str, Any]) -> str | None:
    text = block.get("text")
    return text if isinstance(text, str) else None


def _digest(texts: Sequence[str]) -> str:
    return digest("\n".join(texts), 16, errors="replace")
