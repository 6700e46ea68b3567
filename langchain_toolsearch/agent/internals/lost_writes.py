"""Finds what a step's finished tasks had written before `update_state` restarted the step.

LangGraph keeps those writes with the checkpoint before the update, and never applies them.
"""

from collections.abc import Iterator
from typing import Any

from langgraph.config import get_config

from ...waiting import settled
from .running_node import configurable

# Between an update and the tools, each middleware's `after_model` may take one step.
_MOST_STEPS = 32

WritesByTask = dict[str, list[tuple[str, Any]]]


def is_resuming() -> bool:
    """Say whether this is the first step of a resumed run."""
    return bool(configurable().get("__pregel_resuming"))


def lost_writes(*, is_async: bool) -> Iterator[list[tuple[str, Any]]]:
    """Yield the writes of each such task, the latest first. In an async graph, use `in_thread`."""
    config, (saver, thread) = get_config(), _saver_and_thread()

    def latest(**conditions: Any) -> Any:
        async def listed() -> list[Any]:
            return [each async for each in saver.alist(thread, limit=1, **conditions)]

        found = listed() if is_async else list(saver.list(thread, limit=1, **conditions))
        return next(iter(settled(found, "The checkpointer")), None)

    oldest, before = config["metadata"]["langgraph_step"] - _MOST_STEPS, None
    while (update := latest(filter={"source": "update"}, before=before)) is not None:
        earlier = latest(before=update.config) if update.metadata["step"] >= oldest else None
        is_parent = earlier and _id_in(earlier.config) == _id_in(update.parent_config)
        # If a step lies between an update and its parent, the user went back to start afresh.
        if not earlier or not (is_parent or earlier.metadata["source"] == "update"):
            return
        yield from _by_task(earlier).values()
        oldest, before = oldest - 1, update.config


def current_writes(*, is_async: bool, outermost: bool = False) -> WritesByTask:
    """Return what earlier runs of this step stored. In an async graph, use `in_thread`.

    With `outermost`, it is the step of the graph that the application itself has called.
    """
    saver, thread = _saver_and_thread()
    graph = "" if outermost else thread["configurable"]["checkpoint_ns"]
    step = {"checkpoint_ns": graph, "checkpoint_id": configurable()["checkpoint_map"][graph]}
    thread["configurable"] |= step
    stored = settled(
        (saver.aget_tuple if is_async else saver.get_tuple)(thread), "The checkpointer"
    )
    return _by_task(stored) if stored else {}


def _saver_and_thread() -> tuple[Any, Any]:
    known = configurable()
    namespace = known["checkpoint_ns"].rpartition("|")[0]
    thread = {"thread_id": known["thread_id"], "checkpoint_ns": namespace}
    return known["__pregel_checkpointer"], {"configurable": thread}


def _by_task(stored: Any) -> WritesByTask:
    tasks: WritesByTask = {}
    for task, channel, value in stored.pending_writes or ():
        tasks.setdefault(task, []).append((channel, value))
    return tasks


def _id_in(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None
