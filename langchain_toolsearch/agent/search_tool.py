"""`search_tools`: answering the model's searches in one turn."""

from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.callbacks import dispatch_custom_event
from langchain_core.runnables import ensure_config
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException
from pydantic import BaseModel, BeforeValidator

from ..errors import QueryError
from ..index.strategies.base import Strategy
from ..index.tool_index import Hit
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.valid_names import SEARCH_TOOL
from . import prompts
from .calls import Call
from .thread_tools import ThreadTools

EVENT = "tool_search"
DEFAULT_RESULTS = 5


class _Arguments(BaseModel):
    query: str
    max_results: Annotated[int, BeforeValidator(lambda n: n or DEFAULT_RESULTS)] = DEFAULT_RESULTS
    server: str | None = None
    tool_call_id: Annotated[str, InjectedToolCallId]


class SearchTurn:
    """The searches of one model turn, and what they load.

    They run side by side and cannot see one another, so each gets an equal share of the room
    that the turn's other calls leave. What a reply calls loaded is then sure to be bound next.
    """

    def __init__(self, tools: ThreadTools, calls: Sequence[Call]) -> None:
        self._tools = tools
        self._called = tools.called(calls)
        self._searches = [call.id for call in calls if call.is_search]
        self._found: dict[int, list[Binding]] = {}

    def tool(self) -> StructuredTool:
        return StructuredTool(
            name=SEARCH_TOOL,
            description="Find and load tools.",
            args_schema=_Arguments,
            func=self._search,
            response_format="content_and_artifact",
            handle_tool_error=True,
        )

    def update(self, search: Call | None) -> dict[str, Any]:
        """The state update for the turn's calls, and for what this search found."""
        found = self._found.get(self._position(search.id), []) if search else []
        return self._tools.update(self._called + found, searched=bool(self._searches))

    def _position(self, call_id: str | None) -> int:
        return self._searches.index(call_id) if call_id in self._searches else 0

    def _search(
        self, query: str, max_results: int, server: str | None, tool_call_id: str
    ) -> tuple[str, dict[str, Any]]:
        position = self._position(tool_call_id)
        # Small models make up a server when there is none to choose.
        server = server if server and self._tools.search.index.catalog.by_server else None
        hits = self._hits(query, max_results, server)
        bindings, kept, report = self._load(query, server, hits, position)
        return self._reply(bindings, kept, server), report

    def prefetch(self, query: str, count: int) -> list[Binding]:
        """The tools to load for a user's message. A weak match is left to the model to ask for."""
        tools, index = self._tools, self._tools.search.index
        hits = index.search(query, count, allow=tools.allows if tools.search.allow else None)
        doubt = index.strategy.doubt
        if hits and doubt and hits[0].score < doubt:
            hits = [hit for hit in hits if hit.exact]
        return self._load(query, None, strong(hits, index.strategy), 0, prefetch=True)[1]

    def _load(
        self, query: str, server: str | None, hits: list[Hit], position: int, **more: bool
    ) -> tuple[list[Binding], list[Binding], dict[str, Any]]:
        """The hits, those of them that there is room for, and the report for traces."""
        bindings = [self._tools.binding_for(hit.tool) for hit in hits]
        kept = self._fitting(bindings, position)
        self._found.setdefault(position, []).extend(kept)
        report = {
            "query": query,
            "server": server,
            "hits": [
                {
                    "name": binding.name,
                    "server": origin(hit.tool).server,
                    "score": round(float(hit.score), 4),
                    "loaded": binding in kept,
                }
                for hit, binding in zip(hits, bindings, strict=True)
            ],
            **more,
        }
        # `tools_for` may be called outside any run.
        if ensure_config().get("callbacks"):
            dispatch_custom_event(EVENT, report)
        return bindings, kept, report

    def _hits(self, query: str, max_results: int, server: str | None) -> list[Hit]:
        tools, index = self._tools, self._tools.search.index
        if not query.strip():
            raise ToolException(prompts.EMPTY_QUERY)
        k = max(min(max_results, tools.max_loaded), 1)
        allow = tools.allows if tools.search.allow else None
        try:
            hits = index.search(query, k, server, allow=allow)
        except QueryError as error:
            raise ToolException(str(error)) from error
        if server and not hits and not index.has_server(server, allow=allow):
            raise ToolException(prompts.unknown_server(server, tools.topics()[0]))
        return strong(hits, index.strategy)

    def _fitting(self, bindings: list[Binding], position: int) -> list[Binding]:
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

    def _reply(self, bindings: list[Binding], kept: list[Binding], server: str | None) -> str:
        tools, search = self._tools, self._tools.search
        if not bindings:
            return prompts.nothing_found(search.index.strategy.hint, server)
        changed = [binding for binding in kept if tools.has_changed(binding)]
        ready = [b for b in kept if b.name in tools.always or b.name in tools.loaded]
        new = [binding for binding in kept if binding not in ready]
        lines = [*search.plain_way.reply(new, ready), *prompts.changes(changed)] if kept else []
        left = [binding for binding in bindings if binding not in kept]
        large = [b.name for b in left if search.max_tokens and b.tokens > search.max_tokens]
        if large:
            lines.append(prompts.say(prompts.TOO_LARGE, *large))
        if crowded := [binding.name for binding in left if binding.name not in large]:
            lines.append(prompts.say(prompts.NO_ROOM, *crowded))
        return "\n".join(lines)


def strong(hits: list[Hit], strategy: Strategy) -> list[Hit]:
    """The hits worth their tokens: those that the query names, and those near the best."""
    best = hits[0].score if hits else 0.0
    if strategy.floor and best < strategy.floor:
        return [hit for hit in hits if hit.exact]
    return [hit for hit in hits if not strategy.cut or hit.score >= strategy.cut * best]
