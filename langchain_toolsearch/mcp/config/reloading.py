"""Finding what has changed in a file of servers since it was last read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ...errors import ConfigError
from .connections import Connection
from .server_list import read_config

Entries = Mapping[str, Connection | ConfigError]


class FileChange(NamedTuple):
    entries: Entries
    """All that the file lists now."""
    changed: Entries
    """The entries that are new or different. None of them is an error."""
    removed: list[str]


class ServerFile:
    """A file of servers, and the entries that were last applied from it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # The process may change its working directory before a reload.
        self._path = Path(path).expanduser().absolute()
        self.entries: Entries = read_config(path)

    def read_change(self) -> FileChange:
        """Read the file again. Raises `ConfigError` if it is broken, or an entry newly is."""
        entries, newly_broken = read_config(self._path), []
        changed: dict[str, Connection] = {}
        for name, entry in entries.items():
            before = self.entries.get(name)
            if not isinstance(entry, ConfigError):
                changed |= {name: entry} if entry != before else {}
            elif not isinstance(before, ConfigError):
                newly_broken.append(str(entry))
        if newly_broken:
            raise ConfigError(f"{' '.join(newly_broken)} No server was changed.")
        return FileChange(entries, changed, [name for name in self.entries if name not in entries])
