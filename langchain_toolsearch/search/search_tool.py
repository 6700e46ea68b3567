"""Answers the model's calls of `search_tools`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.runnables import ensure_config
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException
from pydantic import BaseModel, BeforeValidator

from ..errors import QueryError
from ..index.relevance import Found, find, relevant, server_meant
from ..index.user_catalog import Need
from ..telemetry.searches import Prefetch, note_loaded
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.valid_names import SEARCH_TOOL
from ..waiting import in_thread
from . import prompts, search_notes
from .calls import Call, last_ai_message
from .instructions import untold
from .needs import need_to_search
from .offer import NOTE, definitions_in, frozen
from .thread import ThreadTools

EVENT = "tool_search"
DEFAULT_RESULTS = 5

_Earlier = Callable[[], list[Binding]]
"""Gives the tools that the earlier searches of the same turn load."""
_Finder = Callable[..., Found]
"""`find`, or `relevant` for a repeated search, which the telemetry must not count twice."""


class _Arguments(BaseModel):
    query: str
    max_results: Annotated[int, BeforeValidator(lambda n: n or DEFAULT_RESULTS)] = DEFAULT_RESULTS
    server: str | None = None
    tool_call_id: Annotated[str, InjectedToolCallId]


class SearchTurn:
    """The searches of one model turn, and what they load.

    The searches run in parallel, so each gets an equal share of the room under the limits. Every
    tool that a result reports as loaded is then sure to be in the next request.

    Args:
        tools: The thread's tools.
        calls: All of the turn's calls.
        messages: The history, up to the reply that made the calls.
        own: The descriptions of the agent's other tools, by name.
    """

    def __init__(
        self,
        tools: ThreadTools,
        calls: Sequence[Call],
        messages: Sequence[Any] = (),
        own: Mapping[str, str] | None = None,
    ) -> None:
        self._tools, self._messages, self._own = tools, messages, own or {}
        self._called = tools.called(calls)
        self._searches = [call for call in calls if call.is_search]
        self._found: dict[int, tuple[ThreadTools, list[Binding]]] = {}

    def tool(self) -> StructuredTool:
        return StructuredTool(
            name=SEARCH_TOOL,
            description="Find and load tools.",
            args_schema=_Arguments,
            func=self._search,
            coroutine=self._asearch if self._tools.search.may_wait else None,
            response_format="content_and_artifact",
            handle_tool_error=True,
        )

    def update(self, search: Call | None) -> dict[str, Any]:
        """Return the state update for the tools that the turn called and this search found."""
        outcome = self._found.get(self._position(search.id)) if search else None
        tools, found = outcome or (self._tools, [])
        return tools.update(self._called, found)

    def _position(self, call_id: str | None) -> int:
        return next((at for at, call in enumerate(self._searches) if call.id == call_id), 0)

    async def _asearch(self, **arguments: Any) -> tuple[str, dict[str, Any]]:
        return await in_thread(lambda: self._search(**arguments))

    def _search(
        self, query: str, max_results: int, server: str | None, tool_call_id: str
    ) -> tuple[str, dict[str, Any]]:
        self._tools.search.core.renew_expired()
        turn = self._needing(need_to_search(self._tools.search.core, query, server))
        return turn._answer(query, max_results, server, self._position(tool_call_id))

    def _needing(self, need: Need) -> "SearchTurn":
        """Return a copy for one search, since searches in parallel may need different servers."""
        turn = copy.copy(self)
        turn._tools = self._tools.needing(need)
        return turn

    def _answer(
        self, query: str, max_results: int, server: str | None, position: int
    ) -> tuple[str, dict[str, Any]]:
        server = self._server(server)
        if query.strip() == "*" or (server and not query.strip()):
            nothing = Found([], doubtful=False)
            lines = search_notes.listing(self._tools, server)
            lines += search_notes.outages(self._tools, "", server, nothing)
            *_, report = self._load(query, server, nothing, position)
            return "\n".join(lines) or prompts.NO_TOOLS, report
        found = self._find(query, max_results, server)
        if not server and self._wait_for_slow_servers(query, found):
            found = self._find(query, max_results, server)
        bindings, kept, report = self._load(query, server, found, position)
        earlier = cache(lambda: self._loaded_before(position))
        lines = self._reply(query, server, found, self._loaded(bindings, kept, earlier))
        return "\n".join(lines + self._instructions(kept, earlier)), report

    def _wait_for_slow_servers(self, query: str, found: Found) -> bool:
        """Wait if the servers that have answered lack the tool. Returns True if more have now."""
        slow = self._tools.view.unlisted
        if slow and (found.doubtful or search_notes.absent_names(query, self._tools, found, ())):
            self._tools = self._tools.needing(Need(slow, is_search=True, is_last_hope=True))
        return self._tools.view.unlisted != slow

    def prefetch(self, query: str) -> list[Binding]:
        """Return the tools to load for a user's message, or none if the matches are doubtful."""
        with Prefetch():
            self._tools.search.core.renew_expired()
            found = self._found_for(query, self._tools.search.prefetch, None, all_named=False)
            found = replace(found, hits=[]) if found.doubtful else found
            return self._load(query, None, found, 0, prefetch=True)[1]

    def _load(
        self, query: str, server: str | None, found: Found, position: int, **more: bool
    ) -> tuple[list[Binding], list[Binding], dict[str, Any]]:
        """Load the hits. Returns all of them, the ones that fit, and the report for traces."""
        bindings = [self._tools.binding_for(hit.tool) for hit in found.hits]
        kept = self._fitting(bindings, position)
        self._found[position] = self._tools, [*self._found.get(position, (None, []))[1], *kept]
        report: dict[str, Any] = {
            "query": query,
            "server": server,
            "hits": [
                {
                    "name": binding.name,
                    "server": origin(hit.tool).server,
                    "score": round(float(hit.score), 4),
                    "loaded": binding in kept,
                }
                for hit, binding in zip(found.hits, bindings, strict=True)
            ],
            "doubtful": found.doubtful,
            **({"keyword_only": True} if found.keyword_only else {}),
            **more,
        }
        note_loaded(report["hits"])
        # `tools_for` may be called outside any run.
        if ensure_config().get("callbacks"):
            dispatch_custom_event(EVENT, report)
        return bindings, kept, report

    def _server(self, given: str | None) -> str | None:
        tools, view, catalog = self._tools, self._tools.view, self._tools.view.catalog
        # Small models make up a server when there is none to choose.
        if not given or given == "*" or not (catalog.servers() or view.down or view.signed_out):
            return None
        if catalog.has_server(given, tools.policy):
            return given
        if meant := server_meant(given, search_notes.visible_servers(tools)):
            return meant
        unknown = prompts.unknown_server(given, tools.topics()[0])
        outages = search_notes.outages(tools, "", None, Found([], doubtful=True))
        raise ToolException("\n".join([unknown, *outages]))

    def _find(self, query: str, max_results: int, server: str | None, by: _Finder = find) -> Found:
        if not query.strip():
            raise ToolException(prompts.EMPTY_QUERY)
        try:
            return self._found_for(
                query, max(min(max_results, self._tools.max_loaded), 1), server, by
            )
        except QueryError as error:
            raise ToolException(str(error)) from error

    def _found_for(
        self, query: str, k: int, server: str | None, by: _Finder = find, all_named: bool = True
    ) -> Found:
        tools = self._tools
        options: dict[str, Any] = {"all_named": all_named, "catalog": tools.view.catalog}
        return by(tools.search.core, query, k, server, tools.policy, fall_back=True, **options)

    def _loaded_before(self, position: int) -> list[Binding]:
        """Repeat this turn's earlier searches, which run in other tasks, to see what they load."""
        loaded = []
        for earlier, call in enumerate(self._searches[:position]):
            with suppress(ToolException, ValueError):
                asked = _Arguments.model_validate({**call.args, "tool_call_id": ""})
                server = self._server(asked.server)
                hits = self._find(asked.query, asked.max_results, server, relevant).hits
                loaded += self._fitting([self._tools.binding_for(h.tool) for h in hits], earlier)
        return loaded

    def _instructions(self, kept: list[Binding], earlier: _Earlier) -> list[str]:
        """Return the servers' instructions that neither the history nor this turn has yet."""
        texts = untold((binding.source for binding in kept), self._messages)
        given = untold((binding.source for binding in earlier()), ()) if texts else ()
        return [text for text in texts if text not in given]

    def _fitting(self, bindings: list[Binding], position: int) -> list[Binding]:
        """Return the hits that fit in this search's share of `max_loaded` and `max_tokens`."""
        tools = self._tools
        searches = max(len(self._searches), 1)
        slots, extra = divmod(tools.max_loaded - len(self._called), searches)
        slots += position < extra
        budget = tools.search.max_tokens
        tokens = (
            (budget - sum(b.tokens for b in self._called)) / searches if budget else float("inf")
        )
        called = {binding.name for binding in self._called}
        kept = []
        for binding in bindings:
            if not tools.is_always(binding) and binding.name not in called:
                if slots < 1 or binding.tokens > tokens:
                    continue
                slots -= 1
                tokens -= binding.tokens
            kept.append(binding)
        return kept

    def _reply(self, query: str, server: str | None, found: Found, loaded: list[str]) -> list[str]:
        tools, index = self._tools, self._tools.search.core
        lines = search_notes.outages(tools, query, server, found)
        own = search_notes.own_matches(query, tools, self._own)
        if own:
            lines.append(prompts.say(prompts.READY, *own))
        if absent := search_notes.absent_names(query, tools, found, own):
            lines.append(prompts.say(prompts.NO_SUCH_NAME, *absent))
        if not found.hits and not own and not (server and lines):
            lines.append(prompts.nothing_found(index.strategy.hint, server))
        lines += loaded
        if found.in_other_script:
            lines.append(prompts.other_script(tools.view.catalog.language.name))
        return lines + ([prompts.DOUBTFUL] if found.hits and found.doubtful else [])

    def _loaded(self, bindings: list[Binding], kept: list[Binding], earlier: _Earlier) -> list[str]:
        tools, search = self._tools, self._tools.search
        changed = [binding for binding in kept if tools.has_changed(binding)]
        lines = (self._introduced(kept, earlier) if kept else []) + prompts.changes(changed)
        left = [binding for binding in bindings if binding not in kept]
        large = [b.name for b in left if search.max_tokens and b.tokens > search.max_tokens]
        if large:
            lines.append(prompts.say(prompts.TOO_LARGE, *large))
        if crowded := [binding.name for binding in left if binding.name not in large]:
            lines.append(prompts.say(prompts.NO_ROOM, *crowded))
        return lines

    def _introduced(self, kept: list[Binding], earlier: _Earlier) -> list[str]:
        """Name the loaded hits. Their definitions are here only if no request will add them."""
        tools, reply = self._tools, last_ai_message(self._messages)
        if reply and NOTE in reply.response_metadata:
            return [prompts.say(prompts.LOADED, *(binding.name for binding in kept))]
        if tools.search.loading != "dispatch":
            ready = [b for b in kept if b.name in tools.always or b.name in tools.loaded]
            return prompts.found([binding for binding in kept if binding not in ready], ready)
        shown = {n: text for each in self._messages for n, text in definitions_in(each).items()}
        shown |= {b.name: frozen(b.shown) for b in (*tools.always.values(), *earlier())}
        lines = [prompts.READY_TO_DISPATCH]
        for binding in kept:
            text = frozen(binding.shown)
            lines.append(prompts.reminder(binding) if shown.get(binding.name) == text else text)
        return lines
