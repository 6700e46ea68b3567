"""One approval request per model turn, and its decisions.

The request and the decisions have the shapes of LangChain's human-in-the-loop middleware.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import Field, create_model
from typing_extensions import TypedDict

from ..search import prompts
from ..search.calls import Call
from ..waiting import in_thread
from .internals.checkpointed import first_task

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


@dataclass(frozen=True)
class Verdict:
    """A call after review. It runs unless it has a reply."""

    call: Call
    reply: ToolMessage | None = None
    asked: bool = False
    edited: bool = False


class Review:
    """Settles the calls of one turn. `run` and `arun` pause the graph if any needs approval.

    A node starts again when it resumes, perhaps with other servers up, another user's context or
    other calls. So what was asked is checkpointed, and a decision holds only for that.

    Args:
        message: The model's message.
        calls: Its calls, resolved.
        gated: Whether a call needs approval.
        resolve: Resolves a call that the reviewer wrote.
    """

    def __init__(
        self,
        message: AIMessage,
        calls: Sequence[Call],
        gated: Callable[[Call], bool] | None,
        resolve: Callable[[Call], Call],
    ) -> None:
        self._message = message
        self._calls = calls
        self._resolve = resolve
        self._gated = [at for at, call in enumerate(calls) if gated and gated(call)]
        self._may_ask = gated is not None and not all(call.is_search for call in calls)
        self._is_plan_new = False

    def run(self) -> list[Verdict]:
        return self._settle(self._plan(is_async=False).result() if self._may_ask else None)

    async def arun(self) -> list[Verdict]:
        plan = await self._plan(is_async=True) if self._may_ask else None
        if plan and plan["asked"]:
            # Resolving an edit may have to wait for `allow`.
            return await in_thread(lambda: self._settle(plan))
        return self._settle(None)

    def _plan(self, *, is_async: bool) -> Any:
        in_the_node = copy_context()

        def approval_plan() -> dict[str, Any]:
            self._is_plan_new = True
            asked = [self._calls[at] for at in self._gated]
            return {
                "asked": self._gated,
                "actions": [_action(call) for call in asked],
                "seals": [seal(call, self._message) for call in asked],
                "void": in_the_node.run(_void_waiting_answers) if asked else 0,
            }

        return first_task(approval_plan, is_async=is_async)

    def _settle(self, plan: dict[str, Any] | None) -> list[Verdict]:
        decided = self._decisions(plan) if plan and plan["asked"] else {}
        verdicts = []
        for at, call in enumerate(self._calls):
            if at in decided:
                verdict = replace(self._apply(call, *decided[at]), asked=True)
            elif at in self._gated:
                verdict = Verdict(call, call.answer(prompts.say(prompts.NOT_APPROVED, call.name)))
            else:
                verdict = Verdict(call)
            if verdict.reply is None and verdict.call.refusal:
                verdict = replace(verdict, reply=verdict.call.answer(verdict.call.refusal))
            verdicts.append(verdict)
        return verdicts

    def _decisions(self, plan: dict[str, Any]) -> dict[int, tuple[dict[str, Any], str]]:
        """By position: the decision, and the seal of the call that it was about."""
        if "seals" not in plan:
            # Stored by 0.1.0, which kept only the positions.
            asked = [self._calls[at] for at in plan["asked"]]
            seals = [seal(call, self._message) for call in asked]
            plan = {**plan, "actions": list(map(_action, asked)), "seals": seals, "void": 0}
        for _ in range(0 if self._is_plan_new else plan["void"]):
            interrupt(None)
        answers = zip(_ask(plan["actions"]), plan["seals"], strict=True)
        return dict(zip(plan["asked"], answers, strict=True))

    def _apply(self, call: Call, decision: dict[str, Any], asked_about: str) -> Verdict:
        if decision["type"] == "reject":
            return Verdict(call, call.answer(prompts.rejected(call.name, decision.get("message"))))
        if decision["type"] == "respond":
            return Verdict(call, call.answer(decision["message"], error=False))
        if seal(call, self._message) != asked_about:
            reason = call.refusal or prompts.say(prompts.NOT_AS_APPROVED, call.name)
            return Verdict(call, call.answer(reason))
        if decision["type"] == "edit":
            action = decision["edited_action"]
            edited = Call(call.id, action["name"], action["args"], call.dispatched)
            return Verdict(self._resolve(edited), edited=True)
        return Verdict(call)


def seal(call: Call, message: AIMessage) -> str:
    """What an approval is for: one call, with those arguments, of that definition of that tool."""
    return call.digest(message.id, call.binding.digest if call.binding else None)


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
