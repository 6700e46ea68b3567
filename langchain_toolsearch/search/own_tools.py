"""The tools that `create_agent` was given itself, and which of them our policies cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.tools import BaseTool

from ..index.documents import same_tool
from ..tools.binding import Binding
from .options import Options
from .thread import ThreadTools

AnyTool = BaseTool | dict[str, Any]


@dataclass(frozen=True)
class Covered:
    """One of the agent's own tools that the index also has, as another object or version.

    The agent's object is what runs: a second instance may be set up for another account.
    """

    tool: BaseTool
    faces: Sequence[BaseTool]
    """The objects that stand for the tool. The policies' strictest answer about them counts."""

    @classmethod
    def of(cls, tool: AnyTool | None, tools: ThreadTools) -> Self | None:
        if not isinstance(tool, BaseTool):
            return None
        faces = tools.search.faces_of(tool, tools.view.catalog)
        return cls(tool, faces) if faces else None

    def version(self, tools: ThreadTools) -> str | None:
        """Return a digest of the tool's definitions, or None if this user may not see it."""
        if not self.is_allowed(tools):
            return None
        return " ".join(sorted({Binding(face.name, face).digest for face in self.faces}))

    def is_allowed(self, tools: ThreadTools) -> bool:
        return all(map(tools.allows, self.faces))

    def is_gated(self, tools: ThreadTools) -> bool:
        return any(map(tools.is_gated, self.faces))


def is_shared(tool: AnyTool, search: Options) -> bool:
    """Say whether we hold this very tool, and so can bind and run it as an `always` tool."""
    if not isinstance(tool, BaseTool):
        return False
    own = search.always.get(tool.name)
    return same_tool(own.source, tool) if own else search.is_indexed(tool)


def name_of(tool: AnyTool) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    return str(tool.get("function", tool).get("name", ""))
