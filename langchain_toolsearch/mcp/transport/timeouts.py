"""Telling when a call has taken too long, and when a server has stopped answering."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

TIMEOUTS_BEFORE_RESTART = 3


class Deadline:
    """The time that a request has left. It can be stopped while a person is being asked."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._end = time.monotonic() + seconds
        self._stops = 0
        self._stopped_at = 0.0

    @property
    def seconds_left(self) -> float:
        return self._end - (self._stopped_at if self._stops else time.monotonic())

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._stops:
            self._stopped_at = time.monotonic()
        self._stops += 1
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._end += time.monotonic() - self._stopped_at


class Silence:
    """Counts the calls that have timed out one after another, with no answer in between."""

    def __init__(self) -> None:
        self._timeouts = 0
        self._last_timeout = -math.inf

    @property
    def is_too_long(self) -> bool:
        return self._timeouts >= TIMEOUTS_BEFORE_RESTART

    def heard(self) -> None:
        """Record an answer or progress from the server."""
        self._timeouts = 0

    def timed_out(self, sent_at: float) -> None:
        """Record a timeout. Calls that overlap count once, since one slow call can block them."""
        if sent_at >= self._last_timeout:
            self._timeouts += 1
            self._last_timeout = time.monotonic()
