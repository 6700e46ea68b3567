"""What a search tells the model besides the tools that it loads. All of it keeps to `allow`."""

from collections.abc import Mapping, Sequence
from itertools import islice

from ..index.catalog import Scope, is_selection
from ..index.finding import Found
from ..index.strategies.regex import RegexStrategy
from ..index.words import stems
from ..tools.origins import origin
from . import prompts
from .thread_tools import ThreadTools

MAX_LISTED = 50


def visible_servers(tools: ThreadTools) -> list[str]:
    """With those that are down, unless `allow` might hide them: it cannot be asked with no tool."""
    index = tools.search.index
    servers = [each for each in index.servers if index.has_server(each, allow=tools.policy)]
    return sorted({*servers, *(() if tools.policy else index.down)})


def listing(tools: ThreadTools, server: str | None) -> list[str]:
    """The servers, and the tools that have none; or else one server's tools."""
    servers = [] if server else visible_servers(tools)
    catalog = tools.search.index.catalog
    scope = Scope(catalog, None, tools.policy)
    documents = (d for d in catalog.by_name.values() if d.origin.server == server and d in scope)
    names = [tools.binding_for(each.tool).name for each in islice(documents, MAX_LISTED + 1)]
    return prompts.listing(servers, names, MAX_LISTED)


def outages(tools: ThreadTools, query: str, server: str | None, found: Found) -> list[str]:
    """On the servers that are down and may have what is wanted."""
    index, words = tools.search.index, set(stems(query))
    of_hits = {origin(hit.tool).server for hit in found.hits}

    def matters(name: str) -> bool:
        if server:
            return name == server
        is_named = bool(words & set(stems(name)))
        return is_named or name in of_hits or (found.doubtful and not index.has_server(name))

    down = sorted(filter(matters, index.down))
    named = [n for n in down if not tools.policy or index.has_server(n, allow=tools.policy)]
    lines = [prompts.say(prompts.DOWN, *named[:MAX_LISTED])] if named else []
    # It does not depend on the query's words, so that nobody can guess at hidden names.
    is_unnamed = tools.policy and found.doubtful and not all(map(index.has_server, index.down))
    return lines or ([prompts.SOME_DOWN] if is_unnamed else [])


def absent_names(query: str, tools: ThreadTools, found: Found, own: Sequence[str]) -> list[str]:
    """Of a list of names, those that no hit has."""
    catalog, hit = tools.search.index.catalog, {each.tool.name for each in found.hits}
    if isinstance(tools.search.index.strategy, RegexStrategy):
        return []
    asked = [name for name in catalog.names_asked(query) if name not in own]
    # A plain word counts as a name only if a tool has it, which `allow` may have to hide.
    asked = asked if is_selection(query) else [name for name in asked if "_" in name]
    return [name for name in asked if not any(d.name in hit for d in catalog.spelled(name))]


def own_matches(query: str, tools: ThreadTools, others: Mapping[str, str]) -> list[str]:
    """The tools outside the index that a query is about. `others` has descriptions by name."""
    is_indexed = tools.search.is_indexed
    own = {n: b.tool.description for n, b in tools.always.items() if not is_indexed(b.source)}
    own |= others
    words = set(stems(query)) if own else set()

    def is_meant(name: str, description: str) -> bool:
        of_name = set(stems(name))
        shared = words & (of_name | set(stems(description[:300])))
        return bool(of_name and of_name <= words) or len(shared) > len(words) / 2

    return [name for name, description in own.items() if is_meant(name, description)]
