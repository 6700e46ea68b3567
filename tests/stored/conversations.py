"""Conversations with real clients, in each loading mode, that are stored while they are paused.

This uses only what every release documents. To store a release's threads, install that release,
copy `tests/` to an empty folder, and run `python -m tests.stored.conversations FILE` there. The
file's table `last_requests` has the last request that each thread sent.
"""

import json
import sys
from itertools import product
from typing import NamedTuple

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from langchain_toolsearch import ToolIndex, ToolSearch, origin
from langchain_toolsearch.scripted import call

from ..agents import Driver, load
from ..providers.loopback import Loopback

# By loading mode: the client, and the `loading` option that gives it that mode.
MODES = {
    "bind": ("openai", "bind"),
    "dispatch": ("openai", "dispatch"),
    "dispatch with thinking": ("claude elsewhere", "auto"),
    "anthropic": ("claude 5.5", "auto"),
    "responses": ("responses", "auto"),
}
PAUSES = [
    "in our approval",
    "in a review",
    "after a search",
    "before the tools",
    "beside a finished call",
    "nested",
    "after an eviction",
    "after a tool came back",
]


class Conversation(NamedTuple):
    """The first turn loads `look`. The second is paused on the way to `alt_1_wipe` of `prod`."""

    way: str
    mode: str
    pause: str

    def __str__(self):
        return ", ".join(self)

    @property
    def is_possible(self):
        # `tools_for` does not see the model, so it has only the modes that the option names.
        has_mode = self.way != "node" or MODES[self.mode][1] != "auto"
        return has_mode and (self.pause != "in a review" or self.way == "middleware")

    def api(self, replies):
        return Loopback(MODES[self.mode][0], replies)

    def build(self, run, ran):
        """Give the driver the graph that a new process would build around the driver's model."""
        index = ToolIndex([*(act(n, n, ran) for n in ("clock", "look")), ask], strategy="keyword")
        for server in ("staging", "prod"):
            index.set_server(server, [act("wipe", server, ran)])
        search = ToolSearch(
            index,
            always=["clock"],
            loading=MODES[self.mode][1],
            max_loaded=1 if self.pause in PAUSES[-2:] else 20,
            needs_approval=is_wipe if self.pause in ("in our approval", "nested") else None,
        )
        options = {"checkpointer": None}
        if self.pause == "in a review":
            options["after"] = [HumanInTheLoopMiddleware({"wipe": True})]
        graph = Driver(self.way, "sync", search, run.model, **options).graph
        if self.pause == "nested":
            parent = StateGraph(MessagesState).add_node("agent", graph)
            graph = parent.add_edge(START, "agent").compile()
        run.graph = graph.copy({"checkpointer": run.graph.checkpointer})
        return run

    def run_until_paused(self, saver):
        """Return the last request that was sent."""
        calls = [call("alt_1_wipe", n=1)]
        calls += [call("ask")] if self.pause == "beside a finished call" else []
        back = [load("alt_1_wipe"), load("look")] if self.pause == "after a tool came back" else []
        found = load(*(each["name"] for each in calls))
        with self.api([load("look"), *back, "Found it.", found, calls]) as api:
            run = self.build(Driver("agent", "sync", [], api.model, checkpointer=saver), [])
            run.run({"messages": [("user", "Get ready.")]}, str(self), durability="exit")
            start = {"messages": [("user", "Wipe prod.")]}
            if self.pause == "after a search":
                run.run(start, str(self), interrupt_after=["tools"])
            elif self.pause in ("before the tools", *PAUSES[-2:]):
                run.run(start, str(self), interrupt_before=["tools"])
                run.run(None, str(self), interrupt_before=["tools"])
            else:
                assert run.run(start, str(self)).output["__interrupt__"]
        return api.bodies[-1]


CONVERSATIONS = [
    each
    for each in map(Conversation._make, product(["nodes", "node", "middleware"], MODES, PAUSES))
    if each.is_possible
]


def act(name, label, ran):
    return StructuredTool(
        name=name,
        description=f"The {name} tool of {label}.",
        args_schema={"type": "object", "properties": {"n": {"type": "integer"}}},
        func=lambda n: ran.append((label, n)) or f"{label} did {n}",
    )


@tool
def ask() -> str:
    """Ask the user."""
    return f"heard {interrupt('Sure?')}"


def is_wipe(tool, runtime):
    return origin(tool).name == "wipe"


def store(file):
    with SqliteSaver.from_conn_string(file) as saver:
        last = [(str(each), json.dumps(each.run_until_paused(saver))) for each in CONVERSATIONS]
        saver.conn.execute("CREATE TABLE last_requests (thread TEXT, body TEXT)")
        saver.conn.executemany("INSERT INTO last_requests VALUES (?, ?)", last)
        saver.conn.commit()
        # With pages this large, few values are split, and the file compresses better.
        saver.conn.executescript("PRAGMA journal_mode=DELETE; PRAGMA page_size=65536; VACUUM")


if __name__ == "__main__":
    store(sys.argv[1])
