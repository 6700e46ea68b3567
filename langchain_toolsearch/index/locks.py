"""Keeping searches and changes out of each other's way."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from ..forks import repaired_in_child

_PATIENCE = 1.0


class ReadWriteLock:
    """Many searches share it, and a change holds it alone.

    A waiting change holds new searches back, or they could starve it. It does so only for a
    moment, or one slow search would stop them all.
    """

    def __init__(self) -> None:
        repaired_in_child(self, ReadWriteLock._reset)._reset()

    def _reset(self) -> None:
        self._turn = threading.Condition()
        self._readers: set[object] = set()
        self._wanted = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        reader = object()
        try:
            with self._turn:
                self._turn.wait_for(lambda: not self._wanted, _PATIENCE)
                self._readers.add(reader)
            yield
        finally:
            with self._turn:
                self._readers.discard(reader)
                self._turn.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._turn:
            self._wanted = True
            self._turn.wait_for(lambda: not self._readers)
            self._wanted = False
            self._turn.notify_all()
            yield


def uninterrupted(work: Callable[[], None]) -> None:
    """Run `work` to its end even if Ctrl-C is pressed, which only the main thread feels."""
    if threading.current_thread() is not threading.main_thread():
        work()
        return
    with ThreadPoolExecutor(1) as pool:
        pool.submit(copy_context().run, work).result()
