"""`NameResolver`: it gives each server's tool a unique name that never changes."""

import json
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from ..errors import StoredDataError
from ..forks import new_lock
from ..shared_files import when_free, write_atomically
from .valid_names import RESERVED, is_valid, make_valid

logger = logging.getLogger(__name__)

FORMAT = 1

_Owner = tuple[str, str]
_Taken = Callable[[str, str], bool]


class _Memo(BaseModel):
    format: int
    names: list[tuple[str, str, str]]
    """Each row has a name, its server and the tool's original name. The oldest comes first."""
    early: dict[str, list[str]] = {}
    """For each server, the names that later servers got because it had not listed in time."""


class NameResolver:
    """Gives each server's tool a valid name that no other tool has had. Safe across threads.

    Args:
        style: "alt" keeps a tool's own name, and calls a later namesake `alt_1_search`.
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
        self._lock = new_lock()
        self._owners: dict[str, _Owner] = {}
        self._names: dict[_Owner, list[str]] = {}
        self._early: dict[str, set[str]] = {}
        self._read()

    def resolve(self, server: str, tool: str) -> str:
        """Return the name for this server's tool."""
        return self._resolve(server, [tool], lambda name, tool: False, (), whole=False)[tool]

    def resolve_all(
        self,
        server: str,
        tools: Iterable[str],
        taken: _Taken = lambda name, tool: False,
        ahead: Sequence[str] = (),
    ) -> dict[str, str]:
        """Name all of a server's tools. The names do not depend on the order of `tools`.

        Args:
            server: The server's name.
            tools: The names that the server gives its tools.
            taken: `taken(name, tool)` is true if something else, such as a local tool, holds a
                name. The tool then gets a second one, and keeps its claim on the first.
            ahead: The servers that would have chosen names first, but have not listed yet.
        """
        return self._resolve(server, dict.fromkeys(tools), taken, ahead, whole=True)

    def rivals(self, name: str, awaited: Sequence[str]) -> tuple[str, ...]:
        """Return the servers whose tool might have had this name, had they listed in time."""
        _, tool = self._owners[name]
        return tuple(
            server
            for server, names in self._early.items()
            if name in names and (server in awaited or (server, tool) in self._names)
        )

    def preferred(self, server: str, tool: str) -> str:
        """Return the name that a tool gets when nothing clashes with it."""
        return make_valid(self._wanted(server, tool))

    def _wanted(self, server: str, tool: str) -> str:
        return f"{server}_{tool}" if self._style == "prefix" else tool

    def _resolve(
        self, server: str, tools: Collection[str], taken: _Taken, ahead: Sequence[str], whole: bool
    ) -> dict[str, str]:
        def known() -> dict[str, str]:
            names = {tool: self._names.get((server, tool), ()) for tool in tools}
            free = {t: [name for name in names[t] if not taken(name, t)] for t in tools}
            return {tool: free[tool][0] for tool in tools if free[tool]}

        def cleared() -> set[str]:
            early = self._early.get(server, ()) if whole else ()
            return {name for name in early if not self._is_twin(server, name, tools)}

        with self._lock:
            if len(resolved := known()) == len(tools) and not cleared():
                return resolved
            with self._shared_memo():
                resolved = known()
                new = self._assign(server, [t for t in tools if t not in resolved], taken)
                early = self._early | {server: self._early.get(server, set()) - cleared()}
                # With prefixes, no server can want another's names.
                for rival in ahead if self._style == "alt" else ():
                    given = {n for n, (_, tool) in new.items() if (rival, tool) not in self._names}
                    early[rival] = early.get(rival, set()) | given
                early = {rival: names for rival, names in early.items() if names}
                # We write the file first, so that a restart forgets no name that was handed out.
                self._write(self._owners | new, early)
                self._learn(new, early)
        return resolved | {tool: name for name, (_, tool) in new.items()}

    def _is_twin(self, server: str, name: str, tools: Collection[str]) -> bool:
        _, tool = self._owners[name]
        return tool in tools or (server, tool) in self._names

    def _assign(self, server: str, tools: list[str], taken: _Taken) -> dict[str, _Owner]:
        new: dict[str, _Owner] = {}

        def is_free(name: str, tool: str) -> bool:
            return not (
                name in RESERVED or name in self._owners or name in new or taken(name, tool)
            )

        clashing = []
        # A tool that is really called `a_b` comes before `a.b`, and before any alias.
        for tool in sorted(tools, key=lambda t: (not is_valid(self._wanted(server, t)), t)):
            if is_free(name := self.preferred(server, tool), tool):
                new[name] = (server, tool)
            else:
                clashing.append(tool)
        aliases = []
        numbers: dict[str, Iterator[int]] = {}
        for tool in clashing:
            base = self.preferred(server, tool)
            options = (make_valid(f"alt_{n}_{base}") for n in numbers.setdefault(base, count(1)))
            name = next(option for option in options if is_free(option, tool))
            new[name] = (server, tool)
            aliases.append(f"{tool!r} is {name}")
        if aliases:
            more = f", and {len(aliases) - 3} more" if len(aliases) > 3 else ""
            logger.warning(
                "Server %r offers names that are taken: %s%s.", server, ", ".join(aliases[:3]), more
            )
        return new

    def _learn(self, owners: dict[str, _Owner], early: dict[str, set[str]]) -> None:
        for name, owner in owners.items():
            if name not in self._owners:
                self._owners[name] = owner
                self._names.setdefault(owner, []).append(name)
            elif self._owners[name] != owner:
                raise self._damaged(f"it gives {name} to another tool than this process did")
        self._early = early

    @contextmanager
    def _shared_memo(self) -> Iterator[None]:
        """Lock the file, and read the names that other processes have added to it."""
        if self._path is None:
            yield
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):
            self._read()
            yield

    def _read(self) -> None:
        if self._path is None or not self._path.exists():
            return
        try:
            content = json.loads(when_free(self._path.read_bytes))
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise StoredDataError(
                    f"The name memo {self._path} has format {content['format']!r}, and this "
                    f"release reads {FORMAT}. Upgrade langchain-toolsearch."
                )
            memo = _Memo.model_validate(content)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, ValidationError):
            raise self._damaged("it is not a complete memo") from None
        owners = {name: (server, tool) for name, server, tool in memo.names}
        if len(owners) < len(memo.names) or not all(
            is_valid(n) and n not in RESERVED for n in owners
        ):
            raise self._damaged("a name in it is invalid or given twice")
        self._learn(owners, {server: owners.keys() & names for server, names in memo.early.items()})

    def _write(self, owners: dict[str, _Owner], early: dict[str, set[str]]) -> None:
        if self._path is None:
            return
        rows = ",\n".join(json.dumps([name, *owner]) for name, owner in owners.items())
        more = json.dumps({server: sorted(names) for server, names in early.items()})
        text = f'{{"format": {FORMAT}, "names": [\n{rows}\n], "early": {more}}}\n'
        write_atomically(self._path, text)

    def _damaged(self, cause: str) -> StoredDataError:
        return StoredDataError(
            f"The name memo {self._path} is damaged: {cause}. It has not been changed. "
            "Restore it from a backup, or delete it to hand out names afresh."
        )
