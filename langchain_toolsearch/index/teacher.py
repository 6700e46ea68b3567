"""Teaching an index, at once or off a request's path."""

import logging
import threading
from collections.abc import Sequence

from ..forks import new_lock, repaired_in_child
from ..tools.origins import Origin
from .strategies.vector import VectorStrategy

logger = logging.getLogger(__name__)

MAX_WAITING = 1_000


class Teacher:
    """Its thread lives only while lessons wait. It is no daemon, so an exit loses none."""

    def __init__(self, strategy: VectorStrategy) -> None:
        self.strategy = strategy
        self._lock = new_lock()
        self._waiting: list[tuple[str, Origin]] = []
        self._thread: threading.Thread | None = None
        repaired_in_child(self, Teacher._reset)

    def soon(self, lessons: Sequence[tuple[str, Origin]]) -> None:
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                logger.warning("A lesson was dropped, since %d are waiting.", MAX_WAITING)
                return
            self._waiting += lessons
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="toolsearch-learn", daemon=False)
                thread.start()
                self._thread = thread

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def _reset(self) -> None:
        self._waiting, self._thread = [], None

    def _run(self) -> None:
        while True:
            with self._lock:
                if not (batch := self._waiting):
                    self._thread = None
                    return
                self._waiting = []
            try:
                self.strategy.learn(list(dict.fromkeys(batch)))
            except Exception as error:
                logger.warning("%d lessons were not learnt: %s", len(batch), error)
