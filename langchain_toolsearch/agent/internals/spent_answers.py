"""Keeps a person's answer from being used a second time.

LangGraph stores a plain `Command(resume=...)` with the step, and hands it out again whenever that
step is run again. If the step pauses once more, an approval would answer the next question too.
For a subgraph, the step is the parent's, and so lasts for many turns.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langgraph.config import get_config

# This write clears the resume value. LangGraph stores that value under a task id of zeros.
_NO_ANSWER = ([("__resume__", None)], "00000000-0000-0000-0000-000000000000")


@contextmanager
def answer_used_once() -> Iterator[None]:
    saver, step = _holder_of_answer()
    try:
        yield
    finally:
        if saver:
            saver.put_writes(step, *_NO_ANSWER)


@asynccontextmanager
async def aanswer_used_once() -> AsyncIterator[None]:
    saver, step = _holder_of_answer()
    try:
        yield
    finally:
        if saver:
            await saver.aput_writes(step, *_NO_ANSWER)


def _holder_of_answer() -> tuple[Any, Any]:
    """Return the checkpointer and the outermost graph's checkpoint, if an answer is waiting."""
    known = get_config()["configurable"]
    if known["__pregel_scratchpad"].get_null_resume(False) is None:
        return None, None
    step = {
        "thread_id": known["thread_id"],
        "checkpoint_ns": "",
        "checkpoint_id": known["checkpoint_map"][""],
    }
    return known["__pregel_checkpointer"], {"configurable": step}
