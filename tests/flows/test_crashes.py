"""Whenever the process dies, no guarded call runs unasked and no checkpointed call runs again."""

import json
from collections import Counter
from contextlib import closing
from itertools import chain, count, islice, repeat
from typing import NamedTuple

import pytest
from hypothesis import currently_in_test_context, event, given, note, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from ..crashes import (
    GUARDS,
    NEEDS_AN_ID,
    THREAD,
    Agent,
    Death,
    Life,
    serve_from_sqlite,
    stored_results,
)
from ..drawn_programs import Program, Use, numbered, serials_in, turns, uses_in
from ..workers import Workers, with_fork

DURABILITIES = ["sync", "async", "exit"]
START = {"messages": [("user", "Do it.")]}


class Luck(NamedTuple):
    """What happens to one request, and what the person does next."""

    death: Death | None = None
    sends_again: bool = False
    """True if they repeat the request after a death. Otherwise they resume with None."""
    hesitates: bool = False
    """True if they resume with None where they are asked something."""


class Person:
    """Sends requests until the agent is done, and checks what each of them has caused.

    Args:
        agent: The agent.
        serve: Takes a request and a death, and returns what `Life.serve` does.
        saver: The agent's checkpointer.
        effects: The file in which the tools log what they do.
        rejected: The serials of the calls that the person rejects.
        by_id: True if they name the interrupt even where only one is open.
    """

    def __init__(self, agent, serve, saver, effects, rejected=(), by_id=False):
        self._agent, self._serve, self._saver, self._effects = agent, serve, saver, effects
        # Where a reviewer or a tool asks about a direct call, LangGraph alone hands out the
        # answers, and only an id keeps one from going to the next request too.
        direct = [part for turn in agent.script for part in turn if isinstance(part, Use)]
        by_id |= any(each.pauses or "reviewer" in agent.guards_of(each.name) for each in direct)
        self._rejected, self._by_id = rejected, by_id
        self._uses = {each.serial: each for each in uses_in(agent.script)}
        self._graph = agent.build(saver)
        self._approved = {serial: set() for serial in self._uses}
        self._answers, self._failing, self._may_send_again = {}, set(), True
        self.runs, self.deaths = Counter(), 0

    def converse(self, lucks):
        request = START
        for luck in islice(chain(lucks, repeat(Luck())), 200):
            response = self._send(request, luck.death)
            if response is None:
                self.deaths += 1
                request = self._after_a_crash(request, luck.sends_again)
            elif response == NEEDS_AN_ID:
                assert self.deaths, "A request is open that the person was not shown."
                request = Command(resume=self._answers)
            elif response[0]:
                request = None if luck.hesitates else self._answer(response[0])
            else:
                assert response[1] == "ok"
                return self._check_that_all_was_done()
        raise AssertionError("The run goes on asking.")

    def _send(self, request, death):
        stored = stored_results(self._saver) if self.deaths else set()
        self._effects.write_text("")
        response = self._serve(request, death)
        effects = list(map(json.loads, self._effects.read_text().splitlines()))
        if currently_in_test_context():
            note(f"{request} with {death}, after {stored}, did {effects} and gave {response}")
        for serial, answer in effects:
            use = self._uses[serial]
            assert self._approved[serial] >= self._agent.guards_of(use.name), "It ran unasked."
            assert serial not in stored, "It ran again, though its result was checkpointed."
            assert answer == (f"Answer {serial}" if use.pauses else None)
            self.runs[serial] += 1
            assert self.runs[serial] <= 1 + self.deaths
        return response

    def _after_a_crash(self, request, sends_again):
        if not self._saver.get_tuple(THREAD):
            return START
        if not (sends_again and isinstance(request, Command) and self._may_send_again):
            return None
        # LangGraph gives an answer without an id to whichever request the thread shows.
        shown = {each.id for each in self._graph.get_state(THREAD).interrupts}
        return request if request.resume == self._answers or shown <= set(self._answers) else None

    def _answer(self, waiting):
        first = min(waiting, key=lambda each: serials_in(each.value))
        self._answers = {first.id: self._answer_to(first.value)}
        # A reviewer of single calls asks in the tool's own task, and LangGraph takes the id of a
        # task's first question for that of its next one too.
        is_per_call = "tool_call_id" in first.value
        self._may_send_again = not (is_per_call and self._uses[serials_in(first.value)[0]].pauses)
        needs_id = self._by_id or len(waiting) > 1
        return Command(resume=self._answers if needs_id else self._answers[first.id])

    def _answer_to(self, request):
        if isinstance(request, str):
            return f"Answer {serials_in(request)[0]}"
        if "action_requests" in request:
            return {"decisions": list(map(self._decide, request["action_requests"]))}
        return self._decide(request)

    def _decide(self, action):
        serial = serials_in(action["args"])[0]
        if serial in self._rejected:
            self._failing.add(serial)
            return {"type": "reject"}
        self._approved[serial].add("ours" if action["description"][:4] == "Run " else "reviewer")
        return {"type": "approve"}

    def _check_that_all_was_done(self):
        for part in (part for turn in self._agent.script for part in turn):
            reached, _ = part.outcome(self._failing)
            assert reached - self._failing <= self.runs.keys()


