"""Lets a tool pause for a server's elicitation, and later go on without starting again.

LangGraph keeps a list of each task's resume values. We put the question into that list too, with
what the tool needs to go on. The next resume value is then the answer to that question.
"""

import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from ...search import prompts
from .running_node import configurable
from .spent_answers import used_once

_MARK = "toolsearch_paused"
# Under a plain `ToolNode`, the calls of a turn share one task.
_lock = threading.Lock()


def as_interrupted(refusal: ToolMessage) -> ToolMessage:
    """Correct the refusal of a call that this task had begun, and that is now being resumed."""
    scratchpad = configurable().get("__pregel_scratchpad")
    if scratchpad and any(map(_is_pause, scratchpad.resume)):
        return refusal.model_copy(update={"content": prompts.interrupted(refusal.text)})
    return refusal


def _is_pause(entry: object) -> bool:
    return isinstance(entry, dict) and _MARK in entry


@asynccontextmanager
async def resumable(
    keys: Sequence[str], schema: Callable[[Any], Any], is_sync: bool
) -> AsyncIterator["PausedWork"]:
    """Yield the pauses of one tool call. An answer that the block reads is used only once."""
    work = PausedWork(keys, schema)
    async with used_once(is_async=not is_sync) if work.has_paused else nullcontext():
        yield work


class PausedWork:
    """The pauses of one tool call.

    Args:
        keys: Each tells this call from the other calls of its task. New pauses get the first.
        schema: Gives the type that an answer to a question must have.
    """

    def __init__(self, keys: Sequence[str], schema: Callable[[Any], Any]) -> None:
        self._keys, self._schema = keys, schema
        self._config = ensure_config()
        self._scratchpad = self._config["configurable"]["__pregel_scratchpad"]
        self._kept: list[Any] = self._scratchpad.resume

    @property
    def has_paused(self) -> bool:
        return any(self._is_ours(at) for at in self._answers())

    def pause(self, question: Any, **notes: Any) -> None:
        """Interrupt the run, by raising. `notes` are plain data, which `resume` gives back."""
        with _lock:
            self._kept.append({_MARK: self._keys[0], "question": question, **notes})
            first = next(at for at, answer in self._answers().items() if answer is None)
            # An answer that is there before its question was meant for another.
            self._ask(first, len(self._kept), get_null_resume=lambda _: None)

    def resume(self) -> tuple[dict[str, Any], Any]:
        """Return the last pause's notes and its answer. With no answer yet, it pauses again."""
        with _lock:
            ours = max(filter(self._is_ours, self._answers()))
            while (answered_at := (answers := self._answers())[ours]) is None:
                self._ask(next(at for at in answers if answers[at] is None), len(self._kept))
            answer = self._ask(ours, answered_at)
            # A later `interrupt` of this task must skip our questions and answers.
            while self._scratchpad.interrupt_counter() < answered_at:
                pass
            return self._kept[ours], answer

    def _is_ours(self, at: int) -> bool:
        return self._kept[at][_MARK] in self._keys

    def _answers(self) -> dict[int, int | None]:
        """Map the position of each question to the position of its answer, or to None."""
        answers: dict[int, int | None] = {}
        for at, entry in enumerate(self._kept):
            if _is_pause(entry):
                answers[at] = None
            elif waiting := [each for each, answer in answers.items() if answer is None]:
                answers[waiting[0]] = at
        return answers

    def _ask(self, asked_at: int, answered_at: int, **changes: Any) -> Any:
        question, known = self._kept[asked_at]["question"], self._config["configurable"]
        scratchpad = replace(self._scratchpad, interrupt_counter=lambda: answered_at, **changes)

        def ask() -> Any:
            own = {**known, "__pregel_scratchpad": scratchpad}
            var_child_runnable_config.set({**self._config, "configurable": own})
            return interrupt(question, response_schema=self._schema(question))

        try:
            return copy_context().run(ask)
        except GraphInterrupt:
            raise
        except Exception:
            # It was malformed, and the question stays open.
            del self._kept[answered_at : answered_at + 1]
            raise
        finally:
            known["__pregel_send"]([("__resume__", list(self._kept))])
