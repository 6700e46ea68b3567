"""Serving the calls of a server's *reader*: the tool that we add to list and read its resources."""

import mimetypes
from collections.abc import AsyncIterator, Mapping
from typing import Any

from ...text import printable
from ...tools.results import audience_of
from .. import sdk
from ..faults import Fault, Refusal, SessionExpired
from . import resource_lists
from .resource_lists import Ask, ResourceEntry

SCHEMA = {
    "type": "object",
    "properties": {
        "uri": {"type": "string", "description": "The URI to read. Leave it out to get a list."},
        "query": {"type": "string", "description": "List only the entries with all these words."},
        "offset": {"type": "integer", "description": "How many entries of the list to skip."},
    },
}
MAX_LISTING = 20_000
_MAX_ABOUT = 300


async def serve(ask: Ask, arguments: Mapping[str, Any]) -> Any:
    """Return the `CallToolResult` for a call of the reader."""
    uri, query, offset = (arguments.get(key) or "" for key in ("uri", "query", "offset"))
    if not (isinstance(uri, str) and isinstance(query, str) and isinstance(offset or 0, int)):
        return _result("uri and query must be strings, and offset an integer.", is_error=True)
    if uri:
        return _contents(uri, await ask("resources/read", {"uri": uri}))
    return await _listing(ask, query, max(int(offset or 0), 0))


def has_links(result: Any) -> bool:
    """True if a tool's result, in the server's own JSON, links the model to a resource."""
    blocks = result.get("content") if isinstance(result, dict) else None
    # The protocol keeps the web's schemes for what a client fetches by itself.
    return any(
        not str(block.get("uri")).startswith(("http://", "https://"))
        for block in (blocks if isinstance(blocks, list) else ())
        if isinstance(block, dict) and block.get("type") == "resource_link"
        if not (isinstance(block.get("annotations"), dict) and audience_of(block))
    )


def with_way_to_follow(result: Any, reader: str) -> Any:
    """Return a result that has links, with a last line that leads the model to the reader."""
    # The reader may be bound under an alias, so the line gives a query and not a name.
    text = f'[To follow a link, pass its URI to the tool that a search for "{reader}" finds.]'
    return result.model_copy(update={"content": [*result.content, *_result(text).content]})


def _contents(uri: str, sent: Any) -> Any:
    contents = sent.get("contents") if isinstance(sent, dict) else None
    if not isinstance(contents, list) or not all(isinstance(each, dict) for each in contents):
        raise ValueError("The answer is not a resource.")
    blocks: list[dict[str, Any]] = []
    for given in contents:
        content = {"uri": uri} | {key: value for key, value in given.items() if value is not None}
        if len(contents) > 1:
            # A folder, for example, comes as one part for each file.
            blocks.append({"type": "text", "text": f"[{content['uri']}]\n"})
        if "text" in content:
            blocks.append({"type": "text", "text": content["text"]})
        else:
            guessed = {"mimeType": mimetypes.guess_type(str(content["uri"]).rpartition("/")[2])[0]}
            blocks.append({"type": "resource", "resource": guessed | content})
    return sdk.lenient_result({"content": blocks})


async def _listing(ask: Ask, query: str, offset: int) -> Any:
    """List as many entries as fit in one result. A list that fails keeps what it has given."""
    words = query.casefold().split()
    problems: list[Fault | Refusal] = []
    lines: list[str] = []
    place = size = 0
    async for entry in _templates_and_resources(ask, problems):
        line = _line(entry)
        if not all(word in f"{line} {entry.description}".casefold() for word in words):
            continue
        if place >= offset:
            if lines and size + len(line) > MAX_LISTING:
                lines.append(f"[There are more. Pass offset={place}, or narrow them with query.]")
                break
            lines.append(line)
            size += len(line) + 1
        place += 1
    if problems and not lines:
        raise problems[-1]
    if problems:
        lines.append("[The server failed to give the whole list, so entries may be missing.]")
    if not lines and (words or offset):
        return _result("No entry matches. Leave out query and offset to get the whole list.")
    return _result("\n".join(lines) or "The server lists no resources now.")


async def _templates_and_resources(
    ask: Ask, problems: list[Fault | Refusal]
) -> AsyncIterator[ResourceEntry]:
    for entries in (resource_lists.templates(ask), resource_lists.resources(ask)):
        try:
            async for entry in entries:
                yield entry
        except SessionExpired:
            raise
        except (Fault, Refusal) as problem:
            problems.append(problem)


def _line(entry: ResourceEntry) -> str:
    kind = "a template: fill in its {parts}" if entry.is_template else ""
    facts = "; ".join(filter(None, [entry.name, entry.mime_type, kind]))
    about = f"({facts}) {entry.description}" if facts else entry.description
    return f"- {entry.uri} {printable(about[:_MAX_ABOUT])}".rstrip()


def _result(text: str, *, is_error: bool = False) -> Any:
    return sdk.lenient_result({"content": [text], "isError": is_error})
