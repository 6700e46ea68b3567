"""`create_search_agent`: the model node and the tool node, ready made."""

from typing import Any, Never

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import tools_condition
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from ..search.loaded_state import KEY
from ..search.turn import may_return_directly
from .internals.running_node import AGENT_NAME
from .model_node import Model, Prompt, SearchModelNode
from .state import SearchState, read_loaded
from .tool_node import ToolSearchNode, turn_in
from .tool_search import Searchable, as_search, refuse_options


def create_search_agent(
    model: Model,
    search: Searchable,
    *,
    checkpointer: Checkpointer = None,
    system_prompt: Prompt = None,
    state_schema: type[Any] = SearchState,
    context_schema: type[Any] | None = None,
    store: BaseStore | None = None,
    name: str | None = None,
    **unknown: Never,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build an agent that searches for its tools.

    Args:
        model: A chat model that can call tools, or a function of state and runtime that gives one.
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
        checkpointer: Keeps threads, and what they have loaded, between runs.
        system_prompt: Put before the messages of every request. It may be such a function too.
        state_schema: A schema with `messages` and `loaded_tools`.
        context_schema: The type of `runtime.context`.
        store: Becomes `runtime.store`.
        name: Names the graph and its replies, as a supervisor needs.
    """
    refuse_options("create_search_agent", unknown)
    tool_search = as_search(search)
    model_node = SearchModelNode(model, tool_search, system_prompt=system_prompt, author=name)

    def after_tools(state: Any) -> str:
        may_end = may_return_directly(tool_search, read_loaded(state))
        return END if may_end and turn_in(state, tool_search).returns_directly() else "model"

    async def aafter_tools(state: Any) -> str:
        return await tool_search.off_the_loop(lambda: after_tools(state))

    builder = StateGraph(state_schema, context_schema=context_schema)
    if KEY not in builder.channels:
        raise ValueError(
            f"state_schema has no {KEY!r} key. Subclass SearchState, or add `{KEY}: LoadedTools`."
        )
    builder.add_node("model", model_node)
    builder.add_node("tools", ToolSearchNode(tool_search))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_conditional_edges(
        "tools", RunnableLambda(after_tools, aafter_tools), ["model", END]
    )
    graph = builder.compile(checkpointer=checkpointer, store=store, name=name)
    return graph.with_config(metadata={AGENT_NAME: name}) if name else graph
