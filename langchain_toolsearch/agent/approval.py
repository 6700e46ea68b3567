"""Pauses the graph once per turn, to ask a person about the calls that need approval.

The request and the decisions have the shapes of LangChain's `HumanInTheLoopMiddleware`.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Annotated, Any, Literal, NotRequired

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import Field, create_model
from typing_extensions import TypedDict

from ..search.calls import Call
from ..search.turn import Turn
from ..waiting import in_thread
from .internals.checkpointed import first_task
from .internals.spent_answers import aanswer_used_once, answer_used_once
from .migrations import current_plan

_DECISIONS = ["approve", "edit", "reject", "respond"]


class _Action(TypedDict):
    name: str
    args: dict[str, Any]


class _Approve(TypedDict):
    type: Literal["approve"]


class _Edit(TypedDict):
    type: Literal["edit"]
    edited_action: _Action


class _Reject(TypedDict):
    type: Literal["reject"]
    message: NotRequired[str | None]


class _Respond(TypedDict):
    type: Literal["respond"]
    message: str


_Decision = Annotated[_Approve | _Edit | _Reject | _Respond, Field(discriminator="type")]


def review(turn: Turn, calls: Sequence[Call], finished: Collection[str] = ()) -> None:
    """Ask about those of `calls` that need approval, and hand the decisions to the turn.

    `finished` has the keys of the calls that have already run, about which nobody is asked.
    """
    if not all(call.is_search for call in calls):
        asking = _Review(turn, calls, finished)
        with answer_used_once():
            asking.settle(asking.plan(is_async=False).result())


async def areview(turn: Turn, calls: Sequence[Call], finished: Collection[str] = ()) -> None:
    if not all(call.is_search for call in calls):
        asking = await turn.tools.search.off_the_loop(lambda: _Review(turn, calls, finished))
        async with aanswer_used_once():
            if (plan := await asking.plan(is_async=True))["asked"]:
                # Resolving an edit may have to wait for `allow`.
                await in_thread(lambda: asking.settle(plan))


class _Review:
    """The request is checkpointed as a plan, and a decision holds only for the calls in the plan.

    A node starts again when it resumes, perhaps with other servers up, another user's context or
    other calls.
    """

    def __init__(self, turn: Turn, calls: Sequence[Call], finished: Collection[str]) -> None:
        self._turn, self._is_plan_new = turn, False
        self._calls = [turn.resolve(call) for call in calls]
        self._gated = [
            at
            for at, call in enumerate(self._calls)
            if call.key not in finished and turn.needs_approval(call)
        ]

    def plan(self, *, is_async: bool) -> Any:
        in_the_node = copy_context()

        def approval_plan() -> dict[str, Any]:
            self._is_plan_new = True
            void = in_the_node.run(_void_waiting_answers) if self._gated else 0
            return self._plan_for(self._gated) | {"void": void}

        return first_task(approval_plan, is_async=is_async)

    def settle(self, stored: dict[str, Any]) -> None:
        plan = current_plan(stored, self._plan_for)
        for _ in range(0 if self._is_plan_new else plan["void"]):
            interrupt(None)
        decisions = _ask(plan["actions"]) if plan["asked"] else []
        for at, decision, seal in zip(plan["asked"], decisions, plan["seals"], strict=True):
            if at < len(self._calls):
                self._turn.decide(self._calls[at], decision, seal)

    def _plan_for(self, positions: list[int]) -> dict[str, Any]:
        asked = [self._calls[at] for at in positions]
        seals = [self._turn.seal(call) for call in asked]
        return {"asked": positions, "actions": list(map(_action, asked)), "seals": seals, "void": 0}


def _void_waiting_answers() -> int:
    """Use up answers that are there before the question, and count them.

    After `update_state`, LangGraph hands the answer to the old request to whichever comes next.
    """
    count = 0
    with suppress(GraphInterrupt):
        while True:
            interrupt(None)
            count += 1
    return count


def _ask(actions: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    request = {
        "action_requests": actions,
        "review_configs": [
            {"action_name": action["name"], "allowed_decisions": _DECISIONS} for action in actions
        ],
    }
    # With a schema, a malformed answer raises and the interrupt stays open for another.
    count = Field(min_length=len(actions), max_length=len(actions))
    schema = create_model("Decisions", decisions=(list[_Decision], count))
    answer: Any = interrupt(request, response_schema=schema)
    return list(answer.decisions)


def _action(call: Call) -> dict[str, Any]:
    server, name = call.binding.origin if call.binding else (None, call.name)
    where = f" on server {server}" if server else ""
    description = f"Run {name}{where} with {call.args}"
    return {"name": call.name, "args": call.args, "description": description}
