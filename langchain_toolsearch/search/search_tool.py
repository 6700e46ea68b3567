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
from ..index.strategies.base import Strategy
from ..index.suppliers import suppliers
from ..index.user_catalog import Need
from ..telemetry.searches import Prefetch, note_loaded
from ..tools.binding import Binding
from ..tools.valid_names import SEARCH_TOOL
from ..waiting import in_thread
from . import prompts, search_notes
from .calls import Call
from .needs import need_to_search
from .outcome import SearchOutcome, SearchReport, Supply
from .search_reply import reply_lines
from .thread import ThreadTools

EVENT = "tool_search"
DEFAULT_RESULTS = 5
RUNNERS_UP = 3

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

    async def _asearch(self, **arguments: Any) -> tuple[str, SearchReport]:
        return await in_thread(lambda: self._search(**arguments))

    def _search(
        self, query: str, max_results: int, server: str | None, tool_call_id: str
    ) -> tuple[str, SearchReport]:
        self._tools.search.core.renew_expired()
        turn = self._needing(need_to_search(self._tools.search.core, query, server))
        position = self._position(tool_call_id)
        warning = search_notes.repetition(
            self._tools, self._searches[: position + 1], self._messages
        )
        try:
            lines, report = turn._answer(query, max_results, server, position)
        except ToolException as error:
            raise ToolException("\n".join([str(error), *warning])) from error
        return "\n".join(lines + warning), report

    def _needing(self, need: Need) -> "SearchTurn":
        """Return a copy for one search, since searches in parallel may need different servers."""
        turn = copy.copy(self)
        turn._tools = self._tools.needing(need)
        return turn

    def _answer(
        self, query: str, max_results: int, server: str | None, position: int
    ) -> tuple[list[str], SearchReport]:
        server = self._server(server)
        if search_notes.asks_for_listing(query, server, self._tools):
            nothing = Found([], doubtful=False)
            lines = search_notes.listing(self._tools, server)
            lines += search_notes.outages(self._tools, "", server, nothing)
            report = self._load(self._outcome(query, server, nothing, position), position)
            return lines or [prompts.NO_TOOLS], report
        found = self._find(query, max_results, server)
        if not server and self._wait_for_slow_servers(query, found):
            found = self._find(query, max_results, server)
        outcome = self._outcome(query, server, found, position)
        report = self._load(outcome, position)
        earlier = cache(lambda: self._loaded_before(position))
        return reply_lines(outcome, self._messages, self._own, earlier), report

    def _wait_for_slow_servers(self, query: str, found: Found) -> bool:
        """Wait if the servers that have answered lack the tool. Returns True if more have now."""
        slow = self._tools.view.unlisted
        if slow and (found.doubtful or search_notes.absent_names(query, self._tools, found, ())):
            self._tools = self._tools.needing(Need(slow, is_search=True, is_last_hope=True))
        return self._tools.view.unlisted != slow

    def prefetch(
        self, query: str, k: int, strategy: Strategy, is_cautious: bool
    ) -> tuple[SearchOutcome, SearchReport]:
        """Search for a user's message. If the matches are doubtful, none of them is loaded."""
        tools, search = self._tools, self._tools.search
        with Prefetch():
            search.core.renew_expired(waits=not is_cautious)
            found = self._found_for(query, k, None, all_named=False, strategy=strategy)
            if found.doubtful:
                found = replace(found, hits=[], runners_up=[*found.hits, *found.weak])
            elif is_cautious and tools.binding_for(found.hits[0].tool).name in tools.bindings:
                # A change of tools can end the prompt cache, so a lesser hit evicts nothing.
                self._called = list(tools.loaded.values())
            outcome = self._outcome(query, None, found, 0)
            # Callbacks get the user's own words only if the program has asked for a prefetch.
            shown = query if search.prefetch and search.is_prefetch_explicit else ""
            return outcome, _published(outcome.report() | {"prefetch": True, "query": shown})

    def _outcome(
        self, query: str, server: str | None, found: Found, position: int
    ) -> SearchOutcome:
        """Work out what a search loads. A supplier gets only the room that the hits leave."""
        tools, fits = self._tools, self._room(position)
        hits = [tools.binding_for(hit.tool) for hit in found.hits]
        loaded = {binding.source.name: binding for binding in hits if fits(binding)}
        fitting = [hit for hit in found.hits if hit.tool.name in loaded]
        supplies = []
        for each in suppliers(tools.search.core, tools.view.catalog, query, fitting, tools.policy):
            binding, needed_by = tools.binding_for(each.tool), loaded.get(each.needed_by.name)
            if needed_by and fits(binding):
                loaded[each.tool.name] = binding
                supplies.append(Supply(binding, each.argument, needed_by))
        return SearchOutcome(tools, query, server, found, hits, list(loaded.values()), supplies)

    def _load(self, outcome: SearchOutcome, position: int) -> SearchReport:
        """Keep a search's tools for the state update, and return its report."""
        _, before = self._found.get(position, (None, []))
        self._found[position] = self._tools, [*before, *outcome.loaded]
        return _published(outcome.report())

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
            k = max(min(max_results, self._tools.max_loaded), 1)
            return self._found_for(query, k, server, by, spare=RUNNERS_UP)
        except QueryError as error:
            raise ToolException(str(error)) from error

    def _found_for(
        self, query: str, k: int, server: str | None, by: _Finder = find, **options: Any
    ) -> Found:
        tools = self._tools
        core, catalog = tools.search.core, tools.view.catalog
        return by(core, query, k, server, tools.policy, fall_back=True, catalog=catalog, **options)

    def _loaded_before(self, position: int) -> list[Binding]:
        """Repeat this turn's earlier searches, which run in other tasks, to see what they load."""
        loaded: list[Binding] = []
        for earlier, call in enumerate(self._searches[:position]):
            with suppress(ToolException, ValueError):
                asked = _Arguments.model_validate({**call.args, "tool_call_id": ""})
                server = self._server(asked.server)
                if not search_notes.asks_for_listing(asked.query, server, self._tools):
                    found = self._find(asked.query, asked.max_results, server, relevant)
                    loaded += self._outcome(asked.query, server, found, earlier).loaded
        return loaded

    def _room(self, position: int) -> Callable[[Binding], bool]:
        """Return a function that gives a tool its place in this search's share of the limits.

        That function returns False if the tool does not fit.
        """
        tools = self._tools
        searches = max(len(self._searches), 1)
        slots, extra = divmod(tools.max_loaded - len(self._called), searches)
        slots += position < extra
        budget = tools.search.max_tokens
        tokens = (
            (budget - sum(b.tokens for b in self._called)) / searches if budget else float("inf")
        )
        called = {binding.name for binding in self._called}

        def fits(binding: Binding) -> bool:
            nonlocal slots, tokens
            if not tools.is_always(binding) and binding.name not in called:
                if slots < 1 or binding.tokens > tokens:
                    return False
                slots, tokens = slots - 1, tokens - binding.tokens
            return True

        return fits


def _published(report: SearchReport) -> SearchReport:
    """Send a report to the telemetry and to the run's callbacks, and return it."""
    note_loaded([*report["hits"], *report.get("suppliers", ())])
    # `tools_for` may be called outside any run.
    if ensure_config().get("callbacks"):
        dispatch_custom_event(EVENT, report)
    return report
