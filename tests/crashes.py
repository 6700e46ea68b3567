"""An agent that is built anew for each request, and whose process can die at a chosen point."""

import asyncio
import json
import re
import threading
from dataclasses import dataclass
from pathlib import Path

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from langchain_toolsearch.agent.programs.batch import result_in
from langchain_toolsearch.scripted import ScriptedModel

from .agents import BUILDERS, SEEING, by_keyword
from .workers import die

GUARDS = {"look": set(), "pay": {"ours"}, "ship": {"reviewer"}, "wipe": {"ours", "reviewer"}}
"""For each tool, who asks about it: our `needs_approval`, or `HumanInTheLoopMiddleware`."""
THREAD = {"configurable": {"thread_id": "1"}}
NEEDS_AN_ID = "LangGraph has refused an answer, since several requests are open."


@dataclass
class Agent:
    kind: str
    mode: str
    durability: str
    script: list
    """The model's turns, each a list of direct calls and programs."""
    loading: str = "bind"
    reviewer: tuple | None = None
    """Its side of our middleware, and its `interrupt_mode`."""
    is_subgraph: bool = False

    def guards_of(self, name):
        return GUARDS[name] if self.reviewer else GUARDS[name] - {"reviewer"}

    def build(self, saver, act=None):
        def reply(request):
            turn = sum(message.type == "ai" for message in request.messages)
            if turn == len(self.script):
                return "ok"
            return [part.as_call(self.loading) for part in self.script[turn]]

        search = by_keyword(
            [],
            always=[_tool(name, act) for name in GUARDS],
            loading=self.loading,
            needs_approval=lambda tool, runtime: "ours" in GUARDS[tool.name],
            code=True,
        )
        options = {"checkpointer": None if self.is_subgraph else saver}
        if self.reviewer:
            side, asking = self.reviewer
            rules = {name: True for name in GUARDS if "reviewer" in GUARDS[name]}
            options[side] = [HumanInTheLoopMiddleware(rules, interrupt_mode=asking)]
        model = ScriptedModel(replies=[reply] * (len(self.script) + 1))
        graph = (BUILDERS | SEEING)[self.kind](model, search, **options)
        if not self.is_subgraph:
            return graph
        parent = StateGraph(MessagesState).add_node("agent", graph).add_edge(START, "agent")
        return parent.compile(saver)


def _tool(name, act):
    def run(serial, pauses, called):
        act(serial, interrupt(f"A question from serial {serial}") if pauses else None)
        return f"Result {serial}."

    return StructuredTool(name=name, description="Act.", args_schema={"type": "object"}, func=run)


@dataclass
class Death:
    """The process dies just before or just after one of its writes or of its tools' effects."""

    at: str
    """Either "write" or "effect"."""
    number: int
    is_after: bool
    overtaken: int | None = None
    """The number of an earlier write of a task that is still on its way, and so is lost."""


class Life:
    """One request's process. Without a real `kill`, it runs on but stores and does nothing more."""

    def __init__(self, effects: Path, death=None, kill=lambda: None):
        self._effects, self._death, self._kill = effects, death, kill
        self._counts, self._lock = {"write": 0, "effect": 0}, threading.Lock()
        self._is_dead = self._has_lost_a_write = False

    def serve(self, agent, saver, request):
        """Return the interrupts and the last message's text, or None if the process has died."""
        graph = agent.build(_MortalSaver(saver, self.step), self._act)
        options = {"config": THREAD, "durability": agent.durability}
        try:
            if agent.mode == "sync":
                output = graph.invoke(request, **options)
            else:
                output = asyncio.run(graph.ainvoke(request, **options))
        except Exception as error:
            if "multiple pending interrupts" in str(error):
                return NEEDS_AN_ID
            if not (self._is_dead or self._has_lost_a_write):
                raise
        # A run waits for all of its writes before it returns.
        if self._is_dead or self._has_lost_a_write:
            return self._kill()
        return output.get("__interrupt__", []), output["messages"][-1].text

    def step(self, kind, work, *, may_lag=False):
        with self._lock:
            death, number = self._death, self._counts[kind]
            self._counts[kind] += 1
            is_last = death and (death.at, death.number) == (kind, number)
            if death and may_lag and death.overtaken == number:
                self._has_lost_a_write = True
            elif not self._is_dead and (not is_last or death.is_after):
                work()
            if is_last:
                self._is_dead = True
                self._kill()

    def _act(self, serial, answer):
        def log():
            with self._effects.open("a") as file:
                print(json.dumps([serial, answer]), file=file)

        self.step("effect", log)


def serve_from_sqlite(agent, folder, request, death):
    """This is a worker's job."""
    with SqliteSaver.from_conn_string(folder / "threads.sqlite") as saver:
        return Life(folder / "effects", death, die).serve(agent, saver, request)


class _MortalSaver(BaseCheckpointSaver):
    """Passes all on to a real checkpointer, and makes each write a step of a `Life`."""

    def __init__(self, saver, step):
        super().__init__(serde=saver.serde)
        self._saver, self._step = saver, step
        self.get_tuple, self.list = saver.get_tuple, saver.list
        self.get_next_version = saver.get_next_version

    def put(self, config, checkpoint, metadata, new_versions):
        self._step("write", lambda: self._saver.put(config, checkpoint, metadata, new_versions))
        return {"configurable": {**config["configurable"], "checkpoint_id": checkpoint["id"]}}

    def put_writes(self, config, writes, task_id, task_path=""):
        # LangGraph stores a task's writes in the background, so later ones can overtake them.
        arguments = config, writes, task_id, task_path
        self._step("write", lambda: self._saver.put_writes(*arguments), may_lag=bool(task_path))

    async def aget_tuple(self, config):
        return self.get_tuple(config)

    async def alist(self, config, **conditions):
        for each in list(self.list(config, **conditions)):
            yield each

    async def aput(self, *arguments):
        return await asyncio.to_thread(self.put, *arguments)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)


def stored_results(saver):
    """Return the serials of the calls whose results the checkpointer holds.

    Writes count once their checkpoint is stored, and a subgraph's once its parent's is too.
    """
    stored = list(saver.list(THREAD))
    ids = {each.checkpoint["id"] for each in stored}
    texts = _results_in(
        [
            (each.checkpoint["channel_values"], each.pending_writes)
            for each in stored
            if ids >= set(each.metadata["parents"].values())
        ]
    )
    return {int(found[1]) for text in texts if (found := re.fullmatch(r'"?Result (\d+)\."?', text))}


def _results_in(value):
    if isinstance(value, ToolMessage):
        yield value.text
    elif isinstance(value, dict) and isinstance(value.get("result"), bytes):
        yield result_in(value).text
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _results_in(each)
