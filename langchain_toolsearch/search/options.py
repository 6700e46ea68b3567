"""The options of one agent's tool search."""

import copy
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, Literal, Never, Self, TypeVar

from langchain_core.tools import BaseTool

from ..code import reports
from ..code.limits import ProgramLimits, limits_for
from ..index.catalog import Lookup
from ..index.documents import (
    Document,
    ToolLike,
    Tools,
    as_tool,
    is_deferred,
    may_be_same_tool,
    same_tool,
)
from ..index.private_tools import PrivateCatalog, PrivateTools
from ..index.strategies.regex import RegexStrategy
from ..index.tool_index import ToolIndex, core_of
from ..index.user_catalog import Need, View
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.results import MAX_RESULT
from ..tools.valid_names import READ_RESULT, RUN_CODE
from ..waiting import in_thread
from . import prompts
from .built_ins import built_in
from .option_names import refuse_unknown

logger = logging.getLogger(__name__)

MAX_BOUND = 128
DEFAULT_PREFETCH = 5
_LEAST_RESULT = 200
_PAUSE = 60

Policy = Callable[[BaseTool, Any], bool | Awaitable[bool]]
"""`allow` or `needs_approval`: a function of a tool and LangGraph's runtime."""

_T = TypeVar("_T")


class PrefetchPause:
    """The minute after a failure of the index, in which the default prefetch does not try again.

    Each try could hold up a user's message, as a download of the embedding model times out.
    """

    _ends = 0.0

    def begin(self) -> None:
        self._ends = time.monotonic() + _PAUSE

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._ends


