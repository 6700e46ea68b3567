"""Whose run a step belongs to, and what that run has already found out."""

import dataclasses
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any
from uuid import UUID

from langgraph.runtime import get_runtime
from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from ...digests import digest
from ...waiting import settled
from .account import Account

UserFunction = Callable[[Any], Any]

_PLAIN_TYPES = (bool, int, float, str, bytes, type(None))


@dataclass(eq=False)
class Run:
    """One run of a graph for one user."""

    user: Hashable
    user_digest: str
    """Stands for the user in graph state, and is the same in every process."""
    thread: str | None
    asked: dict[str, float] = field(default_factory=dict)
    """When `credentials` answered in this run, by server."""
    versions: dict[Account, int] = field(default_factory=dict)
    """The version of each answer. Another run of this user may have got a later one."""
    retry_at: dict[str, float] = field(default_factory=dict)
    """When this run may try again a server that has failed it."""

    def can_use_listing(self, account: Account) -> bool:
        """True if the listing was made with credentials that are at least as new as this run's."""
        return account.listed_version >= self.versions.get(account, account.version)


class Runs:
    """Finds the `Run` of each graph step. Each run's own thread calls it."""

    def __init__(self, user: UserFunction) -> None:
        self._user = user
        self._runs: weakref.WeakKeyDictionary[Any, dict[str, Run]] = weakref.WeakKeyDictionary()

    def of(self, runtime: Any = None) -> Run:
        if runtime is None:
            with suppress(RuntimeError):
                runtime = get_runtime()
        if runtime is None:
            raise RuntimeError("Each user has their own tools, so use them inside a graph's run.")
        user = settled(self._user(runtime), "user")
        if not isinstance(user, Hashable):
            raise _not_an_id(user)
        step = getattr(runtime, "execution_info", None)
        run = Run(user, digest(_spelling(user), 16), step and step.thread_id)
        if step is None:
            return run
        # LangGraph gives a run no id, but it makes a stream writer for each.
        return self._runs.setdefault(runtime.stream_writer, {}).setdefault(run.user_digest, run)


def _spelling(user: object) -> str:
    """Return text that differs whenever two ids do. It is the usual `repr`, with nothing hidden."""
    if isinstance(user, SecretStr | SecretBytes | Secret):
        return _spelling(user.get_secret_value())
    if isinstance(user, Enum | UUID):
        return ascii(user)
    if plain := next((each for each in _PLAIN_TYPES if isinstance(user, each)), None):
        # A subclass may hide its value.
        return plain.__repr__(user).encode("ascii", "backslashreplace").decode()  # type: ignore[call-arg]
    if names := _field_names(user):
        fields = (f"{name}={_spelling(getattr(user, name))}" for name in names)
        return f"{type(user).__name__}({', '.join(fields)})"
    if isinstance(user, tuple):
        return f"({', '.join(map(_spelling, user))}{',' * (len(user) == 1)})"
    raise _not_an_id(user)


def _field_names(user: Any) -> list[str]:
    if dataclasses.is_dataclass(user):
        return [each.name for each in dataclasses.fields(user) if each.compare]
    if isinstance(user, BaseModel):
        return [name for name, _ in user]
    return list(getattr(user, "_fields", ())) if isinstance(user, tuple) else []


def _not_an_id(user: object) -> TypeError:
    return TypeError(
        "user= must return an id, such as a string, a number, a UUID or a tuple of those. Users "
        f"cannot safely be told apart by a {type(user).__name__}, so return its id as a string."
    )
