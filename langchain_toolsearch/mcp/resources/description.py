"""Describing a server's reader by the resources that the server holds."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, zip_longest

from ...text import printable
from ..auth.redaction import HIDDEN, Secrets
from ..transport.resource_lists import ResourceEntry

_MAX_NAMES = 700
_MAX_DETAILS = 1_100
_MAX_ENTRIES = 100
_MAX_NAME = 60
_MAX_URI = 150
_MAX_ABOUT = 120
# A URL's user part and its query may hold a password or a signature that we do not know of.
_PRIVATE_PARTS = re.compile(r"(?<=://)[^\s/{}]*(?=@)|(?<=\?)[^\s{}]+(?!\S)")


def describe(server: str, entries: Iterable[ResourceEntry], secrets: Secrets) -> str:
    """Return a description of bounded size. The order of the entries does not affect it.

    The names come first, because only the start of a description is embedded.
    """

    def safe(text: str, limit: int) -> str:
        # We cut the text last, since a part of a secret would not be recognised.
        line = printable(_PRIVATE_PARTS.sub(HIDDEN, secrets.hide_in(text)[: 10 * limit]))
        return line if len(line) <= limit else f"{line[:limit]}…"

    chosen = list(islice(_varied(entries), _MAX_ENTRIES))
    names = _fitting((safe(each.name, _MAX_NAME) for each in chosen), _MAX_NAMES)
    details = _fitting(
        (f"- {safe(e.uri, _MAX_URI)} {safe(e.description, _MAX_ABOUT)}".rstrip() for e in chosen),
        _MAX_DETAILS,
    )
    holdings = f": {', '.join(names)}" if names else ""
    usage = "Pass the `uri` of a resource or of a link. With no `uri`, you get the current list."
    return "\n".join([f"Read the resources of {server}{holdings}.", usage, *details])


def _varied(entries: Iterable[ResourceEntry]) -> Iterator[ResourceEntry]:
    """Yield one entry of each folder in turn, so that a large folder cannot crowd out the rest."""

    def folder(entry: ResourceEntry) -> tuple[int, str]:
        if entry.is_template:
            return 0, entry.uri
        # Folders that differ only in a number, such as one for each customer, count as one.
        path = re.sub(r"\d+", "", entry.uri.rpartition("/")[0])
        return path.count("/"), path

    ordered = sorted(entries, key=lambda entry: (folder(entry), entry))
    folders = [list(islice(members, _MAX_ENTRIES)) for _, members in groupby(ordered, folder)]
    return filter(None, chain.from_iterable(zip_longest(*folders)))


def _fitting(texts: Iterable[str], room: int) -> list[str]:
    """Return the first distinct texts that fit, and an ellipsis if there are more."""
    kept: list[str] = []
    for text in dict.fromkeys(filter(None, texts)):
        if (room := room - len(text) - 2) < 0:
            return [*kept, "…"]
        kept.append(text)
    return kept
