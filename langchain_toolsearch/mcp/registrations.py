"""The servers that one `MCPServers` has registered with its index."""

from collections.abc import Collection

from ..index.core import IndexCore
from ..index.server_names import Registration
from ..tools.resolver import NameResolver


class Registrations:
    """Keeps servers in their configured order, in which they get to choose their tools' names."""

    def __init__(
        self, index: IndexCore, resolver: NameResolver | None, *, is_personal: bool
    ) -> None:
        self._index, self._resolver, self._is_personal = index, resolver, is_personal
        self.by_name: dict[str, Registration] = {}
        """A change replaces this dict, since other threads read it."""

    def add(self, name: str) -> Registration:
        """Register a server after all others, unless it is registered already."""
        if name not in self.by_name:
            ahead = [each for each in self.by_name.values() if each.is_awaited]
            new = self._index.register(name, self._resolver, ahead, is_personal=self._is_personal)
            self.by_name = {**self.by_name, name: new}
        return self.by_name[name]

    def close(self, names: Collection[str]) -> None:
        """Stop searches from reporting these servers. The index's next change drops their tools."""
        for name in self.by_name.keys() & names:
            self.by_name[name].is_closed = True
        self.by_name = {name: each for name, each in self.by_name.items() if name not in names}
