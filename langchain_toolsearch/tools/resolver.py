"""`NameResolver`: one name per server and tool, for good."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from ..errors import StoredDataError
from .valid_names import RESERVED, is_valid, make_valid

logger = logging.getLogger(__name__)

FORMAT = 1

_Owner = tuple[str, str]


class _Memo(BaseModel):
    format: int
    names: list[tuple[str, str, str]]
    """The name, the server and the tool's own name, in the order given."""


class NameResolver:
    """Gives each MCP tool a valid name that no other tool has had. Safe across threads.

    Args:
        style: "alt" keeps a tool's own name, and calls a later twin `alt_1_search`.
            "prefix" puts the server's name before every tool: `github_search`.
        path: A file that keeps the names across restarts. Processes can share it.
    """

    def __init__(
        self,
        *,
        style: Literal["alt", "prefix"] = "alt",
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        if style not in ("alt", "prefix"):
            raise ValueError(f'style must be "alt" or "prefix", not {style!r}.')
        self._style = style
        self._path = None if path is None else Path(path).expanduser().resolve()
        self._lock = threading.Lock()
        self._owners: dict[str, _Owner] = {}
        self._names: dict[_Owner, list[str]] = {}
        self._learn(self._read())

    def resolve(self, server: str, tool: str) -> str:
        """The name for this server's tool."""
        return self.resolve_all(server, [tool])[tool]

    def resolve_all(
        self, server: str, tools: Iterable[str], taken: Callable[[str], bool] = lambda name: False
    ) -> dict[str, str]:
        """Names for a server's listing. They do not depend on the order of `tools`.

        Args:
            server: The server's name in the connection dict.
            tools: The names that the server gives its tools.
            taken: Whether something else, such as a local tool, holds a name. A tool whose name
                is taken gets a second one, and keeps its claim on the first.
        """
        tools = list(dict.fromkeys(tools))

        def known() -> dict[str, str]:
            names = {tool: self._names.get((server, tool), ()) for tool in tools}
            free = {tool: [name for name in names[tool] if not taken(name)] for tool in tools}
            return {tool: free[tool][0] for tool in tools if free[tool]}

        with self._lock:
            if len(resolved := known()) < len(tools):
                with self._shared_memo():
                    resolved = known()
                    new = [tool for tool in tools if tool not in resolved]
                    resolved |= self._assign(server, new, taken)
        return resolved

    def preferred(self, server: str, tool: str) -> str:
        """The name that a tool gets when nothing clashes with it."""
        return make_valid(self._wanted(server, tool))

    def _wanted(self, server: str, tool: str) -> str:
        return f"{server}_{tool}" if self._style == "prefix" else tool

    def _assign(
        self, server: str, tools: list[str], taken: Callable[[str], bool]
    ) -> dict[str, str]:
        new: dict[str, _Owner] = {}

        def is_free(name: str) -> bool:
            return not (name in RESERVED or name in self._owners or name in new or taken(name))

        clashing = []
        # A tool that is really called `a_b` comes before `a.b`, and before any alias.
        for tool in sorted(tools, key=lambda t: (not is_valid(self._wanted(server, t)), t)):
            if is_free(name := self.preferred(server, tool)):
                new[name] = (server, tool)
            else:
                clashing.append(tool)
        aliases = []
        numbers: dict[str, Iterator[int]] = {}
        for tool in clashing:
            base = self.preferred(server, tool)
            options = (make_valid(f"alt_{n}_{base}") for n in numbers.setdefault(base, count(1)))
            name = next(filter(is_free, options))
            new[name] = (server, tool)
            aliases.append(f"{tool!r} is {name}")
        if new:
            # Stored first, so that no name is handed out that a restart would forget.
            self._write(self._owners | new)
            self._learn(new)
        if aliases:
            more = f", and {len(aliases) - 3} more" if len(aliases) > 3 else ""
            logger.warning(
                "Server %r offers names that are taken: %s%s.", server, ", ".join(aliases[:3]), more
            )
        return {tool: name for name, (_, tool) in new.items()}

    def _learn(self, owners: dict[str, _Owner]) -> None:
        for name, owner in owners.items():
            if name not in self._owners:
                self._owners[name] = owner
                self._names.setdefault(owner, []).append(name)
            elif self._owners[name] != owner:
                raise self._damaged(f"it gives {name} to another tool than this process did")

    @contextmanager
    def _shared_memo(self) -> Iterator[None]:
        """Hold the file, and catch up with what other processes put in it."""
        if self._path is None:
            yield
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):
            self._learn(self._read())
            yield

    def _read(self) -> dict[str, _Owner]:
        if self._path is None or not self._path.exists():
            return {}
        try:
            content = json.loads(self._path.read_bytes())
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise StoredDataError(
                    f"The name memo {self._path} has format {content['format']!r}, and this "
                    f"release reads {FORMAT}. Upgrade langchain-toolsearch."
                )
            entries = _Memo.model_validate(content).names
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, ValidationError):
            raise self._damaged("it is not a complete memo") from None
        owners = {name: (server, tool) for name, server, tool in entries}
        if len(owners) < len(entries) or not all(is_valid(n) and n not in RESERVED for n in owners):
            raise self._damaged("a name in it is invalid or given twice")
        return owners

    def _write(self, owners: dict[str, _Owner]) -> None:
        if self._path is None:
            return
        rows = ",\n".join(json.dumps([name, *owner]) for name, owner in owners.items())
        draft = Path(f"{self._path}.new")
        with draft.open("w", encoding="ascii") as file:
            file.write(f'{{"format": {FORMAT}, "names": [\n{rows}\n]}}\n')
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)

    def _damaged(self, cause: str) -> StoredDataError:
        return StoredDataError(
            f"The name memo {self._path} is damaged: {cause}. It has not been changed. "
            "Restore it from a backup, or delete it to hand out names afresh."
        )
