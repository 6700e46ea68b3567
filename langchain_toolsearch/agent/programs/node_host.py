"""Takes a program's calls through the approval and the options of a `ToolSearchNode`."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableLambda

from ...search.calls import last_ai_message, with_edits
from ...search.turn import Turn, empty_record
from ..approval import areview, review
from ..internals.waiter import GraphWaiter
from ..wrappers import Wrapper, with_innermost
from .host import ProgramHost, RunCall
from .scratch import ScratchState

_APPROVED = "toolsearch_approved"


def node_host(
    outer: Turn,
    state: Any,
    options: dict[str, Any],
    caller_for: Callable[[Turn, Any, dict[str, Any], GraphWaiter], RunCall],
    waiter: GraphWaiter,
) -> ProgramHost:
    """Return the host for a program that the `outer` turn calls, in a node with these options."""
    tools, key = outer.tools, options.get("messages_key", "messages")

    def turn_in(scratch: ScratchState) -> Turn:
        message, record = last_ai_message(scratch.messages), empty_record()
        assert message
        record["approved"] = scratch.changed.get(_APPROVED, [])
        calls = tools.unwrap(message.tool_calls)
        return Turn(tools, list(scratch.messages), message, calls, record)

    def guards(scratch: ScratchState) -> list[RunnableLambda[Any, Any]]:
        def ask(_: object) -> dict[str, Any]:
            review(turn := turn_in(scratch), turn.pending)
            return _decisions(turn, key)

        async def aask(_: object) -> dict[str, Any]:
            await areview(turn := turn_in(scratch), turn.pending)
            return _decisions(turn, key)

        return [RunnableLambda(ask, aask, name="approval")] if tools.search.needs_approval else []

    async def caller(scratch: ScratchState, innermost: Wrapper) -> RunCall:
        wrappers = with_innermost(options, innermost)

        def admitted() -> RunCall:
            return caller_for(turn_in(scratch), scratch.value, options | wrappers, waiter)

        return await tools.search.off_the_loop(admitted) if waiter.is_async else admitted()

    return ProgramHost(state, key, [_APPROVED], guards, caller)


def _decisions(turn: Turn, key: str) -> dict[str, Any]:
    edited = [with_edits(turn.message, turn.calls, turn.edits)] if turn.edits else []
    approved = turn.approved[len(turn.record["approved"]) :]
    return {key: [*edited, *turn.traced_replies()], _APPROVED: approved}
