"""The tool `run_code`: it drives a program's sandbox, one batch of calls at a time."""

import secrets
import time
from asyncio import CancelledError
from collections.abc import Callable, Sequence

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool

from ...code import reports
from ...code.clock import Clock
from ...code.limits import MAX_CODE, MAX_SLEEP
from ...code.mending import unfenced, without_tool_imports
from ...code.reports import CallRecord
from ...code.steps import Ending, PendingCall, ProgramStopped, Result
from ...code.stubs import stubs_for
from ...digests import digest
from ...search.calls import BATCH_ID, Call
from ...search.turn import Turn
from ...tools.tokens import compact
from ..call_results import may_have_restarted
from ..internals.spent_answers import used_once
from ..internals.waiter import GraphWaiter, without_a_loop
from .batch import JUMP, Batch
from .host import ProgramHost
from .journal import Entry, Journal
from .scratch import ScratchState

ENDS_RUN = "toolsearch_ends_run"
"""The key in a result's `response_metadata` for the last message of a run that a guard ended."""


def program_tool(turn: Turn, call: Call, host: Callable[[GraphWaiter], ProgramHost]) -> BaseTool:
    """Return the tool that answers this call of `run_code`."""

    async def run(code: str, *, is_async: bool = True) -> ToolMessage:
        waiter = GraphWaiter(is_async, heeds_ctrl_c=True)
        return await _Program(turn, call, code, host(waiter), waiter).run()

    return StructuredTool(
        name=call.name,
        description="Run a Python program that calls tools.",
        args_schema=reports.SCHEMA,
        func=lambda code, **_: without_a_loop(run)(code, is_async=False),
        coroutine=lambda code, **_: run(code),
    )


class _Program:
    """One run of a program. After a pause it starts again, and the journal answers its calls."""

    def __init__(
        self, turn: Turn, call: Call, code: str, host: ProgramHost, waiter: GraphWaiter
    ) -> None:
        # Monty is an extra.
        from ...code.sandbox import Sandbox

        assert turn.tools.search.code
        self._limits = turn.tools.search.code
        self._turn, self._call, self._written = turn, call, unfenced(code)
        self._code = without_tool_imports(self._written[: MAX_CODE + 1])
        self._host, self._waiter = host, waiter
        self._id = digest(compact([turn.message.id, call.id, call.key, code]), 16)
        self._journal = Journal(self._id, waiter)
        self._scratch = ScratchState(host.state, host.messages_key, [JUMP, *host.local_keys])
        self._sandbox = Sandbox(self._code, self._limits)
        self._calls: list[CallRecord] = []
        self._room = self._limits.max_paused_size
        self._held = 0
        """The characters of the arguments and results so far, which stay in this process."""

    async def run(self) -> ToolMessage:
        last_words, is_cancelled = None, False
        try:
            async with used_once(is_async=self._waiter.is_async):
                ending = await self._to_the_end()
        except ProgramStopped as stop:
            ending, last_words = Ending(error=stop.reason), stop.last_words
        except (CancelledError, KeyboardInterrupt):
            is_cancelled = True
            raise
        finally:
            await self._waiter.result(self._sandbox.close(is_cancelled=is_cancelled))
        self._scratch.commit()
        if not self._journal.is_replayed:
            ending = Ending(error=f"{reports.MORE_MAY_HAVE_RUN} {ending.error}", line=ending.line)
        text = reports.report(self._written, ending, self._sandbox.printed.text, self._calls)
        result = self._call.answer(text, error=bool(ending.error or ending.mistakes))
        calls = [{"name": call.name, "is_error": call.error is not None} for call in self._calls]
        result.artifact = {"calls": calls}
        result.response_metadata = {ENDS_RUN: last_words} if last_words else {}
        return result

    async def _to_the_end(self) -> Ending:
        if len(self._written) > MAX_CODE:
            raise ProgramStopped(reports.TOO_LONG)
        if may_have_restarted(self._turn):
            await self._waiter.off_the_loop(self._journal.read)
        start = await self._journal.entry("start", self._checked)
        if start["mistakes"]:
            return Ending(mistakes=start["mistakes"])
        self._names, self._clock = start["names"], Clock(start["time"])
        wait, sandbox = self._waiter.result, self._sandbox
        step = await wait(sandbox.start(self._names, start["seed"], self._clock))
        while not isinstance(step, Ending):
            if len(self._calls) + len(step) > self._limits.max_calls:
                raise ProgramStopped(reports.too_many_calls(self._limits))
            results = await self._make_calls(f"{BATCH_ID}{self._id}_{len(self._calls)}", step)
            answers = {request.id: result for request, result in zip(step, results, strict=True)}
            step = await wait(sandbox.resume(answers))
        return step

    async def _checked(self, config: RunnableConfig) -> Entry:
        """Check the program, and fix all that its run depends on besides its calls' results."""
        offered, removed = self._turn.tools.functions(), self._turn.record.get("removed", ())
        functions = {name: each for name, each in offered.items() if each.name not in removed}
        checking = self._sandbox.check(stubs_for(functions, self._code), functions)
        return {
            "mistakes": await self._waiter.result(checking),
            "names": {function: binding.name for function, binding in functions.items()},
            "seed": secrets.randbits(63),
            "time": time.time(),
        }

    async def _make_calls(self, id_: str, requests: Sequence[PendingCall]) -> list[Result]:
        calls = [
            Call(f"{id_}_{at}", self._names[each.function], each.arguments).as_tool_call()
            for at, each in enumerate(requests)
        ]
        self._hold([written := compact(calls)])
        is_new = self._journal.begin(id_, digest(written, 16))
        if is_new and (ahead := self._clock.now - time.time()) > 0:
            await self._waiter.sleep(min(ahead, MAX_SLEEP))
        batch = Batch(id_, calls, self._scratch, self._host, self._journal, self._waiter)
        # Programs side by side would each count their calls from the same number.
        await batch.guard(may_count=self._turn.is_first_program(self._call))
        outcomes = await batch.run(self._limits.max_parallel, self._room)
        results = [result for *_, result in outcomes]
        for asked, (made, entry, (text, is_error)) in zip(calls, outcomes, strict=True):
            error = text if is_error else None
            note = entry.get("note", "") if made == asked else reports.EDITED
            self._calls.append(CallRecord(made["name"], made["args"], error, note))
            self._room -= len(entry["result"])
            self._clock.move_to(entry.get("time", 0))
        if any(entry.get("is_too_large") for _, entry, _ in outcomes):
            raise ProgramStopped(reports.too_much_stored(self._limits))
        self._hold([result.text for result in results])
        return results

    def _hold(self, texts: Sequence[str]) -> None:
        self._held += sum(map(len, texts))
        if self._held > self._limits.max_memory:
            raise ProgramStopped(reports.too_much_held(self._limits))
