"""Following the pages of one of a server's lists, such as its tools or its resources."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from ..faults import Fault, Refusal

MAX_ENTRIES = 20_000
MAX_PAGES = 2_000


class Page(NamedTuple):
    entries: list[Any]
    """The entries in the server's own JSON, which may be malformed."""
    ttl: Any
    """The server's `ttlMs`."""


class _Sent(BaseModel):
    entries: list[Any]
    cursor: str | None = Field(None, alias="nextCursor")
    ttl: Any = Field(None, alias="ttlMs")


async def pages_of(
    fetch: Callable[[str | None], Awaitable[Any]], key: str, noun: str
) -> AsyncIterator[Page]:
    """Yield the pages of a list. Raises `Fault` if the list never ends, or is past our limits.

    Args:
        fetch: Returns the page at a cursor, in the server's own JSON.
        key: The key under which a page has its entries.
        noun: What one entry is called in an error.
    """
    entries: list[Any] = []
    followed: set[str] = set()
    cursor: str | None = None
    for _ in range(MAX_PAGES):
        # Cursors are opaque, so "" may lead to a page. Other servers mean "no more" by it, and
        # answer it with an error, with nothing, or with the first page again.
        try:
            sent = await fetch(cursor) or {}
        except Refusal:
            if cursor == "":
                return
            raise
        page = _Sent.model_validate({**sent, "entries": sent.get(key)})
        empty_end = not page.entries and not page.cursor
        if cursor == "" and (empty_end or (page.entries and page.entries[0] in entries)):
            return
        yield Page(page.entries, page.ttl)
        entries += page.entries
        if len(entries) > MAX_ENTRIES:
            raise Fault(f"it lists more than the limit of {MAX_ENTRIES:,} {noun}s")
        if (cursor := page.cursor) is None:
            return
        if cursor and cursor in followed:
            raise Fault(f"its {noun} list never ends: a page cursor repeats")
        followed.add(cursor)
    raise Fault(f"its {noun} list has more than the limit of {MAX_PAGES:,} pages")
