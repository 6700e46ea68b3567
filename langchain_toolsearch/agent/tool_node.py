"""`ToolSearchNode`, which runs a turn's calls through LangGraph's `ToolNode`."""

from typing import Any, NoReturn

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime

from ..search.calls import last_ai_message, with_unreadable_calls
from ..search.loaded_state import field_of
from ..search.options import Options
from ..search.thread import ThreadTools
from ..search.turn import Turn
from . import migrations
from .approval import areview, review
from .call_results import afinished_calls, finished_calls
from .internals.spent_answers import aanswer_used_once, answer_used_once
from .nesting import note_tool_node
from .node_run import NodeRun
from .state import read_loaded
from .tool_search import Searchable, as_search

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
            step = NodeRun(turn, finished, input, self._options)
            return step.update(step.run(ensure_config(config)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        off_the_loop = self.search.off_the_loop
        turn = await off_the_loop(lambda: turn_in(input, self.search, self._key))
        finished = await afinished_calls(turn)
        async with aanswer_used_once():
            if self.search.needs_approval:
                await areview(turn, turn.pending, finished)
            step = await off_the_loop(lambda: NodeRun(turn, finished, input, self._options))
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
