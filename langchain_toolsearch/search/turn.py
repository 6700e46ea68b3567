"""One turn of tool calls: which tool each call means, whether it may run, and its result.

Every call goes through `Turn.admit` before it runs. Its result goes through `Turn.received` next to
the tool, then `Turn.finish`, and `Turn.shortened` once all middleware has seen it. The tool node
and the middleware only carry out the verdicts.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import BaseTool

from ..telemetry.calls import ToolExecution
from ..tools.origins import Origin, origin
from ..tools.results import MAX_RESULT, readable, structured_content
from ..tools.valid_names import CALL_TOOL, READ_RESULT, RESERVED, SEARCH_TOOL, make_valid
from . import prompts
from .built_ins import is_built_in
from .calls import UNREADABLE, Call, is_batch, latest_results
from .cut_results import cut, has_in_order, is_over, texts_in
from .instructions import untold, with_instructions, without_instructions
from .learning import learn_from
from .loaded_state import SENT_AS_IS
from .options import Options
from .own_tools import Covered
from .result_reader import reader_tool
from .search_tool import SearchTurn
from .thread import ThreadTools

_LONGEST_GUESSED = 200


class TurnRecord(TypedDict):
    """What the steps after a model call must know of its request, since they cannot see it."""

    others: list[str]
    """The names of the agent's own tools."""
    shared: list[str]
    """The names of indexed tools that the agent was also given."""
    covered: NotRequired[dict[str, str | None]]
    """The version of each own tool that the policies cover, or None if the tool was hidden."""
    gated: NotRequired[list[str]]
    """The names of the covered tools that were called and need approval."""
    removed: NotRequired[list[str]]
    """The names of our tools that later middleware took out, and that no program may call."""
    approved: list[str]
    """The seals of the approved calls."""


def empty_record() -> TurnRecord:
    return TurnRecord(others=[], shared=[], approved=[])


def may_return_directly(search: Options, loaded: Mapping[str, Any]) -> bool:
    """Say whether a thread has any `return_direct` tool, without asking a policy or a server."""
    keys = [entry["key"] for entry in loaded.get("tools", ())]
    keys += [
        key for n, meant in loaded.get("always", {}).items() for key in (n, Origin(*meant).path)
    ]
    indexed = (document.tool for key in keys for document in search.core.catalog.find(key))
    own = (binding.source for binding in search.always.values() if binding)
    return any(tool.return_direct for tool in (*indexed, *own))


@dataclass(frozen=True)
class Verdict:
    """What is to happen to a call: it is answered with `reply`, or else it runs on `tool`."""

    call: Call
    reply: ToolMessage | None = None
    tool: BaseTool | None = None
    instructions: Sequence[str] = ()
    """The instructions of the tool's server, if this call's result must carry them."""
    cause: str = "rejected"
    """The kind of refusal that `reply` is, as the telemetry's `error.type`."""

    @property
    def is_converted(self) -> bool:
        """True if we convert and cut the result. A local tool's is left as its author made it."""
        return self.call.is_program or bool(self.tool and origin(self.tool).server)


