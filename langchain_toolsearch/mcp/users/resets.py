"""Noticing that a conversation's next call would reach a new session, which has lost its state."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...search.loaded_state import field_of
from ..elicitation.attribution import Caller
from ..invoke import IsReset
from ..transport.session import Session
from .account import Account
from .runs import Run

MAX_REMEMBERED = 100_000

_Key = tuple[Hashable, str, str | None]
"""A user, a server and a thread."""


class _Served(NamedTuple):
    session: weakref.ref[Session]
    run: weakref.ref[Run]


class _Told(NamedTuple):
    step: object
    """The graph step that met the reset. All of its calls were planned before the model knew."""


class SessionResets:
    """Remembers the session on which each thread last called each server."""

    def __init__(self) -> None:
        self._last: OrderedDict[_Key, _Served | _Told] = OrderedDict()

    @contextmanager
    def watching(self, run: Run, account: Account, caller: Caller) -> Iterator[IsReset]:
        """Yield the check for one call, and afterwards record the session that got the call."""
        key, used = (run.user, account.name, run.thread), None

        def is_reset(session: Session) -> bool:
            nonlocal used
            if account.was_evicted or _is_lost(self._last.get(key), run, caller, session):
                account.was_evicted, used = False, None
                self._record(key, _Told(caller.run))
                return True
            used = session
            return False

        try:
            yield is_reset
        finally:
            if used and used.is_stateful:
                self._record(key, _Served(weakref.ref(used), weakref.ref(run)))

    def forget(self, user: Hashable) -> None:
        for key in [key for key in self._last if key[0] == user]:
            del self._last[key]

    def _record(self, key: _Key, outcome: _Served | _Told) -> None:
        self._last[key] = outcome
        self._last.move_to_end(key)
        if len(self._last) > MAX_REMEMBERED:
            self._last.popitem(last=False)


def _is_lost(last: _Served | _Told | None, run: Run, caller: Caller, session: Session) -> bool:
    if not isinstance(last, _Served):
        return last == _Told(caller.run)
    if last.session() is session:
        return False
    # A user's runs without a thread share one key, though each may be a new conversation.
    return run.thread is not None or last.run() is run or not _is_first_request(caller)


def _is_first_request(caller: Caller) -> bool:
    messages = field_of(getattr(caller.runtime, "state", None), "messages") or ()
    return [getattr(each, "type", None) for each in messages].count("human") == 1
