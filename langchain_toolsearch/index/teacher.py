"""Learning lessons in a background thread, so that no run waits for them."""

import logging
from collections.abc import Sequence
from threading import Thread

from ..forks import new_lock, repaired_in_child
from ..tools.origins import Origin
from .strategies.vector import VectorStrategy

logger = logging.getLogger(__name__)

MAX_WAITING = 1_000
_NAME = "toolsearch-learn"


class Teacher:
    """Each batch of lessons has a thread. It is no daemon, so an exit loses no lesson."""

    def __init__(self, strategy: VectorStrategy) -> None:
        self.strategy, self._lock = strategy, new_lock()
        repaired_in_child(self, Teacher._reset)._reset()

    def _reset(self) -> None:
        self._waiting: list[tuple[str, Origin]] = []
        self._thread: Thread | None = None

    def soon(self, lessons: Sequence[tuple[str, Origin]]) -> None:
        """Queue pairs of a request and the tool that served it."""
        if len(self._waiting) >= MAX_WAITING:
            logger.warning("A lesson was dropped, since %d are waiting.", MAX_WAITING)
            return
        with self._lock:
            if lessons and not self._waiting:
                thread = Thread(target=self._run, args=[self._thread], name=_NAME, daemon=False)
                thread.start()
                self._thread = thread
            self._waiting += lessons

    def wait(self) -> None:
        """Wait for the batch that is queued now. Later ones may never stop coming."""
        if thread := self._thread:
            thread.join()

    def _run(self, previous: Thread | None) -> None:
        if previous:
            previous.join()
        with self._lock:
            batch, self._waiting = self._waiting, []
        try:
            self.strategy.learn(list(dict.fromkeys(batch)))
        except Exception as error:
            logger.warning("%d lessons were not learnt: %s", len(batch), error)
