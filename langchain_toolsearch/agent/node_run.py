"""One run of a `ToolSearchNode`: it carries out a turn's verdicts through a `ToolNode`."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_executor_for_config
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send

from ..search.calls import Call, is_batch, last_ai_message, with_edits
from ..search.cut_results import cut_results
from ..search.history import named, with_valid_names
from ..search.loaded_state import SENT_AS_IS, merge_loaded
from ..search.turn import Turn, Verdict
from ..telemetry.calls import ToolExecution
from ..tools.providers import for_author
from ..tools.valid_names import make_valid
from . import migrations
from .call_results import results_in, with_result
from .internals.checkpointed import arun_all, returned, run_all
from .internals.paused_work import as_interrupted
from .internals.tool_nodes import one_call, parts_of
from .internals.waiter import GraphWaiter, without_a_loop
from .nesting import carrying
from .programs.host import RunCall
from .programs.node_host import node_host
from .programs.run import program_tool
from .state import read_loaded, update_to
from .wrappers import on_output, with_innermost

_Outcome = dict[str, Any]
"""What one call gave: its messages and commands as `parts`, what it `loaded`, and its `edit`."""


class NodeRun:
    """Carries out a turn's verdicts, and makes one state update of the outcomes.

    A graph that uses `tools_for` sends its history as it is, so all that is stored here is already
    in the form that providers accept.
    """

    def __init__(
        self, turn: Turn, finished: dict[str, Any], state: Any, options: dict[str, Any]
    ) -> None:
        self._turn, self._state, self._loaded = turn, state, read_loaded(state)
        self._key: str = options.get("messages_key", "messages")
        self._finished: dict[str, _Outcome] = {
            key: returned(writes) for key, writes in finished.items()
        }
        for call in turn.pending:
            if edit := self._finished.get(call.key, {}).get("edit"):
                turn.edit(call, edit)
        self._verdicts = [turn.admit(call) for call in turn.pending]
        tools = {each.call.name: each.tool for each in self._verdicts if each.tool}
        self._wrappers = with_innermost(options, on_output(self._receive))
        self._node = ToolNode(list(tools.values()), **options | self._wrappers)
        self._options = options
        # A refused call gets a task too: it may have run before a pause, and its tool gone since.
        has_effects = len(turn.pending) > 1 and not all(call.is_search for call in turn.pending)
        self._has_a_task_per_call = has_effects and migrations.has_a_task_per_call(self._loaded)

    def run(self, config: RunnableConfig) -> list[_Outcome]:
        if self._has_a_task_per_call:
            return run_all([(v.call.key, partial(self._run, v)) for v in self._verdicts], config)
        with get_executor_for_config(config) as executor:
            return list(executor.map(partial(self._run, config=config), self._verdicts))

    async def arun(self, config: RunnableConfig) -> list[_Outcome]:
        jobs = [(verdict.call.key, partial(self._arun, verdict)) for verdict in self._verdicts]
        if self._has_a_task_per_call:
            return await arun_all(jobs, config)
        return await asyncio.gather(*(run(config) for _, run in jobs))

    async def parts_for(self, call: ToolCall, config: RunnableConfig, waiter: GraphWaiter) -> Any:
        """Carry out one call, and return its messages and commands."""
        verdict = next(each for each in self._verdicts if each.call.id == call["id"])
        return (await self._carry_out(verdict, config, waiter))["parts"]

    def update(self, outcomes: Sequence[_Outcome]) -> Any:
        loaded = merge_loaded(self._loaded, self._turn.loaded_update())
        for outcome in outcomes:
            loaded = merge_loaded(loaded, outcome["loaded"])
        parts = [part for outcome in outcomes for part in outcome["parts"]]
        if cut_results(list(results_in(parts))):
            # `tools_for` cannot see the results if the graph keeps them under a key of its own.
            loaded = merge_loaded(loaded, self._turn.tools.reader_update())
        results = [part for part in parts if not isinstance(part, Command)]
        if results and isinstance(results[-1], ToolMessage):
            results[-1] = carrying(results[-1], loaded, self._turn.history)
        update = {self._key: [*self._changed_message(), *results], **update_to(loaded, self._state)}
        commands = _with_one_handoff([part for part in parts if isinstance(part, Command)])
        return [Command(update=update), *commands] if commands else update

    def _run(self, verdict: Verdict, config: RunnableConfig) -> _Outcome:
        return without_a_loop(self._carry_out)(verdict, config, GraphWaiter(is_async=False))

    async def _arun(self, verdict: Verdict, config: RunnableConfig) -> _Outcome:
        return await self._carry_out(verdict, config, GraphWaiter(is_async=True))

    async def _carry_out(
        self, verdict: Verdict, config: RunnableConfig, waiter: GraphWaiter
    ) -> _Outcome:
        call, node = verdict.call, self._node
        if finished := self._finished.get(call.key):
            return finished
        with self._turn.traced(verdict) as span:
            if verdict.reply:
                return self._refused(call, span.saw(verdict.reply))
            if call.is_program:
                host = partial(node_host, self._turn, self._state, self._options, _caller)
                node = ToolNode([program_tool(self._turn, call, host)], **self._options)
            output = await waiter.invoke(node, one_call(call.to_run(), self._state), config)
            parts = parts_of(output, self._key)
            if not (self._wrappers if waiter.is_async else "wrap_tool_call" in self._wrappers):
                parts = self._received(verdict, parts)
            return self._outcome(verdict, parts, span)

    def _receive(self, request: Any, output: Any) -> Any:
        """Convert a result next to its tool, before the node's own wrapper sees it."""
        verdict = Verdict(Call.of(request.tool_call, dispatching=False), tool=request.tool)
        return self._received(verdict, output)

    def _received(self, verdict: Verdict, output: Any) -> Any:
        return with_result(output, verdict.call, partial(self._turn.received, verdict), self._key)

    def _refused(self, call: Call, reply: ToolMessage) -> _Outcome:
        return {"parts": [self._stored(call, as_interrupted(reply))], "loaded": None}

    def _outcome(self, verdict: Verdict, parts: list[Any], span: ToolExecution) -> _Outcome:
        call, turn = verdict.call, self._turn

        def stored(result: ToolMessage) -> ToolMessage:
            finished = turn.finish(verdict, span.saw(result))
            return self._stored(call, turn.shortened(verdict, finished))

        parts = with_result(parts, call, stored, self._key)
        loaded = turn.loaded_update(call) if call.is_search else None
        edit = call.as_tool_call() if call.key in [each.key for each in turn.edits] else None
        return {"parts": parts, "loaded": loaded, "edit": edit}

    def _stored(self, call: Call, result: ToolMessage) -> ToolMessage:
        if is_batch(self._turn.message):
            return result
        result = named(result, make_valid(call.as_written()["name"]))
        return for_author(
            result, self._turn.history, is_sent_as_is=SENT_AS_IS in self._turn.tools.state
        )

    def _changed_message(self) -> list[AIMessage]:
        """Return the model's message if it was mended or edited, so the history shows what ran."""
        turn = self._turn
        message = with_edits(turn.message, turn.calls, turn.edits) if turn.edits else turn.message
        message = with_valid_names(message)
        return [] if message is last_ai_message(turn.history) else [message]


def _caller(turn: Turn, state: Any, options: dict[str, Any], waiter: GraphWaiter) -> RunCall:
    return partial(NodeRun(turn, {}, state, options).parts_for, waiter=waiter)


def _with_one_handoff(commands: list[Command[Any]]) -> list[Command[Any]]:
    """Only one command reaches the parent graph, so join their `Send`s as `ToolNode` does."""

    def is_handoff(command: Command[Any]) -> bool:
        goto = command.goto
        is_sent = isinstance(goto, list) and all(isinstance(each, Send) for each in goto)
        return command.graph == Command.PARENT and is_sent

    handoffs: list[Any] = [command.goto for command in commands if is_handoff(command)]
    joined: Command[Any] = Command(graph=Command.PARENT, goto=[s for g in handoffs for s in g])
    return [each for each in commands if not is_handoff(each)] + ([joined] if handoffs else [])
