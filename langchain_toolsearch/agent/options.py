"""The options of one agent's tool search."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, Literal

from langchain_core.tools import BaseTool

from ..index.documents import ToolLike, as_tool, same_tool
from ..index.tool_index import ToolIndex

logger = logging.getLogger(__name__)

MAX_BOUND = 128

Policy = Callable[[BaseTool, Any], bool]
"""A question about a tool, asked with LangGraph's runtime."""


class Options:
    """The arguments of `ToolSearch`, checked."""

    def __init__(
        self,
        index: ToolIndex | Iterable[ToolLike],
        *,
        always: Iterable[ToolLike | str] = (),
        max_loaded: int = 20,
        max_tokens: int | None = None,
        allow: Policy | None = None,
        needs_approval: Policy | None = None,
        loading: Literal["bind", "dispatch"] = "bind",
    ) -> None:
        if loading not in ("bind", "dispatch"):
            raise ValueError(f'loading must be "bind" or "dispatch", not {loading!r}.')
        if max_loaded < 1 or (max_tokens is not None and max_tokens < 1):
            raise ValueError("max_loaded and max_tokens must be at least 1.")
        self.index = index if isinstance(index, ToolIndex) else ToolIndex(index)
        self.max_loaded = max_loaded
        self.max_tokens = max_tokens
        self.allow = allow
        self.needs_approval = needs_approval
        self.loading = loading
        self.always = self._checked_always(always)

    def _checked_always(self, always: Iterable[ToolLike | str]) -> dict[str, BaseTool | None]:
        """By name: the tool, or None if the index has its current version."""
        checked: dict[str, BaseTool | None] = {}
        for item in [always] if isinstance(always, str | BaseTool) else always:
            if isinstance(item, str):
                self._require(item)
                checked.setdefault(item, None)
                continue
            tool = as_tool(item)
            indexed = self.index.get(tool.name)
            if (other := checked.get(tool.name)) and not same_tool(other, tool):
                raise ValueError(f"always= has two different tools named {tool.name!r}.")
            checked[tool.name] = None if indexed and same_tool(indexed, tool) else tool
        if len(checked) > MAX_BOUND - 3:
            raise ValueError(
                f"always= has {len(checked)} tools, which leaves no room for found ones: "
                f"providers take at most {MAX_BOUND}. Leave more of them to the search."
            )
        return checked

    def _require(self, name: str) -> None:
        if name in self.index:
            return
        if not self.index.awaited:
            raise ValueError(
                f"always= names {name!r}, which is not in the index. Check the spelling, or "
                "pass the tool itself."
            )
        logger.warning("always= names %r, which no server has listed yet.", name)
