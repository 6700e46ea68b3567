"""`ToolSearchNode`, a thin layer on `ToolNode`."""

import copy
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command
from pydantic import BaseModel

from ..tools.valid_names import CALL_TOOL
from .approval import Review, Verdict
from .calls import as_the_model_calls, last_ai_message
from .search_tool import SearchTurn
from .searchable import Searchable, ToolSearch, as_search
from .state import KEY, field_of, updated
from .thread_tools import ThreadTools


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
        step = _Step(self.search, input, self._options)
        node, state = step.prepare(step.review.run())
        return step.finish(node.invoke(state, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        step = _Step(self.search, input, self._options)
        node, state = step.prepare(await step.review.arun())
        return step.finish(await node.ainvoke(state, config))


class _Step:
    """One run of the node: a plain `ToolNode` is made of just the tools that may run."""

    def __init__(self, search: ToolSearch, state: Any, options: dict[str, Any]) -> None:
        self._state = state
        self._options = options
        self._key: str = options.get("messages_key", "messages")
        self._messages = field_of(state, self._key) or []
        message = last_ai_message(self._messages)
        if message is None:
            raise ValueError(
                f"ToolSearchNode found no AI message under {self._key!r}. Give it the whole graph "
                "state, after the model node, and set messages_key= if your key differs."
            )
        self._message = message
        self._tools = ThreadTools(search, state, get_runtime())
        calls = self._tools.resolve(message.tool_calls)
        self._turn = SearchTurn(self._tools, calls)
        gated = self._tools.needs_approval if search.needs_approval else None
        self.review = Review(self._tools, calls, gated)
        self._verdicts: list[Verdict] = []

    def prepare(self, verdicts: list[Verdict]) -> tuple[ToolNode, Any]:
        self._verdicts = verdicts
        running = [verdict.call for verdict in verdicts if verdict.reply is None]
        tools = {
            call.name: call.binding.tool if call.binding else self._turn.tool() for call in running
        }
        node = ToolNode(list(tools.values()), **self._options)
        return node, self._state_with([call.as_tool_call() for call in running])

    def finish(self, output: Any) -> Any:
        """Add the replies to calls that did not run, and what the turn loaded or used."""
        parts = output if isinstance(output, list) else [output]
        commands = [part for part in parts if isinstance(part, Command)]
        results: list[ToolMessage] = [
            message
            for part in parts
            if not isinstance(part, Command)
            for message in part[self._key]
        ]
        results += [verdict.reply for verdict in self._verdicts if verdict.reply]
        order = {verdict.call.id: at for at, verdict in enumerate(self._verdicts)}
        results.sort(key=lambda message: order.get(message.tool_call_id, len(order)))
        self._name_as_called(results, commands)
        loaded = updated(self._state, self._turn.update())
        update = {self._key: [*self._edited(), *results], KEY: loaded}
        return [Command(update=update), *commands] if commands else update

    def _name_as_called(self, results: list[ToolMessage], commands: list[Command[Any]]) -> None:
        """Gemini pairs a result with its call by name, and the model called `call_tool`."""
        dispatched = {verdict.call.id for verdict in self._verdicts if verdict.call.dispatched}
        commanded = [
            each for command in commands for each in field_of(command.update, self._key, ())
        ]
        for message in results + commanded:
            if isinstance(message, ToolMessage) and message.tool_call_id in dispatched:
                message.name = CALL_TOOL

    def _edited(self) -> list[AIMessage]:
        """The model's message with a reviewer's edits, so that the history shows what ran."""
        if not any(verdict.edited for verdict in self._verdicts):
            return []
        calls = [
            as_the_model_calls(verdict.call.as_tool_call(), verdict.call.dispatched)
            for verdict in self._verdicts
        ]
        return [self._message.model_copy(update={"tool_calls": calls})]

    def _state_with(self, calls: list[ToolCall]) -> Any:
        if calls == self._message.tool_calls:
            return self._state
        changed = self._message.model_copy(update={"tool_calls": calls})
        messages = [changed if each is self._message else each for each in self._messages]
        if isinstance(self._state, dict):
            return self._state | {self._key: messages}
        if isinstance(self._state, BaseModel):
            return self._state.model_copy(update={self._key: messages})
        state = copy.copy(self._state)
        # The dataclass may be frozen.
        object.__setattr__(state, self._key, messages)
        return state
