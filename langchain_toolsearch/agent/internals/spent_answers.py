"""Keeps a person's answer from being used a second time.

LangGraph stores a plain `Command(resume=...)` with the step, and hands it out again whenever that
step is run again. If the step pauses once more, an approval would answer the next question too.
For a subgraph, the step is the parent's, and so lasts for many turns.
"""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from .lost_writes import WritesByTask, current_writes

# This write clears the resume value. LangGraph stores that value under a task id of zeros.
_NO_ANSWER, _NO_TASK = [("__resume__", None)], "00000000-0000-0000-0000-000000000000"


@contextmanager
def answer_used_once() -> Iterator[None]:
    saver, step = _holder_of_answer()
    try:
        yield
    except BaseException:
        if saver:
            _do_not_store_the_answer_at_exit()
        raise
    finally:
        if saver:
            saver.put_writes(step, _NO_ANSWER, _NO_TASK)


@asynccontextmanager
async def aanswer_used_once() -> AsyncIterator[None]:
    saver, step = _holder_of_answer()
    try:
        yield
    except BaseException:
        if saver:
            _do_not_store_the_answer_at_exit()
        raise
    finally:
        if saver:
            await saver.aput_writes(step, _NO_ANSWER, _NO_TASK)


def tasks_that_asked(stored: WritesByTask, *, is_async: bool) -> set[str]:
    """Return the tasks whose stored question a person can have seen. Call it off the loop.

    A question is shown only once its node has raised it, and in a subgraph, the outermost graph.
    """
    known, asked = get_config()["configurable"], _questions_in(stored)
    shown = asked.get(known["__pregel_task_id"], set())
    is_nested = "|" in known["checkpoint_ns"]
    if shown and is_nested and (outer := current_writes(is_async=is_async, outermost=True)):
        shown = shown & set().union(*_questions_in(outer).values())
    return {task for task, ids in asked.items() if ids & shown}


def _questions_in(stored: WritesByTask) -> dict[str, set[str]]:
    return {
        task: {each.id for key, value in writes if key == "__interrupt__" for each in value}
        for task, writes in stored.items()
    }


def withhold_answer(config: RunnableConfig, asked: Collection[str]) -> None:
    """Keep a waiting answer from this task, unless it is among the tasks that `asked`.

    After a crash, a person may send again an answer that an earlier task has already used.
    """
    known = config["configurable"]
    if known["__pregel_task_id"] not in asked:
        pad = known["__pregel_scratchpad"]
        known["__pregel_scratchpad"] = replace(pad, get_null_resume=lambda _: None)


@asynccontextmanager
async def used_once(*, is_async: bool) -> AsyncIterator[None]:
    """Do what `answer_used_once` does, in a coroutine that may serve a sync graph."""
    if is_async:
        async with aanswer_used_once():
            yield
    else:
        with answer_used_once():
            yield


def _do_not_store_the_answer_at_exit() -> None:
    """With `durability="exit"`, the outermost loop stores its copy after we have cleared ours.

    That copy is cleared only as the run stops, since a later task of the step may need it.
    """
    config: Any = get_config()
    while call := config["configurable"].get("__pregel_call"):
        runner = call.keywords["futures"]().callback().__self__
        loop = runner.put_writes().__self__
        if not loop.is_nested:
            if loop.durability == "exit":
                loop.put_writes(_NO_TASK, _NO_ANSWER)
            return
        config = loop.config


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