@st.composite
def agents(draw, durability):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    kind = pick("node", "nodes", "agent", *["middleware"] * 3)
    script = numbered(draw(st.lists(turns(list(GUARDS)), min_size=1, max_size=2)), count())
    agent = Agent(kind, pick("sync", "async"), durability, script, pick("bind", "dispatch"))
    if kind == "middleware" and pick(True, True, False):
        agent.reviewer = pick("before", "after"), pick("batched", "per_call")
    agent.is_subgraph = pick(False, False, False, True)
    return agent


lags = st.none() | st.integers(0, 8)
deaths = st.builds(Death, st.just("write"), st.integers(0, 12), st.booleans(), lags)
deaths |= st.builds(Death, st.just("effect"), st.integers(0, 2), st.booleans(), lags)
hesitations = st.sampled_from([False, False, True])
lucks = st.builds(Luck, deaths | st.none(), st.booleans(), hesitations)


def play(data, durability, serve, saver, folder):
    agent = data.draw(agents(durability))
    habits = data.draw(st.sets(st.integers(0, 8), max_size=3)), data.draw(st.booleans())
    person = Person(agent, lambda *job: serve(agent, *job), saver, folder / "effects", *habits)
    person.converse(data.draw(st.lists(lucks, min_size=5, max_size=10)))
    event("deaths", person.deaths)


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with closing(Workers(tmp_path_factory.mktemp("workers"))) as workers:
        yield workers


@with_fork
@pytest.mark.parametrize("durability", DURABILITIES)
@settings(max_examples=5)
@given(data=st.data())
def test_a_process_that_is_killed_at_any_point(workers, tmp_path_factory, durability, data):
    folder = tmp_path_factory.mktemp("killed")

    def serve(agent, request, death):
        return workers.run(serve_from_sqlite, agent, folder, request, death)

    with SqliteSaver.from_conn_string(folder / "threads.sqlite") as saver:
        play(data, durability, serve, saver, folder)


@pytest.mark.parametrize("durability", DURABILITIES)
@settings(max_examples=15)
@given(data=st.data())
def test_a_run_that_stops_storing_and_acting_at_any_point(tmp_path_factory, durability, data):
    folder, saver = tmp_path_factory.mktemp("stopped"), InMemorySaver()

    def serve(agent, request, death):
        return Life(folder / "effects", death).serve(agent, saver, request)

    play(data, durability, serve, saver, folder)


@pytest.mark.parametrize("is_subgraph", [False, True], ids=["alone", "subgraph"])
@pytest.mark.parametrize(("kind", "mode"), [("agent", "sync"), ("middleware", "async")])
@pytest.mark.parametrize("sends_again", [False, True], ids=["resumed", "sent again"])
def test_an_approval_holds_for_one_call_after_whichever_write_is_the_last(
    tmp_path, mode, kind, is_subgraph, sends_again
):
    script = numbered([[Program([Use("pay"), Use("pay")])]], count())
    agent, effects = Agent(kind, mode, "sync", script, is_subgraph=is_subgraph), tmp_path / "log"
    for last in count():
        saver = InMemorySaver()

        def serve(request, death, saver=saver):
            return Life(effects, death).serve(agent, saver, request)

        person = Person(agent, serve, saver, effects, rejected={1})
        person.converse([Luck(), Luck(Death("write", last, is_after=True), sends_again)])
        if not person.deaths:
            break
    assert last > 5
