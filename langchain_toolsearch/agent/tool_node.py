"""`ToolSearchNode`, which runs a turn's calls through LangGraph's `ToolNode`."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import get_executor_for_config
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, Send

from ..search.calls import Call, last_ai_message, with_edits, with_unreadable_calls
from ..search.history import named, with_valid_names
from ..search.loaded_state import SENT_AS_IS, field_of, merge_loaded
from ..search.options import Options
from ..search.thread import ThreadTools
from ..search.turn import Turn, Verdict
from ..telemetry.calls import ToolExecution
from ..tools.providers import for_author
from ..tools.valid_names import make_valid
from . import migrations
from .approval import areview, review
from .call_results import afinished_calls, finished_calls, with_result
from .internals.checkpointed import arun_all, returned, run_all
from .internals.paused_work import as_interrupted
from .internals.spent_answers import aanswer_used_once, answer_used_once
from .internals.tool_nodes import one_call
from .nesting import carrying, note_tool_node
from .state import read_loaded, update_to
from .tool_search import Searchable, as_search

_Outcome = dict[str, Any]
"""What one call gave: its messages and commands as `parts`, what it `loaded`, and its `edit`."""

_NOT_A_TOOL = (
    "ToolSearchNode is a node of a graph, and cannot be given as `tools` or as one of them: "
    "create_react_agent and create_agent bind their tools once, so the model would never see "
    "what it finds. Use create_search_agent(model, search), or "
    "create_agent(model, middleware=[ToolIndexMiddleware(search)])."
)


class ToolSearchNode(Runnable[Any, Any]):
    """Answers `search_tools`, and runs the model's other calls as `ToolNode` would.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
        options: The options of `ToolNode`: `name`, `tags`, `handle_tool_errors`, `messages_key`,
            `wrap_tool_call` and `awrap_tool_call`.
    """

    def __init__(self, search: Searchable, **options: Any) -> None:
        self.name = ToolNode([], **options).name
        self.search = as_search(search)
        self._options = options
        self._key: str = options.get("messages_key", "messages")
        self.__name__ = type(self).__name__
        note_tool_node(self.search, self)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        turn = turn_in(input, self.search, self._key)
        finished = finished_calls(turn)
        with answer_used_once():
            if self.search.needs_approval:
                review(turn, turn.pending, finished)
            step = _NodeRun(turn, finished, input, self._options)
            return step.update(step.run(ensure_config(config)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        off_the_loop = self.search.off_the_loop
        turn = await off_the_loop(lambda: turn_in(input, self.search, self._key))
        finished = await afinished_calls(turn)
        async with aanswer_used_once():
            if self.search.needs_approval:
                await areview(turn, turn.pending, finished)
            step = await off_the_loop(lambda: _NodeRun(turn, finished, input, self._options))
            return step.update(await step.arun(ensure_config(config)))

    def __iter__(self) -> NoReturn:
        """Explain the mistake to a caller who passes the node as `tools`."""
        raise TypeError(_NOT_A_TOOL)

    def get_input_jsonschema(self, config: RunnableConfig | None = None) -> NoReturn:
        """Explain the mistake to a caller who lists the node among `tools`.

        LangChain asks for this when it makes a tool of a runnable that is callable and has a
        `__name__`. It rejects any other runnable with a message that names no fix.
        """
        raise TypeError(_NOT_A_TOOL)

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("ToolSearchNode is not a function. Add it to a graph, or call its invoke.")


def turn_in(state: Any, search: Options, key: str = "messages") -> Turn:
    """Read the model's latest turn from the state of a graph that has a `ToolSearchNode`."""
    history = field_of(state, key) or []
    if (message := last_ai_message(history)) is None:
        raise ValueError(
            f"ToolSearchNode found no AI message under {key!r}. Give it the whole graph "
            "state, after the model node, and set messages_key= if your key differs."
        )
    message = with_unreadable_calls(message)
    tools = migrations.current_tools(ThreadTools(search, read_loaded(state), get_runtime()))
    return Turn(tools, history, message, tools.unwrap(message.tool_calls))


class _NodeRun:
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
        self._node = ToolNode(list(tools.values()), **options)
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

    def update(self, outcomes: Sequence[_Outcome]) -> Any:
        loaded = merge_loaded(self._loaded, self._turn.loaded_update())
        for outcome in outcomes:
            loaded = merge_loaded(loaded, outcome["loaded"])
        parts = [part for outcome in outcomes for part in outcome["parts"]]
        results = [part for part in parts if not isinstance(part, Command)]
        if results and isinstance(results[-1], ToolMessage):
            results[-1] = carrying(results[-1], loaded, self._turn.history)
        update = {self._key: [*self._changed_message(), *results], **update_to(loaded, self._state)}
        commands = _with_one_handoff([part for part in parts if isinstance(part, Command)])
        return [Command(update=update), *commands] if commands else update

    def _run(self, verdict: Verdict, config: RunnableConfig) -> _Outcome:
        if finished := self._finished.get(verdict.call.key):
            return finished
        with self._turn.traced(verdict) as span:
            if verdict.reply:
                return self._refused(verdict.call, span.saw(verdict.reply))
            call = one_call(verdict.call.to_run(), self._state)
            return self._outcome(verdict, self._node.invoke(call, config), span)

    async def _arun(self, verdict: Verdict, config: RunnableConfig) -> _Outcome:
        if finished := self._finished.get(verdict.call.key):
            return finished
        with self._turn.traced(verdict) as span:
            if verdict.reply:
                return self._refused(verdict.call, span.saw(verdict.reply))
            call = one_call(verdict.call.to_run(), self._state)
            return self._outcome(verdict, await self._node.ainvoke(call, config), span)

    def _refused(self, call: Call, reply: ToolMessage) -> _Outcome:
        return {"parts": [self._stored(call, as_interrupted(reply))], "loaded": None}

    def _outcome(self, verdict: Verdict, output: Any, span: ToolExecution) -> _Outcome:
        call, turn = verdict.call, self._turn

        def stored(result: ToolMessage) -> ToolMessage:
            return self._stored(call, turn.finish(verdict, span.saw(result)))

        parts: list[Any] = []
        for each in output if isinstance(output, list) else [output]:
            parts += each[self._key] if isinstance(each, dict) else [each]
        parts = with_result(parts, call, stored, self._key)
        loaded = turn.loaded_update(call) if call.is_search else None
        edit = call.as_tool_call() if call.key in [each.key for each in turn.edits] else None
        return {"parts": parts, "loaded": loaded, "edit": edit}

    def _stored(self, call: Call, result: ToolMessage) -> ToolMessage:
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


def _with_one_handoff(commands: list[Command[Any]]) -> list[Command[Any]]:
    """Only one command reaches the parent graph, so join their `Send`s as `ToolNode` does."""

    def is_handoff(command: Command[Any]) -> bool:
        goto = command.goto
        is_sent = isinstance(goto, list) and all(isinstance(each, Send) for each in goto)
        return command.graph == Command.PARENT and is_sent

    handoffs: list[Any] = [command.goto for command in commands if is_handoff(command)]
    joined: Command[Any] = Command(graph=Command.PARENT, goto=[s for g in handoffs for s in g])
    return [each for each in commands if not is_handoff(each)] + ([joined] if handoffs else [])
