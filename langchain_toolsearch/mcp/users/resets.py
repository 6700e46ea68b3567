"""Noticing that a conversation's next call would reach a new session, which has lost its state."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from ...search.loaded_state import field_of
from ..elicitation.attribution import Caller
from ..transport.session import Session
from .account import Account
from .runs import Run

MAX_REMEMBERED = 100_000


class _Served(NamedTuple):
    session: weakref.ref[Session]
    run: weakref.ref[Run]


class _Told(NamedTuple):
    step: object
    """The graph step that met the reset. All of its calls were planned before the model knew."""


class SessionResets:
    """Remembers the session on which each thread last called each server."""

    def __init__(self) -> None:
        self._last: OrderedDict[tuple[Hashable, str, str | None], _Served | _Told] = OrderedDict()

    def is_reset(self, run: Run, account: Account, caller: Caller, session: Session) -> bool:
        """Record a call that is about to be sent. Returns True if it must be refused."""
        key = run.user, account.name, run.thread
        last = self._last.pop(key, None)
        if isinstance(last, _Served):
            # A user's runs without a thread share one key, though each may be a new conversation.
            is_new = run.thread is None and last.run() is not run and _is_first_request(caller)
            is_reset = last.session() is not session and not is_new
        else:
            is_reset = last == _Told(caller.run)
        is_reset, account.was_evicted = is_reset or account.was_evicted, False
        if is_reset:
            self._last[key] = _Told(caller.run)
        elif session.is_stateful:
            self._last[key] = _Served(weakref.ref(session), weakref.ref(run))
        if len(self._last) > MAX_REMEMBERED:
            self._last.popitem(last=False)
        return is_reset

    def forget(self, user: Hashable) -> None:
        for key in [key for key in self._last if key[0] == user]:
            del self._last[key]


def _is_first_request(caller: Caller) -> bool:
    messages = field_of(getattr(caller.runtime, "state", None), "messages") or ()
    return [getattr(each, "type", None) for each in messages].count("human") == 1
