"""Drives a thread in a SQLite file, which is opened for each operation as by a new process."""

import asyncio

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from .agents import Driver


class OnDisk(Driver):
    """The graph of another driver, with `SqliteSaver`, or `AsyncSqliteSaver` if it is async.

    Args:
        driver: The other driver.
        file: The database.
        thread: The thread's id.
        options: Options for every run, such as `durability`.
    """

    def __init__(self, driver, file, thread="1", **options):
        vars(self).update(vars(driver))
        self._file, self._options = str(file), options
        self.config = {"configurable": {"thread_id": thread}}

    def run(self, start=..., at=None, **options):
        """`at` is the config of an earlier checkpoint to start from."""
        start = {"messages": [("user", "Please help.")]} if start is ... else start
        self.output = self._do("invoke", start, at or self.config, **self._options | options)
        return self

    def update_state(self, values, as_node=None, at=None):
        self._do("update_state", at or self.config, values, as_node)
        return self

    def finish(self, *, resume=True):
        """Say yes to all that the run asks, until it ends."""
        if resume and not self.snapshot.interrupts:
            self.run(None)
        for _ in range(6):
            if not (waiting := self.snapshot.interrupts):
                return self
            self.run(Command(resume={each.id: yes_to(each.value) for each in waiting}))
        raise AssertionError("The run goes on asking.")

    @property
    def snapshot(self):
        return self._do("get_state", self.config)

    @property
    def state(self):
        return self.snapshot.values

    @property
    def history(self):
        """The thread's checkpoints, the latest first."""
        with SqliteSaver.from_conn_string(self._file) as saver:
            return list(self.graph.copy({"checkpointer": saver}).get_state_history(self.config))

    def _do(self, method, *arguments, **options):
        async def on_a_loop():
            async with AsyncSqliteSaver.from_conn_string(self._file) as saver:
                graph = self.graph.copy({"checkpointer": saver})
                return await getattr(graph, f"a{method}")(*arguments, **options)

        if self._mode == "async":
            return asyncio.run(on_a_loop())
        with SqliteSaver.from_conn_string(self._file) as saver:
            return getattr(self.graph.copy({"checkpointer": saver}), method)(*arguments, **options)


def yes_to(request):
    """Return the answer that approves all of a request, or "yes" to a tool's own question."""
    if isinstance(request, str):
        return "yes"
    if "action_requests" in request:
        return {"decisions": [{"type": "approve"} for _ in request["action_requests"]]}
    return {"type": "approve"}
