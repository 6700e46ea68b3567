"""A tool as the model sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseTool

from ..text import spaced
from .origins import origin
from .schemas import portable
from .tokens import estimate_tokens


@dataclass(frozen=True, eq=False)
class Binding:
    """The user's tool, and the name under which one thread sees it."""

    name: str
    source: BaseTool

    @cached_property
    def tool(self) -> BaseTool:
        """`source` itself, or a copy of it if any provider would reject it."""
        changes: dict[str, Any] = {}
        if self.name != self.source.name:
            metadata = self.source.metadata or {}
            mcp = metadata.get("mcp", {}) | {"tool": {"name": origin(self.source).name}}
            changes |= {"name": self.name, "metadata": metadata | {"mcp": mcp}}
        if not self.source.description.strip():
            changes["description"] = spaced(origin(self.source).name) or self.name
        schema = self.source.args_schema
        if isinstance(schema, dict) and (rewritten := portable(schema)) != schema:
            changes["args_schema"] = rewritten
        return self.source.model_copy(update=changes) if changes else self.source

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.tool)

    @property
    def origin(self) -> list[str | None]:
        """As graph state holds it."""
        return list(origin(self.source))
