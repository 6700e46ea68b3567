"""The record from which a paused program is replayed, so that nothing is done twice.

Each entry is the result of a LangGraph task, and so is stored by the graph's checkpointer.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from ...code import reports
from ...code.steps import ProgramStopped
from ...digests import digest
from ...errors import StoredDataError
from ...tools.tokens import compact
from ..internals.checkpointed import arun_all, run_all
from ..internals.lost_writes import current_writes, lost_writes
from ..internals.spent_answers import tasks_that_asked, withhold_answer
from ..internals.waiter import GraphWaiter, without_a_loop

FORMAT = 1
_MARK = "toolsearch_program"

Entry = dict[str, Any]
Work = Callable[[RunnableConfig], Awaitable[Entry]]


class Journal:
    """The entries of one program.

    Args:
        program: Tells this program from all others of its thread.
        waiter: Waits as the graph does.
    """

    def __init__(self, program: str, waiter: GraphWaiter) -> None:
        self._program, self._waiter = program, waiter
        self._config = get_config()
        self._stored: dict[str, Entry] = {}
        self._asked: set[str] = set()
        self._batches: dict[str, str] = {}
        """By id, the digest of the calls of each stored batch that is still to be replayed."""
        self._batch: dict[str, str] = {}

    def read(self) -> None:
        """Read what earlier runs stored, even before an `update_state`. Call it off the loop."""
        is_async = self._waiter.is_async
        current = current_writes(is_async=is_async)
        self._asked = tasks_that_asked(current, is_async=is_async)
        for writes in (*current.values(), *lost_writes(is_async=is_async)):
            for entry in _entries_in(writes):
                if entry[_MARK] != FORMAT:
                    raise StoredDataError(
                        "A later release of langchain-toolsearch paused this thread's program. "
                        "Upgrade to resume it."
                    )
                self._stored.setdefault(entry["key"], entry)
                self._batches |= entry["batch"]

    def begin(self, batch: str, calls: str) -> bool:
        """Go on to the batch with this id and this digest of its calls. Returns True if it is new.

        The digest is part of each later key, so a result or a waiting approval never goes to
        another call than its own.
        """
        if self._batches.get(batch, calls) != calls:
            raise ProgramStopped(reports.NOT_AS_BEFORE)
        self._batch = {batch: calls}
        return self._batches.pop(batch, None) is None

    @property
    def is_replayed(self) -> bool:
        """True if the program has come to every batch that an earlier run of it began."""
        return not any(self._program in batch for batch in self._batches)

    async def entry(self, place: str, work: Work) -> Entry:
        """Return the entry for this place in the program. `work` makes it if there is none yet."""
        return (await self.entries([(place, work)], 1))[0]

    async def entries(self, wanted: Sequence[tuple[str, Work]], at_once: int) -> list[Entry]:
        """Return several entries, and make the missing ones side by side."""
        keys = [digest(compact([self._program, self._batch, place]), 24) for place, _ in wanted]
        jobs = [(k, partial(self._made, k, w)) for k, (_, w) in zip(keys, wanted, strict=True)]
        if self._waiter.is_async:
            return await arun_all(jobs, self._config, at_once)
        return run_all([(k, without_a_loop(job)) for k, job in jobs], self._config, at_once)

    async def _made(self, key: str, work: Work, config: RunnableConfig) -> Entry:
        if stored := self._stored.get(key):
            return stored
        withhold_answer(config, self._asked)
        return {_MARK: FORMAT, "key": key, "batch": self._batch, **await work(config)}


def _entries_in(writes: Iterable[tuple[str, Any]]) -> Iterable[Entry]:
    """Only a task's result is an entry. A state update or an answer may merely look like one."""
    results = (value for channel, value in writes if channel == "__return__")
    return (value for value in results if isinstance(value, dict) and _MARK in value)
