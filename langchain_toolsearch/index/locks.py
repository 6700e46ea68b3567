"""The lock between the searches of an index and its changes."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from ..forks import repaired_in_child

Unlocked = Callable[[Callable[[Any], None], Any], None]
_PATIENCE = 1.0


class StaleRead(BaseException):
    """A write came while a reader had released the lock. `except Exception` must not hide it."""


class ReadWriteLock:
    """Readers share this lock, and one writer at a time may ask to hold it alone.

    A waiting writer holds new readers back, or they could starve it. It does so only for a moment,
    or one slow reader would stop them all.
    """

    def __init__(self) -> None:
        repaired_in_child(self, ReadWriteLock._reset)._reset()

    def _reset(self) -> None:
        self._turn = threading.Condition()
        self._readers: set[object] = set()
        self._has_writer, self._writes = False, 0

    @contextmanager
    def reading(self) -> Iterator[Unlocked]:
        """Yield `unlocked(function, argument)`, which releases the lock for that one call."""
        reader = object()

        def unlocked(function: Callable[[Any], None], argument: Any) -> None:
            if reader not in self._readers:
                function(argument)
                return
            # This runs once for each tool, so it touches `_turn` only when there is a writer.
            self._readers.discard(reader)
            self._meet_writer()
            try:
                function(argument)
            finally:
                self._readers.add(reader)
                self._meet_writer()
            if self._writes != writes:
                raise StaleRead

        try:
            with self._turn:
                self._turn.wait_for(lambda: not self._has_writer, _PATIENCE)
                self._readers.add(reader)
                writes = self._writes
            yield unlocked
        finally:
            self._readers.discard(reader)
            self._meet_writer()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._turn:
            self._has_writer = True
            try:
                self._turn.wait_for(lambda: not self._readers)
                self._writes += 1
                yield
            finally:
                self._has_writer = False
                self._turn.notify_all()

    def _meet_writer(self) -> None:
        """Wake a writer that is waiting, or wait for one that is writing."""
        if self._has_writer:
            with self._turn:
                self._turn.notify_all()


def uninterrupted(work: Callable[[], None]) -> None:
    """Run `work` to its end even if Ctrl-C is pressed, which interrupts only the main thread."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, work).result()