class Turn:
    """The calls of one AI message.

    Args:
        tools: The thread's tools.
        history: The thread's messages.
        message: The AI message.
        calls: The message's calls, with `call_tool` unwrapped.
        record: What is known of the request, for an agent that has tools of its own.
        own: The agent's own tools, by name.
        by_a_person: The ids of the calls that a reviewer wrote, which need no further approval.
    """

    def __init__(
        self,
        tools: ThreadTools,
        history: Sequence[AnyMessage],
        message: AIMessage,
        calls: Sequence[Call],
        record: TurnRecord | None = None,
        own: Mapping[str, BaseTool] | None = None,
        by_a_person: Collection[str] = (),
    ) -> None:
        self.tools, self.history, self.message = tools, history, message
        self.record, self.own = record or empty_record(), own or {}
        self._by_a_person = by_a_person
        self.calls = [
            replace(call, key=call.digest(message.id, at)) if len(calls) > 1 else call
            for at, call in enumerate(calls)
        ]
        self.approved = list(self.record["approved"])
        self.edits: list[Call] = []
        self.replies: dict[str, ToolMessage] = {}
        """A reviewer's replies to the calls that are not to run, by the call's key."""
        self._received: list[tuple[Any, list[str]]] = []
        """The structured content and the texts of long results, as their tools gave them."""

    @property
    def pending(self) -> list[Call]:
        """The calls that have no result in the history."""
        answered = latest_results(self.history)
        return [call for call in self.calls if call.id not in answered]

    def resolve(self, call: Call) -> Call:
        """Return the call with the tool that its name meant to the model, or with a refusal."""
        if call.name in self.record["others"]:
            return call
        if call.name == CALL_TOOL:
            # A call that is still wrapped has passed other guards unseen, so it never runs.
            [inner] = self.tools.unwrap([call.as_tool_call()])
            refusal = self._attach(inner).refusal or prompts.say(prompts.NOT_OFFERED, inner.name)
            return replace(call, refusal=refusal)
        return self._attach(call)

    def needs_approval(self, call: Call) -> bool:
        """Say whether a resolved call may run only with a person's approval."""
        if call.binding:
            return self.tools.is_gated(call.binding.source)
        covered = Covered.of(self.own.get(call.name), self.tools)
        return call.name in self.record.get("gated", ()) or bool(
            covered and covered.is_gated(self.tools)
        )

    def seal(self, call: Call) -> str:
        """Return what an approval is for: this call, with these arguments, of this definition."""
        return call.digest(self.message.id, call.binding.digest if call.binding else None)

    def decide(self, call: Call, decision: Mapping[str, Any], asked_about: str) -> None:
        """Take a reviewer's decision on a resolved call, whose seal was then `asked_about`."""
        if decision["type"] == "reject":
            rejection = prompts.rejected(call.name, decision.get("message"))
            self.replies[call.key] = call.answer(rejection)
        elif decision["type"] == "respond":
            self.replies[call.key] = call.answer(decision["message"], error=False)
        elif self.seal(call) != asked_about:
            reason = call.refusal or prompts.say(prompts.NOT_AS_APPROVED, call.name)
            self.replies[call.key] = call.answer(reason)
        else:
            if decision["type"] == "edit":
                call = self.edit(call, decision["edited_action"])
            self.approved.append(self.seal(call))

    def edit(self, call: Call, action: Mapping[str, Any]) -> Call:
        """Put a reviewer's name and arguments in the place of the model's."""
        written = Call(call.id, action["name"], action["args"], call.dispatched, key=call.key)
        edited = self.resolve(written)
        self.calls = [edited if each.key == call.key else each for each in self.calls]
        self.edits.append(edited)
        return edited

    def admit(self, call: Call, *, may_pass_on: bool = False) -> Verdict:
        """Decide whether a call runs, and on which tool.

        With `may_pass_on`, a name that we do not know gets neither a reply nor a tool, since
        other middleware may have a tool of that name.
        """
        if reply := self.replies.get(call.key):
            return Verdict(call, reply)
        call = self.resolve(call)
        if call.is_search:
            return Verdict(call, tool=self._searches.tool())
        if call.refusal and (not may_pass_on or self._is_ours(call)):
            return Verdict(call, call.answer(call.refusal), cause=self._kind_of_refusal(call))
        if objection := self.objection(call):
            cause = "not_approved" if objection == prompts.NOT_APPROVED else "not_loaded"
            return Verdict(call, call.answer(prompts.say(objection, call.name)), cause=cause)
        tool = call.binding.tool if call.binding else self.own.get(call.name)
        if call.binding and is_built_in(call.binding.source, READ_RESULT):
            limit = self.tools.search.max_result or MAX_RESULT
            tool = reader_tool(call.name, self.history, limit, in_program=is_batch(self.message))
        return Verdict(call, None, tool, self._instructions(call))

    def objection(self, call: Call) -> str | None:
        """Return the prompt that says why the policies stop a resolved call, if they do."""
        covered = None if call.binding else Covered.of(self.own.get(call.name), self.tools)
        now = covered.version(self.tools) if covered else ""
        then = self.record.get("covered", {}).get(call.name, now)
        if now is None or then is None:
            return prompts.UNKNOWN
        if now and now != then:
            return prompts.REDEFINED
        if call.id in self._by_a_person or (self.approved and self.seal(call) in self.approved):
            return None
        return prompts.NOT_APPROVED if self.needs_approval(call) else None

    def received(self, verdict: Verdict, result: ToolMessage) -> ToolMessage:
        """Convert a result as it leaves its tool, so that middleware sees what the model will."""
        if verdict.is_converted:
            result = _converted(result, adds_data=True)
            if self._must_cut(result):
                self._received.append(
                    (structured_content(result.artifact), texts_in(result.content))
                )
        return result

    def finish(self, verdict: Verdict, result: ToolMessage) -> ToolMessage:
        """Learn from the result of a call that ran, and add what the model must also read."""
        call, search = verdict.call, self.tools.search
        if search.learn and call.binding and result.status != "error":
            learn_from(self.tools, call.binding, self.history)
        if verdict.is_converted:
            result = _converted(result, adds_data=False)
        for text in verdict.instructions:
            result = with_instructions(result, text)
        # Only beside other calls can a call finish in a step that a state update then restarts.
        may_restart = len(self.calls) > 1 and not is_batch(self.message)
        id_ = self.result_ids.get(call.key) if may_restart else None
        return result.model_copy(update={"id": id_}) if id_ else result

    def shortened(
        self, verdict: Verdict, result: ToolMessage, *, is_readable: bool = True
    ) -> ToolMessage:
        """Cut a result that is over `max_result`. If `is_readable`, the model can read the rest."""
        tools, limit = self.tools, self.tools.search.max_result
        if not (limit and verdict.is_converted and self._must_cut(result)):
            return result
        bare, told = without_instructions(result, verdict.instructions)
        if not self._must_cut(bare):
            return result
        reader = tools.reader_name() if is_readable else None
        if reader and tools.search.loading == "dispatch" and SENT_AS_IS in tools.state:
            # In such a graph, this line is all that the model is told about the reader.
            reader = f"{CALL_TOOL} for {reader}"
        id_ = "r" + verdict.call.digest(self.message.id, verdict.call.key, len(self.history))[:8]
        data, texts = structured_content(bare.artifact), texts_in(bare.content)
        is_intact = any(data == d and has_in_order(texts, given) for d, given in self._received)
        last_line = partial(prompts.end_of_cut, limit, reader, id_)
        result = cut(bare, limit, last_line, id_ if reader else None, is_intact=is_intact)
        return reduce(with_instructions, told, result)

    def traced(self, verdict: Verdict) -> ToolExecution:
        """Return the span in which to carry out a verdict. Show it the result with `saw`."""
        call, tools = verdict.call, self.tools
        binding = call.binding or tools.bindings.get(call.name)
        tool = binding.source if binding else verdict.tool
        names = (*self.record["others"], *RESERVED)
        is_known = bool(tool) or tools.knows(call.name) or call.name in names
        server = origin(tool).server if tool else None
        execution = ToolExecution(call.name, call.id, call.args, server, is_known=is_known)
        if verdict.reply:
            execution.cause = lambda: verdict.cause if is_known else "unknown_tool"
            if verdict.reply.status != "error":
                execution.stopped_by("reviewer")
        return execution

    def traced_replies(self) -> list[ToolMessage]:
        """Return a reviewer's replies, for a step that stores them in place of their calls."""
        for call in self.calls:
            if reply := self.replies.get(call.key):
                with self.traced(Verdict(call, reply)) as span:
                    span.saw(reply)
        return list(self.replies.values())

    @cached_property
    def result_ids(self) -> dict[str, str]:
        """By each call's key, the id by which its result is known when the turn is restarted."""
        made = self.message.tool_calls
        return {
            call.key: Call.of(made[at], dispatching=False).digest(
                self.message.id, made[:at].count(made[at])
            )
            for at, call in enumerate(self.calls)
            if self.message.id
        }

    def is_first_program(self, call: Call) -> bool:
        programs = (each for each in self.pending if each.name == call.name)
        return next(programs, call).key == call.key

    def loaded_update(self, search: Call | None = None) -> dict[str, Any]:
        """Return the update of `loaded_tools` for the turn's calls and for what `search` found."""
        return self._searches.update(search)

    def returns_directly(self) -> bool:
        """Say whether the results end the run, because all come from `return_direct` tools."""
        results = latest_results(self.history)
        return bool(self.calls) and all(
            (binding := self.tools.bindings.get(call.name))
            and binding.source.return_direct
            and call.id in results
            and results[call.id].status != "error"
            for call in self.calls
        )

    def _must_cut(self, result: ToolMessage) -> bool:
        """A program gets each result whole."""
        return not is_batch(self.message) and is_over(result, self.tools.search.max_result)

    def _attach(self, call: Call) -> Call:
        attached = self.tools.attach(call, searching=any(each.is_search for each in self.calls))
        if attached.refusal and not call.refusal and (right := self._right_name(call.name)):
            return call.refused(prompts.MISSPELT, [right])
        return attached

    def _kind_of_refusal(self, call: Call) -> str:
        if UNREADABLE in call.args or call.name == CALL_TOOL:
            return "invalid_arguments"
        binding = self.tools.bindings.get(call.name)
        problem = binding and binding.problem(
            binding.as_meant(call.args), dispatched=call.dispatched
        )
        return "invalid_arguments" if problem else "not_loaded"

    def _right_name(self, wrong: str) -> str | None:
        """Find the offered tool whose name the model has respelt or given a prefix."""
        names = {*self.tools.bindings, *self._visible_own(), SEARCH_TOOL}
        names |= {CALL_TOOL} if self.tools.may_dispatch else set()
        if wrong in names:
            return None
        for name, binding in self.tools.bindings.items():
            if wrong in (binding.source.name, origin(binding.source).path):
                return name
        wrong = wrong[-_LONGEST_GUESSED:]
        starts = [0, *(separator.end() for separator in re.finditer(r"[.:/\s]", wrong))]
        return next((end for at in starts if (end := make_valid(wrong[at:])) in names), None)

    def _visible_own(self) -> list[str]:
        covered = self.record.get("covered", {})
        return [n for n in self.record["others"] if n and covered.get(n, "") is not None]

    def _is_ours(self, call: Call) -> bool:
        is_known = self.tools.knows(call.name) or call.name in (*self.record["shared"], CALL_TOOL)
        return is_known or call.dispatched or UNREADABLE in call.args

    def _instructions(self, call: Call) -> list[str]:
        """A prefetch has no output, so a server's instructions come with its first result."""
        if not self.tools.search.prefetch or not call.binding or is_batch(self.message):
            return []
        used = self.tools.used_by(call)
        if not self.tools.search.is_prefetch_explicit:
            used = [each for each in used if not self.tools.is_always(each)]
        texts = untold([each.source for each in used], self.history)
        if not texts or call.is_program:
            return texts
        server = call.binding.origin[0]
        running = (self.resolve(each) for each in self.pending if each.key not in self.replies)
        first = next((c for c in running if c.binding and c.binding.origin[0] == server), call)
        return texts if first.key == call.key else []

    @cached_property
    def _searches(self) -> SearchTurn:
        own = {n: self.own[n].description if n in self.own else "" for n in self._visible_own()}
        return SearchTurn(self.tools, self.calls, self.history, own)


def _converted(result: ToolMessage, *, adds_data: bool) -> ToolMessage:
    content, artifact = readable(result.content, result.artifact, adds_data=adds_data)
    is_same = content is result.content
    return (
        result if is_same else result.model_copy(update={"content": content, "artifact": artifact})
    )