class Options:
    """Checks and holds the arguments of `ToolSearch`, whose docstring explains them."""

    def __init__(
        self,
        index: ToolIndex | Tools,
        *,
        always: Iterable[ToolLike | str] = (),
        max_loaded: int = 20,
        max_tokens: int | None = None,
        allow: Policy | None = None,
        needs_approval: Policy | None = None,
        loading: Literal["auto", "bind", "dispatch"] = "auto",
        prefetch: int | None = None,
        max_result: int | None = MAX_RESULT,
        learn: bool = False,
        description: str | None = None,
        code: bool | ProgramLimits = False,
        **unknown: Never,
    ) -> None:
        refuse_unknown("ToolSearch", unknown)
        if loading not in ("auto", "bind", "dispatch"):
            raise ValueError(f'loading must be "auto", "bind" or "dispatch", not {loading!r}.')
        if prefetch is not None and (isinstance(prefetch, bool) or prefetch < 0):
            raise ValueError(f"prefetch is a number of tools, such as 5, and not {prefetch!r}.")
        if max_result is not None and max_result < _LEAST_RESULT:
            raise ValueError(f"max_result is in characters, and at least {_LEAST_RESULT}.")
        if max_loaded < 1 or (max_tokens is not None and max_tokens < 1):
            raise ValueError("max_loaded and max_tokens must be at least 1.")
        self.index = index if isinstance(index, ToolIndex) else ToolIndex(index)
        self.core = core_of(self.index)
        self.max_loaded = max_loaded
        self.max_tokens = max_tokens
        self.allow = allow
        self.needs_approval = needs_approval
        self.loading = loading
        if prefetch and isinstance(self.core.strategy, RegexStrategy):
            raise ValueError("A user's message is no pattern, so prefetch needs another strategy.")
        self.searches_locally = self.core.is_local
        """True if a user's message may be searched for unasked, since it stays in this process."""
        self.is_prefetch_explicit = prefetch is not None
        """False for the default prefetch, which gives way wherever it could do harm."""
        default = DEFAULT_PREFETCH if self.searches_locally else 0
        self.prefetch = default if prefetch is None else prefetch
        self.prefetch_pause = PrefetchPause()
        self.max_result = max_result
        if learn:
            self.core.teacher  # noqa: B018 - it raises if the strategy cannot learn
        self.learn = learn
        if description is not None and not isinstance(description, str):
            raise TypeError(f"description must be a string, not a {type(description).__name__}.")
        self.description = description
        self.code = limits_for(code)
        self.built_ins = (
            [built_in(RUN_CODE, reports.description(self.code), reports.SCHEMA)]
            if self.code
            else []
        )
        reads = prompts.read_description(has_programs=bool(self.code))
        self.reader = built_in(READ_RESULT, reads, prompts.READ_SCHEMA)
        self._warnings: set[str] = set()
        self._private: PrivateTools | None = None
        self.deferred: Collection[str] = ()
        """The names of the agent's own tools that must be searched for."""
        self.withheld: Collection[str] = ()
        """The names of deferred tools that other middleware has taken out of the request."""
        self.always = self._checked_always(always)

    @property
    def may_wait(self) -> bool:
        """True if a step may have to wait for a policy, or for a user's servers to connect."""
        return bool(self.allow or self.needs_approval or self.core.personal_servers)

    async def off_the_loop(self, work: Callable[[], _T], *, prefetches: bool = False) -> _T:
        """Run sync work for an async graph, in a thread if the work may have to wait or search."""
        return await in_thread(work) if self.may_wait or prefetches else work()

    def for_agent(
        self, private: PrivateTools | None, deferred: Collection[str], present: Iterable[str]
    ) -> Self:
        """Return these options for an agent with deferred tools, of which a request has some."""
        options = copy.copy(self)
        options._private, options.deferred = private, deferred
        options.withheld = {*deferred}.difference(present)
        return options

    def view(self, runtime: Any, need: Need) -> View:
        """Return the tools that this run can find, with the agent's deferred tools."""
        view = self.core.view(runtime, need)
        if self._private is None:
            return view
        catalog = PrivateCatalog(view.catalog, self._private)
        for each in catalog.hidden:
            if not may_be_same_tool(each.tool, self._private.by_name[each.name].tool):
                self.warn_once(
                    f"An agent cannot find {each.origin.path!r}, because its own deferred tool "
                    f"has the name {each.name!r}. Rename the agent's tool."
                )
        return view._replace(catalog=catalog)

    def faces_of(self, tool: BaseTool, catalog: Lookup) -> list[BaseTool]:
        """Return the objects that stand for an agent's tool, if the index or `always` has it."""
        known = [each.tool for each in catalog.namesakes(origin(tool).name)]
        known += [binding.source for binding in self.always.values() if binding]
        faces = [each for each in known if may_be_same_tool(each, tool)]
        if self.core.has_held(tool) or origin(tool) in map(origin, faces):
            faces.append(tool)
        return faces

    def judged_as(self, tool: BaseTool, catalog: Lookup) -> list[BaseTool]:
        """Return the objects to ask a policy about. A rule on an indexed tool covers its copies."""
        if not is_deferred(tool):
            return [tool]
        indexed = catalog.base if isinstance(catalog, PrivateCatalog) else catalog
        if (held := indexed.by_name.get(tool.name)) and held.tool is tool:
            return [tool]
        faces = self.faces_of(tool, indexed)
        return faces if any(face.name == tool.name for face in faces) else [*faces, tool]

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            logger.warning("%s", text)

    def always_in_index(self, key: str, catalog: Lookup) -> tuple[Document | None, Sequence[str]]:
        """Return the tool that an entry of `always` means now, or else the names it could mean."""
        documents = catalog.find(key)
        if len(documents) > 1:
            choices = [document.name for document in documents]
        elif documents and documents[0].rivals and key == documents[0].name:
            server, name = documents[0].origin
            choices = [f"{each}/{name}" for each in (*documents[0].rivals, server)]
        else:
            return next(iter(documents), None), ()
        either = " or ".join(map(repr, choices))
        self.warn_once(f"always= names {key!r}, which is held back. Write {either}.")
        return None, choices

    def is_indexed(self, tool: BaseTool) -> bool:
        """Say whether the index holds this tool under its name, or a later version of it."""
        catalog = self.core.catalog
        document = catalog.by_name.get(tool.name)
        return document is not None and (
            same_tool(document.tool, tool)
            or (catalog.once_held(tool) and document.origin == origin(tool))
        )

    def _checked_always(self, always: Iterable[ToolLike | str]) -> dict[str, Binding | None]:
        """Map each name or `server/name` to its tool, or to None if the index supplies it."""
        checked: dict[str, Binding | None] = {}
        for item in [always] if isinstance(always, str | BaseTool) else always:
            if isinstance(item, str):
                self._require(item)
                checked.setdefault(item, None)
                continue
            tool = as_tool(item)
            if (other := checked.get(tool.name)) and not same_tool(other.source, tool):
                raise ValueError(f"always= has two different tools named {tool.name!r}.")
            if self.is_indexed(tool):
                # An object says which server it means, where its name might not.
                path = origin(tool).path
                checked[path if len(self.core.catalog.find(path)) == 1 else tool.name] = None
            else:
                checked[tool.name] = Binding(tool.name, tool)
        if len(checked) > MAX_BOUND - 3:
            raise ValueError(
                f"always= has {len(checked)} tools, which leaves no room for found ones: "
                f"providers take at most {MAX_BOUND}. Leave more of them to the search."
            )
        return checked

    def _require(self, name: str) -> None:
        if name in self.index:
            self.always_in_index(name, self.core.catalog)
        elif any(name.startswith(f"{server}/") for server in self.core.personal_servers):
            return
        elif self.core.awaited or self.core.personal_servers:
            logger.warning("always= names %r, which no server has listed yet.", name)
        else:
            raise ValueError(
                f"always= names {name!r}, which is not in the index. Check the spelling, or "
                "pass the tool itself."
            )
