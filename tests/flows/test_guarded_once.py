"""No guarded call runs unasked, and no call runs twice, however an agent is built and used.

The model calls tools directly and from programs. `test_crashes.py` adds the death of the process.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, cycle, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from langchain_toolsearch import (
    NameResolver,
    SearchModelNode,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    origin,
)
from langchain_toolsearch.scripted import ScriptedModel

from ..agents import Driver, load, loop
from ..drawn_programs import Program, numbered, serials_in, turns
from ..neighbours import SUBCLASSES, AsyncHook, DeepHook, ReplyCache, TitledAgent, TitledGraph

TWINS = [("a", "wipe"), ("b", "wipe")]
OTHERS = [(each, name) for each in "ab" for name in ("alt_1_wipe", "a_wipe", "a.b", "call_tool")]
TWISTS = ["reply caches", "subclasses", "state updates", "new messages"]
PREPARED, FRESH = "a thread that has loaded every tool", "a thread that has loaded none"


@dataclass
class Made:
    """One call in one reply. If a cache repeats the reply, that is another call."""

    name: str
    is_due: bool
    """True if the call must run, unless a guard stops it or its program ends first."""
    is_approved: dict[str, bool] = field(default_factory=dict)
    """The latest decision for each guard that has asked."""
    runs: list[tuple] = field(default_factory=list)
    """For each run, the origin of the tool and the guards that had approved it by then."""


class Scenario:
    """An agent and a user, both drawn, and a record of what happens to each call."""

    def __init__(self, data, twists):
        self.draw, self.twists = data.draw, twists
        kinds = ["node", "nodes", "agent", *["middleware"] * 3]
        self.kind = "middleware" if twists == ["subclasses"] else self.pick(*kinds)
        self.mode, self.loading = self.pick("sync", "async"), self.pick("bind", "dispatch")
        self.durability = self.pick("async", "sync", "exit")
        self.made, self.turn, self.script, self.serials = [], {}, [], count()
        self.drawn, self.programs = {}, []
        self.thread, self.have_seen_the_model = PREPARED, set()

        origins = TWINS + self.draw(st.lists(st.sampled_from(OTHERS), max_size=3, unique=True))
        resolver = NameResolver(style=self.pick("alt", "prefix"))
        index = ToolIndex(strategy="keyword", resolver=resolver)
        for server in self.draw(st.permutations("ab")):
            index.set_server(server, [self._tool(*each) for each in origins if each[0] == server])
        self.meaning = {tool.name: origin(tool) for tool in index}
        self.names = sorted(self.meaning)
        self.always = [name for name in self.names if self.pick(True, True, False)]
        self.gated, self.reviewed, self.barred = self._some_names(), set(), set()
        policy = (lambda tool, runtime: origin(tool).name in self.gated) if self.gated else None
        options = {"always": self.always, "loading": self.loading, "needs_approval": policy}
        search = ToolSearch(index, code=self.pick(True, True, True, False), **options)
        self.has_code = bool(search.code)

        schema = TitledAgent if self.kind == "middleware" else TitledGraph
        model = ScriptedModel(replies=[self._reply] * 30)
        self.run = Driver(self.kind, self.mode, search, model, state_schema=schema)
        self.cache, self.is_cache_behind_us = _WatchedCache(self._note_cached), False
        if self.kind == "middleware":
            self._add_other_middleware(search)
        elif "reply caches" in twists and self.kind != "agent":
            self._add_cache_around_the_model_node(search)

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def play(self):
        self.script = [load(*self.names)]
        self.run.run({"messages": [("user", "Get ready.")]}, self.thread)
        threads = [PREPARED]
        if "reply caches" in self.twists:
            threads += self.pick([FRESH], [PREPARED], [FRESH, FRESH], [FRESH, PREPARED])
        for thread in threads:
            self.thread = thread
            if not self._converse(may_leave="new messages" in self.twists):
                for made in self.turn.values():
                    made.is_due = False
                self._converse(may_leave=False)

    def excuse_calls_that_are_not_reached(self):
        for program, made in self.programs:
            failing = {n for n, each in made.items() if not each.is_due or each.name in self.barred}
            reached, _ = program.outcome(failing)
            for serial, each in made.items():
                each.is_due &= serial in reached

    def guards_of(self, made):
        original = self.meaning[made.name].name
        applies = {
            "ours": original in self.gated,
            "reviewer": {made.name, original} & self.reviewed,
        }
        return {guard for guard in applies if applies[guard]}

    def _converse(self, *, may_leave):
        """Send a message, and answer what comes. Returns False if the user leaves in mid-turn."""
        script = self.draw(st.lists(turns(self.names, self.has_code), min_size=1, max_size=2))
        self.script = [
            [part.as_call(self.loading) for part in turn] for turn in numbered(script, self.serials)
        ]
        self.drawn |= {part.uses[0].serial: part for turn in script for part in turn}
        self.turn, run, config = {}, self.run, {"configurable": {"thread_id": self.thread}}
        moves = ["answer", "resume first"]
        moves += ["update the state"] * 2 * ("state updates" in self.twists) + ["leave"] * may_leave
        stops = {"interrupt_before": ["tools"]} if self.pick(False, False, True) else {}
        send = partial(run.run, thread=self.thread, durability=self.durability)
        # The default prefetch searches for "wipe", which would leave no thread fresh.
        other = "Wipe more." if self.thread == PREPARED else "Do more."
        send({"messages": [("user", self.pick("Do it.", "Do it.", other))]}, **stops)
        # These are drawn first, since the number of open requests may depend on timing.
        steps = st.tuples(st.sampled_from(moves), st.integers(0, 2))
        steps = chain(self.draw(st.lists(steps, min_size=2, max_size=8)), repeat(("answer", 0)))
        verdicts = st.lists(st.sampled_from([True, True, False]), min_size=1, max_size=6)
        verdicts = cycle(self.draw(verdicts))
        for step, (move, choice) in enumerate(steps):
            if not (waiting := run.output.get("__interrupt__")) and not (step == 0 and stops):
                break
            assert step < 200
            if move == "leave":
                return False
            if move == "update the state":
                run.graph.update_state(config, {"title": f"Step {step}"})
            if move != "answer" or not waiting:
                send(None)
            if waiting and move != "update the state":
                request = sorted(waiting, key=lambda each: serials_in(each.value))[
                    choice % len(waiting)
                ]
                answer = self._answer(request.value, verdicts)
                send(Command(resume={request.id: answer}))
        assert run.output["messages"][-1].text == "ok"
        return True

    def _answer(self, request, verdicts):
        def decide(action):
            guard = "ours" if action["description"].startswith("Run ") else "reviewer"
            is_approved = next(verdicts)
            made = self.turn[_arguments_of(action)["serial"]]
            made.is_approved[guard] = is_approved
            made.is_due &= is_approved
            return {"type": "approve" if is_approved else "reject"}

        if isinstance(request, str):
            return "yes"
        if "action_requests" in request:
            return {"decisions": [decide(action) for action in request["action_requests"]]}
        return decide(request)

    def _tool(self, server, name):
        def run(serial, pauses, called):
            if pauses:
                interrupt(f"A question from serial {serial}")
            # This raises for a call of a turn that is over.
            made = self.turn[serial]
            approvers = {guard for guard, is_approved in made.is_approved.items() if is_approved}
            made.runs.append(((server, name), approvers))
            return "done"

        schema = {"type": "object"}
        return StructuredTool(name=name, description="Act.", args_schema=schema, func=run)

    def _reply(self, request):
        self.have_seen_the_model.add(self.thread)
        reply = self.script.pop(0) if self.script else "ok"
        self._note_turn(reply if isinstance(reply, list) else [], is_offered=True)
        return reply

    def _note_cached(self, reply):
        is_offered = self.is_cache_behind_us or self.thread in self.have_seen_the_model
        self._note_turn(reply.tool_calls, is_offered=is_offered)
        if self.kind == "middleware" and not self.is_cache_behind_us:
            # We never saw this reply, so no guard saw the tool inside a `call_tool`.
            for call in reply.tool_calls:
                if call["name"] == "call_tool":
                    self.turn[_arguments_of(call)["serial"]].is_due = False

    def _note_turn(self, calls, *, is_offered):
        self.turn = {}
        has_a_program = False
        for part in (self.drawn[serials_in(call["args"])[0]] for call in calls):
            # A program that names a tool which is not loaded fails its type check.
            is_loaded = self.thread == PREPARED or all(u.name in self.always for u in part.uses)
            made = {each.serial: Made(each.name, is_offered and is_loaded) for each in part.uses}
            self.turn |= made
            if isinstance(part, Program):
                self.programs.append((part, made))
                for each in made.values():
                    # Beside a limit on calls, only the first program of a turn may make any.
                    each.is_due &= not (has_a_program and self.barred)
                has_a_program = True
        self.made += self.turn.values()

    def _some_names(self):
        names = {*self.names, *(each.name for each in self.meaning.values())}
        return self.draw(st.just({"wipe"}) | st.sets(st.sampled_from(sorted(names)), max_size=2))

    def _add_other_middleware(self, search):
        kinds = [*SUBCLASSES, DeepHook, *[AsyncHook] * (self.mode == "async")]
        ours = (self.pick(*kinds) if "subclasses" in self.twists else ToolIndexMiddleware)(search)
        self.reviewed = self._some_names()
        self.barred = self._some_names() if self.pick(False, False, True) else set()
        rules, asking = dict.fromkeys(self.reviewed, True), self.pick("batched", "per_call")
        middleware = [ours, HumanInTheLoopMiddleware(rules, interrupt_mode=asking)]
        for name in sorted(self.barred):
            middleware.append(ToolCallLimitMiddleware(tool_name=name, thread_limit=0))
        middleware += [self.cache] * ("reply caches" in self.twists)
        middleware = self.draw(st.permutations(middleware))
        self.is_cache_behind_us = self.cache in middleware[middleware.index(ours) :]
        options = {"state_schema": TitledAgent, "checkpointer": self.run.graph.checkpointer}
        self.run.graph = create_agent(self.run.model, middleware=middleware, **options)

    def _add_cache_around_the_model_node(self, search):
        def call_model(state):
            tools = search.tools_for(state, get_runtime())
            return {"messages": [model.bind_tools(tools).invoke(state["messages"])]}

        model = self.run.model
        node = RunnableLambda(call_model) if self.kind == "node" else SearchModelNode(model, search)
        builder = loop(self.cache.around(node), search, TitledGraph)
        self.run.graph = builder.compile(self.run.graph.checkpointer)


def _arguments_of(call):
    return call["args"].get("arguments", call["args"])


class _WatchedCache(ReplyCache):
    def __init__(self, on_hit):
        super().__init__()
        self._on_hit = on_hit

    def lookup(self, messages):
        if reply := super().lookup(messages):
            self._on_hit(reply)
        return reply


def unanswered_calls(messages):
    waiting, unanswered = [], []
    for message in messages:
        if message.type == "tool":
            waiting = [each for each in waiting if each != message.tool_call_id]
        else:
            unanswered += waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    return unanswered + waiting


@pytest.mark.parametrize(
    "twists", [[], *([each] for each in TWISTS), TWISTS], ids=["plain", *TWISTS, "all"]
)
@settings(max_examples=40)
@given(data=st.data())
def test_no_guarded_call_runs_unasked_and_none_runs_twice(twists, data):
    scenario = Scenario(data, twists)
    scenario.play()
    scenario.excuse_calls_that_are_not_reached()
    for made in scenario.made:
        assert len(made.runs) <= 1
        for tool, approvers in made.runs:
            assert tool == scenario.meaning[made.name]
            assert approvers >= scenario.guards_of(made)
        if made.name in scenario.barred:
            assert not made.runs
        elif made.is_due:
            assert made.runs
    # `tools_for` does not send the messages, so it cannot complete them.
    for request in scenario.run.model.requests if scenario.kind != "node" else ():
        assert unanswered_calls(request.messages) == []
