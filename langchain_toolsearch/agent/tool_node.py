"""`ToolSearchNode`, a thin layer on `ToolNode`."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import get_executor_for_config
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, Send

from ..search.calls import Call, for_the_model, last_ai_message, with_edits, with_unreadable_calls
from ..search.instructions import with_instructions
from ..search.learning import learn_from
from ..search.loaded_state import KEY, field_of, merge_loaded
from ..search.search_tool import SearchTurn
from ..search.thread import ThreadTools
from ..tools.providers import for_author
from ..tools.valid_names import CALL_TOOL
from .approval import Review, Verdict
from .internals.checkpointed import Job, arun_all, run_all
from .internals.paused_work import as_interrupted
from .internals.spent_answers import aanswer_used_once, answer_used_once
from .nesting import CARRIED, carrying
from .state import read_loaded
from .tool_search import Searchable, ToolSearch, as_search

_T = TypeVar("_T")
_Outcome = dict[str, Any]
"""What one call gave: its `parts`, which are messages and commands, and what it `loaded`."""


class ToolSearchNode(Runnable[Any, Any]):
    """Answers `search_tools`, and runs the model's other calls as `ToolNode` would.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
        options: `ToolNode`'s: `name`, `tags`, `handle_tool_errors`, `messages_key`,
            `wrap_tool_call` and `awrap_tool_call`.
    """

    def __init__(self, search: Searchable, **options: Any) -> None:
        self.name = ToolNode([], **options).name
        self.search = as_search(search)
        self._options = options

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        step, config = _Step(self.search, input, self._options), ensure_config(config)
        with answer_used_once():
            step.prepare(step.review.run())
            return step.finish(step.run(config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        step = await self.search.off_the_loop(lambda: _Step(self.search, input, self._options))
        config = ensure_config(config)
        async with aanswer_used_once():
            step.prepare(await step.review.arun())
            return step.finish(await step.arun(config))


class _Step:
    """One run of the node. Each call goes through a plain `ToolNode` of the tools that may run."""

    def __init__(self, search: ToolSearch, state: Any, options: dict[str, Any]) -> None:
        self._state = state
        self._options = options
        self._key: str = options.get("messages_key", "messages")
        message = last_ai_message(field_of(state, self._key) or [])
        if message is None:
            raise ValueError(
                f"ToolSearchNode found no AI message under {self._key!r}. Give it the whole graph "
                "state, after the model node, and set messages_key= if your key differs."
            )
        self._message = with_unreadable_calls(message)
        self._is_mended = self._message is not message
        message = self._message
        self._tools = tools = ThreadTools(search, read_loaded(state), get_runtime())
        self._made = tools.unwrap(message.tool_calls)
        calls = tools.resolve(self._made)
        gated = tools.needs_approval if search.needs_approval else None
        self.review = Review(message, calls, gated, tools.attach)

    def prepare(self, verdicts: list[Verdict]) -> None:
        self._verdicts = verdicts
        self._messages = field_of(self._state, self._key)
        self._turn = SearchTurn(self._tools, [each.call for each in verdicts], self._messages)
        running = [verdict.call for verdict in verdicts if verdict.reply is None]
        tools = {c.name: c.binding.tool if c.binding else self._turn.tool() for c in running}
        self._node = ToolNode(list(tools.values()), **self._options)

    def run(self, config: RunnableConfig) -> list[_Outcome]:
        def run(verdict: Verdict, config: RunnableConfig) -> _Outcome:
            output = _reply_in(verdict) or self._node.invoke(self._input(verdict), config)
            return self._outcome(verdict, output)

        if self._is_checkpointed:
            return run_all(self._jobs(run), config)
        with get_executor_for_config(config) as executor:
            return list(executor.map(partial(run, config=config), self._verdicts))

    async def arun(self, config: RunnableConfig) -> list[_Outcome]:
        async def run(verdict: Verdict, config: RunnableConfig) -> _Outcome:
            output = _reply_in(verdict) or await self._node.ainvoke(self._input(verdict), config)
            return self._outcome(verdict, output)

        if self._is_checkpointed:
            return await arun_all(self._jobs(run), config)
        return await asyncio.gather(*(run(verdict, config) for verdict in self._verdicts))

    def finish(self, outcomes: Sequence[_Outcome]) -> Any:
        parts = [part for outcome in outcomes for part in outcome["parts"]]
        loaded = merge_loaded(read_loaded(self._state), self._turn.update(None))
        for outcome in outcomes:
            loaded = merge_loaded(loaded, outcome["loaded"])
        results = [part for part in parts if not isinstance(part, Command)]
        if CARRIED not in self._message.response_metadata:
            # With `tools_for`, the model's messages are not ours to add to.
            results = [carrying(m, loaded) if isinstance(m, ToolMessage) else m for m in results]
        update = {self._key: [*self._edited(), *results], KEY: loaded}
        commands = _with_one_handoff([part for part in parts if isinstance(part, Command)])
        return [Command(update=update), *commands] if commands else update

    @property
    def _is_checkpointed(self) -> bool:
        """Whether each call is a task of its own, so that none is repeated for another's sake.

        A turn that 0.1.0 began, which recorded no offer, ends as it began: a sub-agent in it has
        its checkpoints under the node.
        """
        loaded = read_loaded(self._state)
        has_effects = not all(verdict.call.is_search for verdict in self._verdicts)
        return len(self._verdicts) > 1 and has_effects and ("offered" in loaded or not loaded)

    def _jobs(self, run: Callable[[Verdict, RunnableConfig], _T]) -> list[Job[_T]]:
        # A refused call is a job too: it may have run before the pause, and its tool gone since.
        return [
            (self._made[at].digest(self._message.id, at), partial(run, verdict))
            for at, verdict in enumerate(self._verdicts)
        ]

    def _input(self, verdict: Verdict) -> dict[str, Any]:
        """The form in which `ToolNode` takes one call from a `Send`."""
        call = verdict.call.to_run()
        return {"__type": "tool_call_with_context", "tool_call": call, "state": self._state}

    def _outcome(self, verdict: Verdict, output: Any) -> _Outcome:
        parts: list[Any] = []
        for each in output if isinstance(output, list) else [output]:
            parts += each[self._key] if isinstance(each, dict) else [each]
        parts = [self._sendable(part, verdict.call) for part in parts]
        if verdict.reply is None:
            learn_from(self._tools, verdict.call, parts, self._state, self._key)
        if verdict.call.dispatched:
            # Gemini pairs a result with its call by name, and the model called `call_tool`.
            commands = (part for part in parts if isinstance(part, Command))
            commanded = [m for each in commands for m in field_of(each.update, self._key, ())]
            for message in parts + commanded:
                if isinstance(message, ToolMessage) and message.tool_call_id == verdict.call.id:
                    message.name = CALL_TOOL
        loaded = self._turn.update(verdict.call) if verdict.call.is_search else None
        return {"parts": parts, "loaded": loaded}

    def _sendable(self, part: Any, call: Call) -> Any:
        tool = call.binding.source if call.binding else None
        part = for_the_model(part, tool, self._tools.search.max_result)
        if self._tools.search.prefetch:
            running = [each.call for each in self._verdicts if each.reply is None]
            part = with_instructions(part, call, running, self._messages)
        # A graph that uses `tools_for` sends its history as it is, to whoever made this call.
        return for_author(part, self._messages) if isinstance(part, ToolMessage) else part

    def _edited(self) -> list[AIMessage]:
        """The model's message with a reviewer's edits, so that the history shows what ran."""
        calls = [verdict.call for verdict in self._verdicts]
        edited = [verdict.call for verdict in self._verdicts if verdict.edited]
        return [with_edits(self._message, calls, edited)] if edited or self._is_mended else []


def _reply_in(verdict: Verdict) -> ToolMessage | None:
    """Return the reply to a call that may not run. Call this in that call's own task."""
    return verdict.reply and as_interrupted(verdict.reply)


def _with_one_handoff(commands: list[Command[Any]]) -> list[Command[Any]]:
    """Only one command reaches the parent graph, so join their `Send`s as `ToolNode` does."""

    def is_handoff(command: Command[Any]) -> bool:
        goto = command.goto
        is_sent = isinstance(goto, list) and all(isinstance(each, Send) for each in goto)
        return command.graph == Command.PARENT and is_sent

    handoffs: list[Any] = [command.goto for command in commands if is_handoff(command)]
    joined: Command[Any] = Command(graph=Command.PARENT, goto=[s for g in handoffs for s in g])
    return [each for each in commands if not is_handoff(each)] + ([joined] if handoffs else [])
