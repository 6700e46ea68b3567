"""What users put beside our middleware and nodes: state, reply caches and subclasses."""

from langchain.agents import AgentState
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelResponse,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.types import interrupt

from langchain_toolsearch import (
    DeepToolIndexMiddleware,
    SearchState,
    ToolIndexMiddleware,
)


class TitledGraph(SearchState):
    title: str


class TitledAgent(AgentState):
    title: str


@tool
def ask() -> str:
    """Ask the user."""
    return f"heard {interrupt('Which one?')}"


def is_pay(tool, runtime):
    return tool.name == "pay"


def written(*calls):
    """Return an AI message that no model step produced."""
    return AIMessage("", tool_calls=[each | {"id": f"id_{at}"} for at, each in enumerate(calls)])


class ReplyCache(AgentMiddleware):
    """Answers a user message that it has seen before with the reply that it got then."""

    def __init__(self, replies=(), *, keeps_ids=False):
        self.replies, self.hits, self._keeps_ids = dict(replies), 0, keeps_ids

    def lookup(self, messages):
        last = messages[-1]
        if not isinstance(last, HumanMessage) or last.text not in self.replies:
            return None
        self.hits += 1
        # With its old id, the reply replaces the earlier one in the same thread.
        changes = {} if self._keeps_ids else {"id": None}
        return self.replies[last.text].model_copy(update=changes, deep=True)

    def keep(self, messages, reply):
        self.replies[messages[-1].text] = reply

    def wrap_model_call(self, request, handler):
        if reply := self.lookup(request.messages):
            return ModelResponse([reply])
        response = handler(request)
        self.keep(request.messages, response.result[-1])
        return response

    async def awrap_model_call(self, request, handler):
        if reply := self.lookup(request.messages):
            return ModelResponse([reply])
        response = await handler(request)
        self.keep(request.messages, response.result[-1])
        return response

    def around(self, model_node):
        """Return a graph node that calls `model_node` only if the cache has no reply."""

        def call_model(state, config):
            if reply := self.lookup(state["messages"]):
                return {"messages": [reply]}
            update = model_node.invoke(state, config)
            self.keep(state["messages"], update["messages"][-1])
            return update

        return RunnableLambda(call_model)


class SyncHook(ToolIndexMiddleware):
    seen = 0

    def after_model(self, state, runtime):
        self.seen += 1


class AsyncHook(ToolIndexMiddleware):
    seen = 0

    async def aafter_model(self, state, runtime):
        self.seen += 1


class BothHooks(SyncHook, AsyncHook):
    pass


class CallsSuper(ToolIndexMiddleware):
    seen = 0

    def after_model(self, state, runtime):
        self.seen += 1
        return super().after_model(state, runtime)

    async def aafter_model(self, state, runtime):
        self.seen += 1
        return await super().aafter_model(state, runtime)


class OwnInit(SyncHook):
    def __init__(self, search, *, label="audit"):
        self.label = label
        super().__init__(search)
        self.seen = 0


class Audit(AgentMiddleware):
    seen = 0

    def after_model(self, state, runtime):
        self.seen += 1


class MixinFirst(Audit, ToolIndexMiddleware):
    pass


class MixinLast(ToolIndexMiddleware, Audit):
    pass


class DeepHook(DeepToolIndexMiddleware):
    seen = 0

    def after_model(self, state, runtime):
        self.seen += 1


class OwnBeforeModel(ToolIndexMiddleware):
    seen = 0

    def before_model(self, state, runtime):
        self.seen += 1

    async def abefore_model(self, state, runtime):
        self.seen += 1


SUBCLASSES = [SyncHook, BothHooks, CallsSuper, OwnInit, MixinFirst, MixinLast, OwnBeforeModel]
