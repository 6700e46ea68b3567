"""Which of the servers that are reached as each user a graph step has to contact."""

from collections.abc import Mapping
from typing import Any

from ..index.core import IndexCore
from ..index.relevance import server_meant
from ..index.user_catalog import Need
from ..index.words import stems
from .options import Options


def need_to_bind(search: Options, loaded: Mapping[str, Any]) -> Need:
    """Return the servers of a thread's `always` tools and loaded tools."""
    if not (servers := search.core.personal_servers):
        return Need()
    shared = search.core.catalog
    keys = [key for key, own in search.always.items() if not (own or shared.find(key))]
    required = [name for name in servers if any(key.startswith(f"{name}/") for key in keys)]
    if any("/" not in key for key in keys):
        # A plain name does not say which server has the tool.
        return Need(servers, required)
    of_loaded = {entry["origin"][0] for entry in loaded.get("tools", ())}
    return Need([name for name in servers if name in of_loaded], required)


def need_to_search(index: IndexCore, query: str, server: str | None = None) -> Need:
    """Return the servers that a search covers. It waits for one that it names."""
    if not (servers := index.personal_servers):
        return Need()
    if server and (meant := server_meant(server, [*servers, *index.catalog.by_server])):
        return Need(required=[meant] if meant in servers else [], is_search=True)
    words = set(stems(query))
    named = [name for name in servers if (own := set(stems(name))) and own <= words]
    return Need(servers, named, is_search=True)


def need_to_prefetch(index: IndexCore, query: str, is_cautious: bool) -> Need:
    """Return the servers to contact for a user's message. If cautious, only those it names."""
    need = need_to_search(index, query)
    return Need(need.required, is_search=need.is_search) if is_cautious else need
