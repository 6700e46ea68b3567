"""Takes a program's calls through all of an agent's middleware, as `create_agent` would."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from ..internals import siblings
from ..internals.guards import EDITS
from ..internals.tool_nodes import one_call, parts_of
from ..internals.waiter import GraphWaiter
from ..programs.host import ProgramHost, RunCall
from ..programs.scratch import ScratchState
from ..wrappers import Wrapper, chained
from .tool_step import TURN


def host_of(
    middleware: Sequence[Any], request: ToolCallRequest, waiter: GraphWaiter
) -> ProgramHost:
    """Return the host for a program in an agent that has this middleware, ours among it."""
    # A batch of calls is no call of the model.
    judges = [each for each in middleware if not isinstance(each, ModelCallLimitMiddleware)]
    guards = siblings.after_model_steps(judges)
    # A program needs a large result itself, and not the name of a file that holds it.
    wrappers = [
        each.awrap_tool_call if waiter.is_async else each.wrap_tool_call
        for each in siblings.wrapping_tools(middleware)
        if not siblings.moves_results_to_files(each)
    ]

    def with_tools(inner: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        """Show middleware the agent's tools, which a `ToolNode` of ours would be slow to take."""
        return handler(replace(inner, runtime=replace(inner.runtime, tools=request.runtime.tools)))

    async def caller(scratch: ScratchState, innermost: Wrapper) -> RunCall:
        wrapper = chained([with_tools, *wrappers, innermost])
        return partial(run, ToolNode([], wrap_tool_call=wrapper, awrap_tool_call=wrapper), scratch)

    async def run(
        node: ToolNode, scratch: ScratchState, call: ToolCall, config: RunnableConfig
    ) -> list[Any]:
        return parts_of(await waiter.invoke(node, one_call(call, scratch.value), config))

    return ProgramHost(request.state, "messages", [TURN, EDITS], lambda _: guards, caller)
