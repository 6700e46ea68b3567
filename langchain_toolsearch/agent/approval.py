"""One approval request per model turn, and its decisions.

The request and the decisions have the shapes of LangChain's human-in-the-loop middleware.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import ToolMessage
from langgraph.func import task
from langgraph.types import interrupt
from pydantic import Field, create_model
from typing_extensions import TypedDict

from . import prompts
from .thread_tools import Call, ThreadTools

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


@task
def approval_plan(asked: list[int]) -> dict[str, list[int]]:
    """Checkpoints which calls are asked about.

    A node starts again when it resumes, perhaps with other servers up or another user's context.
    Worked out afresh, the list could differ, and a decision would go to the wrong call.
    """
    return {"asked": asked}


class Review:
    """Settles the calls of one turn. `run` and `arun` pause the graph if any needs approval."""

    def __init__(
        self, tools: ThreadTools, calls: Sequence[Call], gated: Callable[[Call], bool] | None
    ) -> None:
        self._tools = tools
        self._calls = calls
        self._gated = [at for at, call in enumerate(calls) if gated and gated(call)]
        self._may_ask = gated is not None and not all(call.is_search for call in calls)

    def run(self) -> list[Verdict]:
        return self._settle(approval_plan(self._gated).result()["asked"] if self._may_ask else [])

    async def arun(self) -> list[Verdict]:
        return self._settle((await approval_plan(self._gated))["asked"] if self._may_ask else [])

    def _settle(self, asked: list[int]) -> list[Verdict]:
        decisions = _ask([self._calls[at] for at in asked]) if asked else []
        decided = dict(zip(asked, decisions, strict=True))
        verdicts = []
        for at, call in enumerate(self._calls):
            if at in decided:
                verdict = replace(self._apply(call, decided[at]), asked=True)
            elif at in self._gated:
                verdict = Verdict(call, call.answer(prompts.say(prompts.NOT_APPROVED, call.name)))
            else:
                verdict = Verdict(call)
            if verdict.reply is None and verdict.call.refusal:
                verdict = replace(verdict, reply=verdict.call.answer(verdict.call.refusal))
            verdicts.append(verdict)
        return verdicts

    def _apply(self, call: Call, decision: dict[str, Any]) -> Verdict:
        if decision["type"] == "reject":
            return Verdict(call, call.answer(prompts.rejected(call.name, decision.get("message"))))
        if decision["type"] == "respond":
            return Verdict(call, call.answer(decision["message"], error=False))
        if decision["type"] == "edit":
            edited = self._tools.attach(replace(call, **decision["edited_action"]))
            return Verdict(edited, edited=True)
        return Verdict(call)


def _ask(calls: Sequence[Call]) -> list[dict[str, Any]]:
    request = {
        "action_requests": [
            {"name": call.name, "args": call.args, "description": _description(call)}
            for call in calls
        ],
        "review_configs": [
            {"action_name": call.name, "allowed_decisions": _DECISIONS} for call in calls
        ],
    }
    # With a schema, a malformed answer raises and the interrupt stays open for another.
    count = Field(min_length=len(calls), max_length=len(calls))
    schema = create_model("Decisions", decisions=(list[_Decision], count))
    answer: Any = interrupt(request, response_schema=schema)
    return list(answer.decisions)


def _description(call: Call) -> str:
    server, name = call.binding.origin if call.binding else (None, call.name)
    where = f" on server {server}" if server else ""
    return f"Run {name}{where} with {call.args}"
