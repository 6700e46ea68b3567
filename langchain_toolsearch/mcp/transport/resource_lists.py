"""The entries of a server's lists of resources and of resource templates."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from ..faults import Fault, Refusal, SessionExpired
from .paging import pages_of

Ask = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Sends a request with this method and these parameters, and returns the server's own JSON."""


class UnknownMethod(Refusal):
    """The server does not implement the request's method."""


class ResourceEntry(NamedTuple):
    """A resource, or a template for the URIs of many."""

    uri: str
    name: str
    description: str
    mime_type: str
    is_template: bool


def resources(ask: Ask) -> AsyncIterator[ResourceEntry]:
    """Yield a server's resources. A page is fetched only when its entries are needed."""
    return _entries(ask, "resources/list", "resources", "uri")


def templates(ask: Ask) -> AsyncIterator[ResourceEntry]:
    """Yield a server's resource templates."""
    return _entries(ask, "resources/templates/list", "resourceTemplates", "uriTemplate")


async def _entries(ask: Ask, method: str, key: str, uri_key: str) -> AsyncIterator[ResourceEntry]:
    def fetch(cursor: str | None) -> Awaitable[Any]:
        return ask(method, {} if cursor is None else {"cursor": cursor})

    try:
        async for page in pages_of(fetch, key, "resource"):
            for sent in page.entries:
                if uri := _text(sent, uri_key):
                    name = _text(sent, "title") or _text(sent, "name")
                    about = _text(sent, "description"), _text(sent, "mimeType")
                    yield ResourceEntry(uri, name, *about, is_template=uri_key != "uri")
    except UnknownMethod:
        # Many servers implement only one of the two lists.
        return
    except Fault as fault:
        # Protocol 2026-07-28 answers an unknown method with HTTP 404.
        if fault.status != 404 or isinstance(fault, SessionExpired):
            raise


def _text(sent: Any, key: str) -> str:
    value = sent.get(key) if isinstance(sent, dict) else None
    return value if isinstance(value, str) else ""
