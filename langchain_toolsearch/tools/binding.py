"""A tool as the model sees it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseTool

from ..text import spaced
from .origins import origin, unmarked
from .schemas import portable
from .tokens import definition, estimate_tokens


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

    @cached_property
    def digest(self) -> str:
        """Changes when the name comes to mean another tool, or the tool is defined anew."""
        schema = self.source.args_schema
        parameters = schema if isinstance(schema, dict) else definition(self.source)["parameters"]
        facts = [self.origin, unmarked(self.source), parameters]
        text = json.dumps(facts, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def origin(self) -> list[str | None]:
        """As graph state holds it."""
        return list(origin(self.source))
