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


def is_resuming() -> bool:
    """Say whether this is the first step of a resumed run."""
    return bool(configurable().get("__pregel_resuming"))


def lost_writes(*, is_async: bool) -> Iterator[list[tuple[str, Any]]]:
    """Yield the writes of each such task, the latest first. In an async graph, use `in_thread`."""
    config = get_config()
    known = config["configurable"]
    saver, namespace = known["__pregel_checkpointer"], known["checkpoint_ns"].rpartition("|")[0]
    thread = {"configurable": {"thread_id": known["thread_id"], "checkpoint_ns": namespace}}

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
        tasks: dict[str, list[tuple[str, Any]]] = {}
        for task, channel, value in earlier.pending_writes or ():
            tasks.setdefault(task, []).append((channel, value))
        yield from tasks.values()
        oldest, before = oldest - 1, update.config


def _id_in(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None
