"""Keeping an index in step with what the servers list."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.tools import BaseTool
from mcp import types

from ..index.tool_index import ToolIndex
from ..text import spaced
from ..tools.resolver import NameResolver
from .supervisor import Server

MakeTool = Callable[[str, str, types.Tool, Server], BaseTool]


class _Published(NamedTuple):
    server: Server
    listed: types.Tool
    tool: BaseTool


class Publisher:
    def __init__(self, index: ToolIndex | None, resolver: NameResolver, make: MakeTool) -> None:
        self._index = index
        self._resolver = resolver
        self._make = make
        self._published: dict[str, _Published] = {}
        self._lock = threading.Lock()

    @property
    def tools(self) -> list[BaseTool]:
        return [each.tool for each in self._published.values()]

    def publish(self, servers: Callable[[], list[Server]]) -> None:
        """Name every server's tools, in the servers' order, and apply the difference in one step.

        This blocks. The servers are read under the lock, so the last to publish has the latest.
        """
        with self._lock:
            listings = {server: server.tools for server in servers() if server.tools is not None}
            offered = Counter(name for tools in listings.values() for name in tools)
            wanted: dict[str, _Published] = {}
            for server, tools in listings.items():
                names = self._resolver.resolve_all(server.name, tools, self._is_foreign)
                for own_name, listed in tools.items():
                    name = names[own_name]
                    is_alias = name != self._resolver.preferred(server.name, own_name)
                    clashes = is_alias or offered[own_name] > 1
                    wanted[name] = self._current(name, listed, server, clashes)
            if self._index is not None:
                gone = self._published.keys() - wanted.keys()
                self._index.update(
                    add=[
                        e.tool for name, e in wanted.items() if self._index.get(name) is not e.tool
                    ],
                    remove=[name for name in gone if not self._is_foreign(name)],
                )
                self._index.awaited.difference_update((self, server.name) for server in listings)
            self._published = wanted

    def expect(self, server: str, expected: bool = True) -> None:
        """Tell the index whether this server may still bring tools."""
        if self._index is not None:
            (self._index.awaited.add if expected else self._index.awaited.discard)((self, server))

    def _current(self, name: str, listed: types.Tool, server: Server, clashes: bool) -> _Published:
        description = (listed.description or "").strip() or spaced(listed.name) or name
        if clashes:
            description = f"[{server.name}] {description}"
        old = self._published.get(name)
        unchanged = old and old.server is server and (old.listed is listed or old.listed == listed)
        if old and unchanged and old.tool.description == description:
            return _Published(server, listed, old.tool)
        return _Published(server, listed, self._make(name, description, listed, server))

    def _is_foreign(self, name: str) -> bool:
        """Whether the index has a tool of this name that is not from these servers."""
        held = self._index.get(name) if self._index is not None else None
        own = self._published.get(name)
        return held is not None and (own is None or held is not own.tool)
