"""What a search result says besides its hits. Nothing here reveals a tool that `allow` hides."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage

from ..index.catalog import is_selection
from ..index.core import MAX_QUERY
from ..index.relevance import Found
from ..index.strategies.regex import RegexStrategy
from ..index.words import stems
from ..tools.origins import origin
from . import prompts
from .built_ins import is_built_in
from .calls import Call
from .history import since_user_spoke
from .thread import ThreadTools

MAX_LISTED = 50
_MOST_SAME_SEARCHES = 2
_TOOLS = frozenset(stems("tools capabilities"))
_OF_A_LISTING = _TOOLS.union(stems("list show tell all every other available access use offer got"))


def visible_servers(tools: ThreadTools) -> list[str]:
    """Return the names of the servers that this user may see.

    With `allow`, a server that has listed no tools is left out, as there is no tool to ask about.
    """
    absent = () if tools.policy else (*tools.view.down, *tools.view.signed_out)
    return sorted({*tools.view.catalog.servers(tools.policy), *absent})


def asks_for_listing(query: str, server: str | None, tools: ThreadTools) -> bool:
    """Say whether a query asks which tools there are, as `*` and "what tools do you have" do."""
    if not query.strip() or query.strip() == "*":
        return bool(server or query.strip())
    words = query.split()
    is_pattern = len(words) == 1 and isinstance(tools.search.core.strategy, RegexStrategy)
    if is_pattern or len(query) > MAX_QUERY or not is_about_tools(query):
        return False
    # The catalog may have a tool such as `list_tools`.
    return not any(tools.allows(each.tool) for each in tools.view.catalog.spelled("_".join(words)))


def is_about_tools(text: str) -> bool:
    """Say whether English text asks about the agent's tools in general, and names no task."""
    meant = set(stems(text))
    is_bare_question = not meant and text.casefold().lstrip().startswith("what")
    return is_bare_question or bool(meant & _TOOLS and meant <= _OF_A_LISTING)


def repetition(tools: ThreadTools, searches: Sequence[Call], messages: Sequence[Any]) -> list[str]:
    """Warn if the last of a turn's `searches` is being made a third time since the user spoke."""

    def wording(call: Call) -> list[str]:
        texts = (str(call.args.get(key) or "") for key in ("query", "server"))
        return [" ".join(text.casefold().split()) for text in texts]

    replies = [each for each in since_user_spoke(messages) if isinstance(each, AIMessage)][1:]
    calls = tools.unwrap(call for reply in replies for call in reply.tool_calls)
    made = [wording(call) for call in (*calls, *searches) if call.is_search]
    return [prompts.REPEATED] if made and made.count(made[-1]) > _MOST_SAME_SEARCHES else []


def listing(tools: ThreadTools, server: str | None) -> list[str]:
    """List one server's tools or, if `server` is None, the servers and the local tools."""
    servers = [] if server else visible_servers(tools)
    some = islice(tools.view.catalog.tools_of(server, tools.policy), MAX_LISTED + 1)
    return prompts.listing(servers, [tools.binding_for(tool).name for tool in some], MAX_LISTED)


def outages(tools: ThreadTools, query: str, server: str | None, found: Found) -> list[str]:
    """Report the servers that are down and may have the tool, and those that need a sign-in."""
    words, of_hits = set(stems(query)), {origin(hit.tool).server for hit in found.hits}
    has_server = tools.view.catalog.has_server

    def matters(name: str) -> bool:
        if server:
            return name == server
        is_named = bool(words & set(stems(name)))
        return is_named or name in of_hits or (found.doubtful and not has_server(name))

    def told(names: Iterable[str], template: str) -> list[str]:
        named = sorted(n for n in names if not tools.policy or has_server(n, tools.policy))
        return [prompts.say(template, *named[:MAX_LISTED])] if named else []

    def unnamed(names: Sequence[str], line: str) -> list[str]:
        # This line ignores the query's words, so that nobody can probe for hidden names.
        return [line] if tools.policy and not all(map(has_server, names)) else []

    down, signed_out = tools.view.down, tools.view.signed_out
    lines = told(filter(matters, down), prompts.DOWN)
    lines = lines or unnamed(down if found.doubtful else (), prompts.SOME_DOWN)
    asked = [name for name in signed_out if server in (None, name)]
    return lines + (told(asked, prompts.SIGN_IN) or unnamed(signed_out, prompts.SOME_SIGN_IN))


def absent_names(query: str, tools: ThreadTools, found: Found, own: Sequence[str]) -> list[str]:
    """Return the tool names that the query asks for and that no hit has."""
    catalog, hit = tools.view.catalog, {each.tool.name for each in found.hits}
    if isinstance(tools.search.core.strategy, RegexStrategy):
        return []
    asked = [name for name in catalog.names_asked(query) if name not in own]
    # To report a plain word as a name would reveal that a hidden tool has that name.
    asked = asked if is_selection(query) else [name for name in asked if "_" in name]
    return [name for name in asked if not any(d.name in hit for d in catalog.spelled(name))]


def own_matches(query: str, tools: ThreadTools, others: Mapping[str, str]) -> list[str]:
    """Return the unindexed tools that match the query. `others` maps names to descriptions."""
    is_indexed = tools.search.is_indexed
    # The description of a tool of ours is about no task, so only its name counts.
    own = {
        name: "" if is_built_in(binding.source) else binding.tool.description
        for name, binding in tools.always.items()
        if not is_indexed(binding.source)
    }
    own |= others
    words = set(stems(query)) if own else set()

    def is_meant(name: str, description: str) -> bool:
        of_name = set(stems(name))
        shared = words & (of_name | set(stems(description[:300])))
        return bool(of_name and of_name <= words) or len(shared) > len(words) / 2

    return [name for name, description in own.items() if is_meant(name, description)]
