"""Runs work inside a node only once, however often the node is resumed or retried.

LangGraph's `@task` does not serve: it knows a task by a count that runs on when a node is retried,
it waits for a worker that the node itself may hold, and it moves a sub-agent's checkpoints to
another namespace. So tasks are scheduled here through the function that `@task` uses. If LangGraph
changes that function, this raises.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_HIDDEN
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.runtime import get_runtime

_T = TypeVar("_T")
Job = tuple[str, Callable[[RunnableConfig], _T]]
"""A hex digest that tells the work from all other work of the node, and the work."""


class _Failed(GraphBubbleUp):
    """Carries an error past the task's own retries, so that the node's retries handle it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def first_task(work: Callable[[], Any], *, is_async: bool) -> Any:
    """Schedule a node's first task, under its function's name. Returns a future."""
    info = get_runtime().execution_info
    number = 0 if info and info.node_attempt > 1 else None
    return _schedule(get_config(), work, number, lambda node: node, is_async)


def run_all(
    jobs: Sequence[Job[_T]], config: RunnableConfig, at_once: int | None = None
) -> list[_T]:
    """Run the jobs side by side, each to its end even if another fails or pauses."""

    def run(job: Job[_T]) -> _T | Exception:
        def work() -> _T:
            with _as_the_node(config) as own:
                return job[1](own)

        try:
            result: _T = _beside_the_node(config, job[0], work, is_async=False).result()
        except Exception as error:
            return error
        return result

    if len(jobs) == 1:
        return _results([run(jobs[0])])
    with ContextThreadPoolExecutor(_most_at_once(config, at_once)) as executor:
        return _results(list(executor.map(run, jobs)))


async def arun_all(
    jobs: Sequence[Job[Awaitable[_T]]], config: RunnableConfig, at_once: int | None = None
) -> list[_T]:
    places = asyncio.Semaphore(_most_at_once(config, at_once) or len(jobs))

    def start(job: Job[Awaitable[_T]]) -> Any:
        async def work() -> _T:
            async with places:
                with _as_the_node(config) as own:
                    return await job[1](own)

        return _beside_the_node(config, job[0], work, is_async=True)

    return _results(await asyncio.gather(*map(start, jobs), return_exceptions=True))


def _most_at_once(config: RunnableConfig, at_once: int | None) -> int | None:
    return min(filter(None, [at_once, config.get("max_concurrency")]), default=None)


def returned(writes: Sequence[tuple[str, Any]]) -> Any:
    """Return the result of a job, given what its task wrote."""
    return dict(writes)["__return__"]


def _results(outcomes: Sequence[_T | BaseException]) -> list[_T]:
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not isinstance(outcome, GraphInterrupt):
            raise outcome.error if isinstance(outcome, _Failed) else outcome
    if paused := [each for each in outcomes if isinstance(each, GraphInterrupt)]:
        interrupts = [interrupt for each in paused for interrupt in each.args[0]]
        for each in paused:
            # Otherwise a parent graph would get each twice, from its task and from the node.
            each.args = ((),)
        raise GraphInterrupt(interrupts)
    return [each for each in outcomes if not isinstance(each, BaseException)]


def _beside_the_node(config: RunnableConfig, key: str, work: Any, *, is_async: bool) -> Any:
    """Schedule a task as a `Send` to this node would, but hide it from streams."""
    graph, _, own = _namespace(config).rpartition("|")
    work.__name__ = own.partition(":")[0]

    def parent(node: Any) -> Any:
        configurable = {**config["configurable"], "checkpoint_ns": graph}
        changes = {"configurable": configurable, "tags": [TAG_HIDDEN]}
        return replace(node, config={**node.config, **changes})

    return _schedule(config, work, int(key, 16), parent, is_async)


@contextmanager
def _as_the_node(node: RunnableConfig) -> Iterator[RunnableConfig]:
    """Give a task the node's tags and callbacks, while it keeps its own checkpoints."""
    task = get_config()
    namespace = _namespace(task)
    metadata = {**node.get("metadata", {}), "langgraph_checkpoint_ns": namespace}
    own: RunnableConfig = {**node, "configurable": task["configurable"], "metadata": metadata}
    token = var_child_runnable_config.set(own)
    try:
        yield own
    except GraphInterrupt:
        raise
    except Exception as error:
        if isinstance(error, ParentCommand) and error.args[0].graph == namespace:
            error.args = (replace(error.args[0], graph=_namespace(node)),)
        raise _Failed(error) from None
    finally:
        var_child_runnable_config.reset(token)


def _schedule(
    config: RunnableConfig,
    work: Callable[[], Any],
    number: int | None,
    parent: Callable[[Any], Any],
    is_async: bool,
) -> Any:
    call: Any = config["configurable"].get("__pregel_call")
    if not {"schedule_task", "submit"} <= getattr(call, "keywords", {}).keys():
        raise RuntimeError(
            "langchain-toolsearch cannot checkpoint calls with this version of LangGraph, so it "
            "runs none. Upgrade langchain-toolsearch, or go back to the LangGraph you had."
        )

    def schedule(node: Any, counted: int, request: Any) -> Any:
        # The tasks that this task starts come here too, and each needs an id of its own.
        place = counted + (number or 0) if number is None or request.func is not work else number
        return call.keywords["schedule_task"](parent(node), place, request)

    def submit(run: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        options = {key: value for key, value in options.items() if not key.startswith("__")}
        if is_async:
            return asyncio.ensure_future(run(*arguments, **options))
        future: Future[Any] = Future()
        try:
            future.set_result(copy_context().run(run, *arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future

    options = {"schedule_task": schedule, "submit": lambda: submit}
    return call(work, ((), {}), callbacks=config.get("callbacks"), **options)


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"]["checkpoint_ns"])
