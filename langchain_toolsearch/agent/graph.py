"""`create_search_agent`: the model node and the tool node, ready made."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import tools_condition
from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from .calls import last_ai_message, returns_directly
from .node import ToolSearchNode
from .searchable import Searchable, as_search
from .state import KEY, SearchState, field_of
from .thread_tools import ThreadTools


def create_search_agent(
    model: BaseChatModel,
    search: Searchable,
    *,
    checkpointer: Checkpointer = None,
    system_prompt: str | SystemMessage | None = None,
    state_schema: type[Any] = SearchState,
    context_schema: type[Any] | None = None,
    store: BaseStore | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build an agent that searches for its tools.

    Args:
        model: A chat model that can call tools.
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
        checkpointer: Keeps threads, and what they have loaded, between runs.
        system_prompt: Put before the messages of every request.
        state_schema: A schema with `messages` and `loaded_tools`.
        context_schema: The type of `runtime.context`.
        store: Becomes `runtime.store`.
    """
    if not hasattr(model, "bind_tools"):
        raise TypeError(
            f"model must be a chat model object, not a {type(model).__name__}. "
            'Make one with init_chat_model("provider:name") or the provider\'s class.'
        )
    tool_search = as_search(search)
    prompt = [SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt]

    def request(state: Any) -> tuple[Runnable[Any, Any], list[BaseMessage]]:
        bound = model.bind_tools(tool_search.tools_for(state, get_runtime()))
        return bound, [*filter(None, prompt), *field_of(state, "messages")]

    def call_model(state: Any, config: RunnableConfig) -> dict[str, Any]:
        bound, messages = request(state)
        return {"messages": [bound.invoke(messages, config)]}

    async def acall_model(state: Any, config: RunnableConfig) -> dict[str, Any]:
        bound, messages = request(state)
        return {"messages": [await bound.ainvoke(messages, config)]}

    def after_tools(state: Any) -> str:
        messages = field_of(state, "messages")
        message, tools = last_ai_message(messages), ThreadTools(tool_search, state, get_runtime())
        calls = tools.resolve(tools.unwrap(message.tool_calls if message else []))
        return END if returns_directly(calls, messages) else "model"

    builder = StateGraph(state_schema, context_schema=context_schema)
    if KEY not in builder.channels:
        raise ValueError(
            f"state_schema has no {KEY!r} key. Subclass SearchState, or add `{KEY}: LoadedTools`."
        )
    builder.add_node("model", RunnableLambda(call_model, acall_model))
    builder.add_node("tools", ToolSearchNode(tool_search))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_conditional_edges("tools", after_tools, ["model", END])
    return builder.compile(checkpointer=checkpointer, store=store)
