"""One way to drive the node, the ready-made agent and the middleware, sync and async."""

import asyncio

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

from langchain_toolsearch import (
    SearchModelNode,
    SearchState,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    ToolSearchNode,
    create_search_agent,
)
from langchain_toolsearch.scripted import ScriptedModel, call


def own_graph(
    model, search, checkpointer=None, store=None, state_schema=SearchState, retry=None, **options
):
    def call_model(state, runtime):
        messages = state["messages"] if isinstance(state, dict) else state.messages
        return {"messages": [model.bind_tools(search.tools_for(state, runtime)).invoke(messages)]}

    builder = StateGraph(state_schema)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolSearchNode(search, **options), retry_policy=retry)
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile(checkpointer=checkpointer, store=store)


def with_middleware(model, search, before=(), after=(), **options):
    middleware = [*before, ToolIndexMiddleware(search), *after]
    return create_agent(model, middleware=middleware, **options)


def loop(model_node, search, state_schema=SearchState, **node_options):
    builder = StateGraph(state_schema).add_edge(START, "model").add_edge("tools", "model")
    builder.add_node("model", model_node, **node_options).add_node("tools", ToolSearchNode(search))
    return builder.add_conditional_edges("model", tools_condition)


def with_both_nodes(
    model, search, checkpointer=None, store=None, state_schema=SearchState, **options
):
    builder = loop(SearchModelNode(model, search, **options), search, state_schema)
    return builder.compile(checkpointer=checkpointer, store=store)


# The ways in that see the model. `own_graph` calls it itself, with `tools_for`.
SEEING = {"nodes": with_both_nodes, "agent": create_search_agent, "middleware": with_middleware}
BUILDERS = {"node": own_graph, "agent": create_search_agent, "middleware": with_middleware}


def find(query, **arguments):
    return call("search_tools", query=query, **arguments)


def load(*names):
    """A search for exactly these tools."""
    return find(", ".join(names), max_results=len(names))


def by_keyword(tools, **options):
    return ToolSearch(ToolIndex(tools, strategy="keyword"), **options)


class Driver:
    """A graph with a model, or with the replies of a scripted one."""

    def __init__(self, kind, mode, search, replies, **options):
        self.kind, self._mode = kind, mode
        self.model = ScriptedModel(replies=replies) if isinstance(replies, list) else replies
        options.setdefault("checkpointer", InMemorySaver())
        self.graph = (BUILDERS | SEEING)[kind](self.model, search, **options)
        self.output = {}

    def run(self, start=..., thread="1", **options):
        start = {"messages": [("user", "Please help.")]} if start is ... else start
        config = {"configurable": {"thread_id": thread}, **options.pop("config", {})}
        if self._mode == "sync":
            self.output = self.graph.invoke(start, config, **options)
        else:
            self.output = asyncio.run(self.graph.ainvoke(start, config, **options))
        return self

    def decide(self, *decisions, **options):
        decisions = [{"type": each} if isinstance(each, str) else each for each in decisions]
        return self.run(Command(resume={"decisions": decisions}), **options)

    def stream(self, mode):
        start, config = {"messages": [("user", "Hi.")]}, {"configurable": {"thread_id": "1"}}
        if self._mode == "sync":
            return list(self.graph.stream(start, config, stream_mode=mode))

        async def collect():
            return [chunk async for chunk in self.graph.astream(start, config, stream_mode=mode)]

        return asyncio.run(collect())

    def update_state(self, values):
        self.graph.update_state({"configurable": {"thread_id": "1"}}, values)
        return self

    @property
    def state(self):
        return self.graph.get_state({"configurable": {"thread_id": "1"}}).values

    @property
    def bound(self):
        """For each request, the names after `search_tools`."""
        assert all(request.names[0] == "search_tools" for request in self.model.requests)
        return [request.names[1:] for request in self.model.requests]

    @property
    def results(self):
        return [each for each in self.output["messages"] if isinstance(each, ToolMessage)]

    @property
    def asked(self):
        """The names in the one open approval request."""
        [interrupt] = self.output["__interrupt__"]
        return [action["name"] for action in interrupt.value["action_requests"]]


def use(loading, name, **arguments):
    """A call of this tool, as the model makes it with this way of loading."""
    if loading == "dispatch":
        return call("call_tool", name=name, arguments=arguments)
    return call(name, **arguments)


def sub_agent(name, ran, **options):
    """A tool that runs a graph of two steps, and pauses in the second."""

    def prepare(state):
        ran.append((f"{name} prepared", {}))

    def ask(state):
        return {"messages": [("ai", f"{name} heard {interrupt(name)}")]}

    builder = StateGraph(MessagesState).add_sequence([prepare, ask]).add_edge(START, "prepare")
    graph = builder.compile(**options)

    @tool(name, description="Hand a task to another agent.")
    def run() -> str:
        return graph.invoke({"messages": []})["messages"][-1].text

    return run
