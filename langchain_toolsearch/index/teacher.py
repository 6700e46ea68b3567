"""Learning lessons in a background thread, so that no run waits for them."""

import logging
import threading
from collections.abc import Sequence

from ..forks import repaired_in_child
from ..tools.origins import Origin
from .strategies.vector import VectorStrategy

logger = logging.getLogger(__name__)

MAX_WAITING = 1_000


class Teacher:
    """Its thread lives only while lessons are queued. It is no daemon, so an exit loses none."""

    def __init__(self, strategy: VectorStrategy) -> None:
        self.strategy = strategy
        repaired_in_child(self, Teacher._reset)._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[tuple[str, Origin]] = []
        self._thread: threading.Thread | None = None
        self._queued = self._finished = 0

    def soon(self, lessons: Sequence[tuple[str, Origin]]) -> None:
        """Queue pairs of a request and the tool that served it."""
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:
                logger.warning("A lesson was dropped, since %d are waiting.", MAX_WAITING)
                return
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="toolsearch-learn", daemon=False)
                thread.start()
                self._thread = thread
            self._waiting += lessons
            self._queued += len(lessons)

    def wait(self) -> None:
        """Wait for the lessons that are queued now. Later ones may never stop coming."""
        with self._changed:
            queued = self._queued
            self._changed.wait_for(lambda: self._finished >= queued)

    def _run(self) -> None:
        batch: list[tuple[str, Origin]] = []
        while True:
            with self._changed:
                self._finished += len(batch)
                self._changed.notify_all()
                batch, self._waiting = self._waiting, []
                if not batch:
                    self._thread = None
                    return
            try:
                self.strategy.learn(list(dict.fromkeys(batch)))
            except Exception as error:
                logger.warning("%d lessons were not learnt: %s", len(batch), error)
