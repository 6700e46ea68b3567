"""Keeps the tool objects of a request under our guards, wherever other code takes them.

Middleware such as a code interpreter runs a request's tools itself, and no turn sees those calls.
"""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any

from langchain_core.runnables.config import set_config_context
from langchain_core.tools import BaseTool, ToolException
from langgraph.runtime import get_runtime

from ..search import prompts
from ..search.options import Options
from ..search.own_tools import Covered
from ..search.thread import ThreadTools
from ..search.turn import Verdict
from ..tools.binding import Binding
from ..tools.origins import origin
from ..waiting import in_thread

_WAYS_TO_RUN = ("run", "arun", "func", "coroutine")
_MOST_KEPT = 1024

admitted: ContextVar[Verdict | None] = ContextVar("verdict", default=None)
"""The verdict on the call that is running. Later middleware may run that call on our copy."""


class RefusedRunError(ToolException):
    """Other code tried to run a guarded tool. The call in which that happened gets this text."""


class OfferGuard:
    """Makes copies of tools that refuse to run if the tool is hidden or needs approval."""

    def __init__(self, search: Options) -> None:
        self._search = search
        self.reviewed: set[str] = set()
        """The names for which a `HumanInTheLoopMiddleware` has a rule."""
        self._copy_of = lru_cache(_MOST_KEPT)(lambda b: self._copy(Covered(b.shown, [b.source])))

    def shown(self, binding: Binding) -> BaseTool:
        """Return the object to put in a request for one of our tools."""
        return self._copy_of(binding) if self._has_guards else binding.shown

    def own(self, covered: Covered) -> BaseTool:
        """Return the object to put in a request for one of the agent's tools that we cover."""
        return self._copy(covered) if self._has_guards else covered.tool

    @property
    def _has_guards(self) -> bool:
        return bool(self._search.allow or self._search.needs_approval or self.reviewed)

    def _copy(self, covered: Covered) -> BaseTool:
        tool = covered.tool

        def check(config: Any) -> None:
            if (verdict := admitted.get()) and verdict.tool and verdict.call.name == tool.name:
                return
            if reason := self._objection(tool.name, covered, _runtime(config)):
                raise RefusedRunError(prompts.say(reason, tool.name))

        ways = {name: way for name in _WAYS_TO_RUN if callable(way := getattr(tool, name, None))}
        return tool.model_copy(update={name: _checked(way, check) for name, way in ways.items()})

    def _objection(self, name: str, covered: Covered, runtime: Any) -> str | None:
        names = {name, *(n for face in covered.faces for n in (face.name, origin(face).name))}
        if names & self.reviewed:
            return prompts.ONLY_BY_THE_MODEL
        if not (self._search.allow or self._search.needs_approval):
            return None
        if runtime is None:
            # The policies cannot be asked outside a run.
            return prompts.ONLY_BY_THE_MODEL
        tools = ThreadTools(self._search, {}, runtime)
        if not covered.is_allowed(tools):
            return prompts.UNKNOWN
        return prompts.ONLY_BY_THE_MODEL if covered.is_gated(tools) else None


def _checked(run: Callable[..., Any], check: Callable[[Any], None]) -> Callable[..., Any]:
    @wraps(run)
    def checked(*arguments: Any, **options: Any) -> Any:
        check(options.get("config"))
        return run(*arguments, **options)

    @wraps(run)
    async def achecked(*arguments: Any, **options: Any) -> Any:
        await in_thread(lambda: check(options.get("config")))
        return await run(*arguments, **options)

    return achecked if inspect.iscoroutinefunction(run) else checked


def _runtime(config: Any) -> Any:
    """Return the runtime of the run that a tool is called in, or None outside any run."""
    try:
        if isinstance(config, dict) and config.get("configurable"):
            with set_config_context(config) as context:  # type: ignore[arg-type]
                return context.run(lambda: get_runtime())
        return get_runtime()
    except (RuntimeError, KeyError):
        return None
