"""What one search or prefetch found and loaded, and the report of it that a thread keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict, cast

from langchain_core.messages import BaseMessage

from ..index.core import Hit
from ..index.relevance import Found
from ..tools.binding import Binding
from ..tools.valid_names import SEARCH_TOOL
from .thread import ThreadTools


class ReportedTool(TypedDict):
    name: str
    """The name that the model sees."""
    server: str | None
    score: NotRequired[float]
    loaded: NotRequired[bool]
    """False for a hit that there was no room to load."""
    supplies: NotRequired[str]
    """For a supplier, the argument of `needed_by` for which it looks up an id."""
    needed_by: NotRequired[str]


class SearchReport(TypedDict):
    """What a search or a prefetch returned, as plain JSON."""

    query: str
    server: str | None
    hits: list[ReportedTool]
    doubtful: bool
    suppliers: NotRequired[list[ReportedTool]]
    """The tools that were loaded because they supply an id that a hit requires."""
    runners_up: NotRequired[list[ReportedTool]]
    """The next best tools. The model is not told of them, since that distracts a small one."""
    keyword_only: NotRequired[bool]
    prefetch: NotRequired[bool]


def report_in(message: BaseMessage) -> SearchReport | None:
    """Return the report of a search, if this message is the result of one."""
    report = getattr(message, "artifact", None) if message.name == SEARCH_TOOL else None
    return cast("SearchReport", report) if isinstance(report, dict) and "hits" in report else None


class Supply(NamedTuple):
    """A loaded tool that looks up the id which another loaded tool takes as `argument`."""

    binding: Binding
    argument: str
    needed_by: Binding


@dataclass(frozen=True)
class SearchOutcome:
    tools: ThreadTools
    query: str
    server: str | None
    found: Found
    hits: Sequence[Binding] = ()
    """The bindings of `found.hits`."""
    loaded: Sequence[Binding] = ()
    """The hits that fit under the limits, and then their suppliers."""
    supplies: Sequence[Supply] = ()

    def report(self) -> SearchReport:
        hits = [
            _reported(hit, binding) | {"loaded": binding in self.loaded}
            for hit, binding in zip(self.found.hits, self.hits, strict=True)
        ]
        report = SearchReport(
            query=self.query, server=self.server, hits=hits, doubtful=self.found.doubtful
        )
        if self.supplies:
            report["suppliers"] = [
                ReportedTool(
                    name=binding.name,
                    server=binding.origin[0],
                    loaded=True,
                    supplies=argument,
                    needed_by=needed_by.name,
                )
                for binding, argument, needed_by in self.supplies
            ]
        if runners_up := self._runners_up():
            report["runners_up"] = runners_up
        if self.found.keyword_only:
            report["keyword_only"] = True
        return report

    def _runners_up(self) -> list[ReportedTool]:
        """Return the next best tools, but for those that the model can call anyway."""
        callable_ = {*self.tools.bindings, *(binding.name for binding in self.loaded)}
        reported = (
            _reported(hit, self.tools.binding_for(hit.tool)) for hit in self.found.runners_up
        )
        return [each for each in reported if each["name"] not in callable_]


def _reported(hit: Hit, binding: Binding) -> ReportedTool:
    return ReportedTool(
        name=binding.name, server=binding.origin[0], score=round(float(hit.score), 4)
    )
