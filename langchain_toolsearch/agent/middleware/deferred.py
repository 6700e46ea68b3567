"""Deferred tools: an agent's own tools that have `defer_loading`, and so must be searched for.

Several agents may share one middleware object, and LangChain does not tell a hook which of them is
running. So each agent gets a `search_tools` object of its own, by which its tools are found again.
"""

import inspect
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import ProviderToolSearchMiddleware, ToolSearchMiddleware
from langchain_core.tools import BaseTool

from ...index.documents import is_deferred
from ...index.private_tools import PrivateTools
from ...search import prompts
from ...search.offer import placeholder
from ...search.options import Options
from ...search.own_tools import AnyTool, name_of
from ...tools.origins import origin
from ...tools.valid_names import SEARCH_TOOL
from ..state import read_loaded

DEFERRED = "tool_index_deferred"
"""The state key for the names of the deferred tools that reached us in the latest request."""


class _Agent(NamedTuple):
    tools: Mapping[str, BaseTool]
    private: PrivateTools | None = None
    has_other_search: bool = False
    middleware: Sequence[Any] = ()


class AgentRequest(NamedTuple):
    """One model request, as far as it depends on the agent that makes it."""

    search: Options
    bound: list[AnyTool]
    """The agent's own tools that need no search."""
    update: dict[str, Any]


def new_search_tool() -> BaseTool:
    return placeholder(SEARCH_TOOL, "Find and load tools.", prompts.SEARCH_SCHEMA)


class DeferredTools:
    """The deferred tools of each agent that has one middleware object, while that agent lives."""

    def __init__(self, search: Options) -> None:
        self._search = search
        self._agents: dict[int, _Agent] = {}
        """By the id of the function of the agent's `search_tools`, which a copy of it keeps."""

    def register(self, given: Iterable[Any], middleware: Sequence[Any]) -> BaseTool:
        """Index the deferred tools of an agent that is being built. Returns its `search_tools`."""
        searcher = new_search_tool()
        key = _key(searcher)
        agent = self._agent_of([*_tools_of(middleware), *given], middleware)
        self._agents[key] = agent._replace(middleware=list(middleware) if self._search.code else ())
        weakref.finalize(getattr(searcher, "func"), self._agents.pop, key)  # noqa: B009
        return searcher

    def for_request(self, tools: Sequence[AnyTool], state: Any) -> AgentRequest:
        """Take the deferred tools out of a request, and make them searchable."""
        agent = self._agent_with(tools)
        tools = [tool for tool in tools if _key(tool) not in self._agents]
        # Earlier middleware may have removed a deferred tool, or taken its mark off.
        present = [name for name in map(name_of, tools) if name in agent.tools]
        bound = [tool for tool in tools if not (is_deferred(tool) and name_of(tool) in agent.tools)]
        unknown = [t for t in bound if is_deferred(t) and name_of(t) not in self._search.always]
        if unknown and not agent.has_other_search:
            self._search.warn_once(
                f"The tool {name_of(unknown[0])!r} has defer_loading, but is bound, because "
                "create_agent was not given it. Pass it in tools=, or put it in the index."
            )
        is_known = present == state.get(DEFERRED, None if self._any_are_deferred() else [])
        update = {} if is_known else {DEFERRED: present}
        return AgentRequest(self._search_for(agent, present), bound, update)

    def for_turn(self, state: Any, registered: Sequence[BaseTool] | None) -> Options:
        """Return the options for the steps after a request.

        Only the step that runs a call knows the agent's `registered` tools. For the others, any
        agent with the same definitions will do, since that step checks the call again.
        """
        present = state.get(DEFERRED)
        agent = self._agent_like(state) if registered is None else self._agent_with(registered)
        return self._search_for(agent, agent.tools if present is None else present)

    def middleware_of(self, registered: Sequence[BaseTool]) -> Sequence[Any]:
        """Return all middleware of the agent with these tools, for a program's calls to pass."""
        if (agent := self._owner_of(registered)) is None:
            raise RuntimeError(
                "ToolIndexMiddleware cannot see this agent's other middleware, so a program's "
                "calls would miss its guards. Pass it to create_agent itself, in middleware=."
            )
        return agent.middleware

    def _agent_of(self, tools: Sequence[Any], middleware: Sequence[Any]) -> _Agent:
        if any(map(_is_other_search, [*tools, *middleware])):
            return _Agent({}, has_other_search=True)
        search = self._search
        deferred = {t.name: t for t in tools if is_deferred(t) and not search.always.get(t.name)}
        # A server's tool that the index supplied goes on following that server's list.
        own = [t for t in deferred.values() if not (origin(t).server and search.is_indexed(t))]
        return _Agent(deferred, search.core.index_privately(own) if own else None)

    def _search_for(self, agent: _Agent, present: Iterable[str]) -> Options:
        if not agent.tools:
            return self._search
        return self._search.for_agent(agent.private, agent.tools.keys(), present)

    def _any_are_deferred(self) -> bool:
        return any(agent.tools for agent in self._newest_first())

    def _owner_of(self, tools: Sequence[AnyTool]) -> _Agent | None:
        """Return the agent whose `search_tools` is among these tools."""
        return next(filter(None, map(self._agents.get, map(_key, tools))), None)

    def _agent_with(self, tools: Sequence[AnyTool]) -> _Agent:
        if agent := self._owner_of(tools):
            return agent
        # Earlier middleware has removed `search_tools`, so the deferred tools must tell the agent.
        deferred = list(filter(is_deferred, tools))

        def shared_with(agent: _Agent) -> int:
            return sum(agent.tools.get(name_of(tool)) is tool for tool in deferred)

        return max([_Agent({}), *self._newest_first()], key=shared_with)

    def _agent_like(self, state: Any) -> _Agent:
        if not (present := state.get(DEFERRED)):
            return _Agent({})
        offered = read_loaded(state).get("offered") or {}

        def likeness(agent: _Agent) -> tuple[int, int]:
            documents = agent.private.by_name if agent.private else {}
            same = sum(
                version.startswith(documents[name].bound_as(name).digest)
                for name, version in offered.items()
                if name in documents
            )
            return len(agent.tools.keys() & present), same

        return max([_Agent({}), *self._newest_first()], key=likeness)

    def _newest_first(self) -> list[_Agent]:
        return list(self._agents.copy().values())[::-1]


def _key(tool: AnyTool) -> int:
    return id(getattr(tool, "func", None))


def _tools_of(middleware: Sequence[Any]) -> list[Any]:
    """Return the tools that middleware adds. A property is not read, as it may lead back here."""
    lists = (inspect.getattr_static(each, "tools", ()) for each in middleware)
    return [tool for tools in lists if isinstance(tools, list | tuple) for tool in tools]


def _is_other_search(given: object) -> bool:
    """Say whether this tool or middleware is another tool search, to which the marks belong."""
    if isinstance(given, dict):
        return str(given.get("type")).startswith("tool_search")
    return isinstance(given, ToolSearchMiddleware | ProviderToolSearchMiddleware)
