"""A lock that many searches share and a change holds alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """A waiting writer holds back new readers, so that searches cannot starve a change."""

    def __init__(self) -> None:
        self._entry = threading.Lock()
        self._idle = threading.Condition()
        self._readers = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._entry, self._idle:
            self._readers += 1
        try:
            yield
        finally:
            with self._idle:
                self._readers -= 1
                self._idle.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._entry, self._idle:
            self._idle.wait_for(lambda: not self._readers)
            yield
