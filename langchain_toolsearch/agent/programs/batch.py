"""The calls for which a program waits together. They are one turn, which the model never sees."""

import time
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import ToolException
from langgraph.types import Command

from ...code import reports
from ...code.steps import ProgramStopped, Result
from ...code.values import result_of
from ...search.calls import Call, last_ai_message
from ..call_results import results_in
from ..internals.waiter import GraphWaiter
from .host import ProgramHost, RunCall
from .journal import Entry, Journal
from .scratch import ScratchState, writes_of
from .watcher import ResultWatcher

JUMP = "jump_to"
_NO_TOKENS: Any = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


class Batch:
    """Takes calls through the host's guards and runs them, with a journal entry for each step."""

    def __init__(
        self,
        id_: str,
        calls: Sequence[ToolCall],
        scratch: ScratchState,
        host: ProgramHost,
        journal: Journal,
        waiter: GraphWaiter,
    ) -> None:
        self._id, self._scratch, self._host = id_, scratch, host
        self._journal, self._waiter = journal, waiter
        self._requested = list(calls)
        self._message = AIMessage("", id=id_, tool_calls=calls, usage_metadata=_NO_TOKENS)
        self._start = len(scratch.messages)
        scratch.messages.append(self._message)
        self._watcher = ResultWatcher()

    async def guard(self, *, may_count: bool) -> None:
        """Run the steps that judge the calls. If `may_count`, they may change the graph's state."""
        scratch = self._scratch
        for guard in self._host.guards(scratch):
            entry = await self._journal.entry(f"guard {guard.name}", partial(self._ask, guard))
            if not may_count and any(scratch.is_shared(key) for key, _ in entry["writes"]):
                raise ProgramStopped(reports.ONE_AT_A_TIME)
            scratch.apply(entry["writes"])
            jump = scratch.changed.pop(JUMP, None)
            self._message = last_ai_message(scratch.messages) or AIMessage("")
            if jump == "tools":
                return
            if jump == "model":
                said = (each.text for each in scratch.messages[self._start :])
                raise ProgramStopped(" ".join(filter(None, [reports.STOPPED, *said])))
            if jump or (self._message.id != self._id and not self._message.tool_calls):
                raise ProgramStopped(reports.STOPPED, self._message.text or reports.STOPPED)

    async def run(self, at_once: int, room: int) -> list[tuple[ToolCall, Entry, Result]]:
        """Return each call as it was made, with its entry and result. `room` is the bytes left."""
        scratch, self._room = self._scratch, room
        guarded = {call["id"]: call for call in self._message.tool_calls}
        later = scratch.messages[self._start :]
        replies = {each.tool_call_id: each for each in later if isinstance(each, ToolMessage)}
        calls = [guarded.get(call["id"], call) for call in self._requested]
        due = [call for call in calls if call["id"] in guarded and call["id"] not in replies]
        made: dict[str, Entry] = {}
        if due:
            run_call = await self._host.caller(scratch, self._watcher.wrapper)
            work = [(str(call["id"]), partial(self._call, run_call, call)) for call in due]
            made = dict(zip(dict(work), await self._journal.entries(work, at_once), strict=True))
        outcomes = []
        for call in calls:
            id_ = str(call["id"])
            reply = result_of(replies[id_]) if id_ in replies else Result(reports.REMOVED, True)
            entry = made.get(id_) or self._entry(reply)
            result = result_in(entry)
            outcomes.append((call, entry, result))
            scratch.apply(entry.get("writes", ()))
            if id_ not in replies:
                # A guard may judge the next calls by the results so far.
                answer = Call(id_, call["name"], {}).answer(result.text, error=result.is_error)
                scratch.messages.append(answer)
        return outcomes

    async def _ask(self, guard: Runnable[Any, Any], config: RunnableConfig) -> Entry:
        return {"writes": writes_of(await self._waiter.invoke(guard, self._scratch.value, config))}

    async def _call(self, run_call: RunCall, call: ToolCall, config: RunnableConfig) -> Entry:
        try:
            parts = await run_call(call, config)
        except ToolException as error:
            parts = [Call.of(call, dispatching=False).answer(str(error))]
        commands = [part for part in parts if isinstance(part, Command)]
        found = next((m for m in results_in(parts) if m.tool_call_id == call["id"]), None)
        if not found or any(command.goto or command.graph for command in commands):
            result, note, commands = Result(reports.HANDS_OVER, is_error=True), "", []
        else:
            result, note = self._watcher.read(found)
        entry: Entry = self._entry(result) | {"note": note, "time": time.time()}
        self._room -= len(entry["result"])
        if self._room < 0:
            entry |= {"result": zlib.compress(b""), "is_too_large": True}
        writes = [write for write in writes_of(commands) if self._scratch.is_shared(write[0])]
        return entry | ({"writes": writes} if writes else {})

    def _entry(self, result: Result) -> Entry:
        packed = zlib.compress(result.text.encode(errors="replace"), 1)
        return {"result": packed, "is_error": result.is_error}


def result_in(entry: Entry) -> Result:
    return Result(zlib.decompress(entry["result"]).decode(), entry["is_error"])
