"""Five bulk tasks on real MCP servers: direct calls, our programs and `langchain-quickjs`.

The model's replies are scripted. Each script answers from what it was sent, never from the truth.
"""

import argparse
import asyncio
import gc
import itertools
import re
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_quickjs import CodeInterpreterMiddleware
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from langchain_toolsearch import MCPServers, ToolIndex, ToolIndexMiddleware, ToolSearch
from langchain_toolsearch.scripted import ScriptedModel, call
from tests.servers import WITH_FASTMCP, from_a_registry

from .bulk_tasks import MOST_CALLS, Script, deleting, generate
from .common import table
from .tokens import cost

RUNS = 9
GUARDED = "delete_coupon"
BARE, DIRECT, OURS, QUICKJS = "bare calls", "direct", "ours", "quickjs"


@dataclass
class Run:
    """What one run of one arm did. `answer` is None until the script has ended."""

    answer: list[str] | None = None
    approved: list[str] = field(default_factory=list)
    ms: float = 0
    gc_ms: float = 0
    stored: int = 0
    model: ScriptedModel | None = None

    @contextmanager
    def timed(self):
        """Time the block, and the part of it that Python's garbage collector takes."""

        def note(phase, info):
            self.gc_ms += 1000 * time.perf_counter() * (-1 if phase == "start" else 1)

        gc.collect()
        gc.callbacks.append(note)
        start = time.perf_counter()
        try:
            yield
        finally:
            self.ms = 1000 * (time.perf_counter() - start)
            gc.callbacks.remove(note)


async def bare_calls(task, tools):
    """Make the calls of the direct script with no agent, no approval and no checkpointer."""
    run, script, results = Run(approved=task.truth), task.direct(), None

    async def result_of(each):
        if task.rejected and each["args"].get("code") == task.rejected:
            return ToolMessage("Rejected.", tool_call_id="1", status="error")
        return await tools[each["name"]].ainvoke(each | {"id": "1"})

    try:
        with run.timed():
            while True:
                results = await asyncio.gather(*map(result_of, script.send(results)))
    except StopIteration as end:
        run.answer = end.value
    return run


class Agent:
    """One arm's agent, which is built once and runs its script in a new thread each time."""

    def __init__(self, task, saver, script: Callable[[], Script], middleware, tools=()):
        self._task, self._saver, self._script = task, saver, script
        self._model = ScriptedModel(replies=[])
        self._graph = create_agent(self._model, tools, middleware=middleware, checkpointer=saver)

    async def __call__(self):
        run, thread = Run(), str(uuid.uuid4())
        self._model.requests = []
        self._model.replies = [partial(reply, self._script(), run)] * (MOST_CALLS + 3)
        config = {"configurable": {"thread_id": thread}}
        with run.timed():
            output = await self._graph.ainvoke({"messages": self._task.request}, config)
            while pauses := output.get("__interrupt__"):
                answers = {pause.id: self._decide(pause.value, run) for pause in pauses}
                output = await self._graph.ainvoke(Command(resume=answers), config)
        run.stored, run.model = await take_bytes(self._saver, thread), self._model.model_copy()
        return run

    def _decide(self, question, run):
        codes = [action["args"]["code"] for action in question["action_requests"]]
        run.approved += [code for code in codes if code != self._task.rejected]
        kinds = ["reject" if code == self._task.rejected else "approve" for code in codes]
        return {"decisions": [{"type": kind} for kind in kinds]}


def reply(script, run, request):
    """Give the script the results of its last calls, in their order, and return its next turn."""
    turn = next((each for each in reversed(request.messages) if each.type == "ai"), None)
    results = {each.tool_call_id: each for each in request.messages if each.type == "tool"}
    try:
        return script.send(turn and [results[each["id"]] for each in turn.tool_calls])
    except StopIteration as end:
        run.answer = end.value
        return " ".join(end.value)


async def take_bytes(saver, thread):
    """Add up every column of the thread's rows, in every table, and then delete the thread."""
    total, query = 0, saver.conn.execute_fetchall
    for (name,) in await query("SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = [column[1] for column in await query(f"PRAGMA table_info({name})")]
        sizes = " + ".join(f"total(length(CAST({column} AS BLOB)))" for column in columns)
        [(size,)] = await query(f"SELECT {sizes} FROM {name} WHERE thread_id = ?", [thread])
        total += int(size)
    await saver.adelete_thread(thread)
    return total


def program(tool, code) -> Script:
    [result] = yield [call(tool, code=code)]
    if not (found := re.search(r"Found: ([\w= ]+)", result.text)):
        raise SystemExit(f"A program gave no answer:\n{code}\n\nThe model read:\n{result.text}")
    return found[1].split()


def arms(task, index, saver):
    """Return a function for each arm, which runs the task once."""
    tools = {name: index.get(name) for name in task.tools}
    is_guarded = GUARDED in tools

    def searching(script, **options):
        def search_first():
            yield [call("search_tools", query=task.query)]
            return (yield from script())

        guard = (lambda tool, runtime: tool.name == GUARDED) if is_guarded else None
        search = ToolSearch(index, needs_approval=guard, prefetch=0, **options)
        return Agent(task, saver, search_first, [ToolIndexMiddleware(search)])

    def quickjs(script, bound=(), **options):
        inside = [tool for name, tool in tools.items() if name not in bound]
        middleware = [CodeInterpreterMiddleware(ptc=inside, **options)]
        middleware += [HumanInTheLoopMiddleware({GUARDED: True})] * is_guarded
        return Agent(task, saver, script, middleware, [tools[name] for name in bound])

    def read_then_delete():
        return (yield from deleting((yield from program("eval", task.javascript_that_only_reads))))

    javascript = partial(program, "eval", task.javascript)
    found = {
        BARE: partial(bare_calls, task, tools),
        DIRECT: searching(task.direct, max_result=None),
    }
    if task.name == "filter":
        found["direct, cut"] = searching(task.direct)
    found[OURS] = searching(partial(program, "run_code", task.python), code=True)
    found[QUICKJS] = quickjs(javascript)
    found["quickjs, no snapshot"] = quickjs(javascript, mode="turn")
    if is_guarded:
        found["quickjs, direct writes"] = quickjs(read_then_delete, bound=[GUARDED])
    return found


def faults(task, run, deleted):
    """Say how a run's answer, or what the server deleted, differs from the truth."""
    counts, wanted = Counter(deleted), task.truth if task.rejected else []
    found = {
        "writes ran unasked": len(counts.keys() - set(run.approved)),
        "writes ran twice": sum(times > 1 for times in counts.values()),
        "writes did not run": len(set(wanted) - counts.keys()),
    }
    wrong = [f"{number} {fault}" for fault, number in found.items() if number]
    if run.answer != task.truth and not wrong:
        wrong.append(f"found {len(set(run.answer) & set(task.truth))} of {len(task.truth)}")
    return wrong


async def measure(task, rivals, journal, runs):
    """Return each arm's median figures, and the faults of all its runs."""
    done, wrong = {name: [] for name in rivals}, {name: set() for name in rivals}
    # The arms take turns, so that a busy moment slows them alike. The first round warms up.
    for _, (name, arm) in itertools.product(range(runs + 1), rivals.items()):
        journal.write_text("")
        run = await arm()
        wrong[name].update(faults(task, run, journal.read_text().split()))
        calls, tokens = (len(run.model.requests), cost(run.model)) if run.model else (0, 0)
        done[name].append((calls, tokens, run.ms, run.gc_ms, run.stored / 1000))
    return {
        name: Figures(*map(median, zip(*each[1:], strict=True)), sorted(wrong[name]))
        for name, each in done.items()
    }


@dataclass
class Figures:
    calls: int
    tokens: int
    ms: float
    gc_ms: float
    kb: float
    faults: list[str]

    def cells(self):
        calls, tokens, kb = (round(each) or "-" for each in (self.calls, self.tokens, self.kb))
        return [
            calls,
            tokens,
            (round(self.ms), round(self.gc_ms)),
            kb,
            f"**wrong**: {', '.join(self.faults)}" if self.faults else "right",
        ]


async def compare(folder, scale=1.0, runs=RUNS, only=None):
    """Return the figures of each arm, for each task."""
    tasks = [task for task in generate(folder, scale) if only in (None, task.name)]
    files = ["@modelcontextprotocol/server-filesystem", str(folder / "files")]
    connections = {
        "shop": from_a_registry(*WITH_FASTMCP, str(Path(__file__).parent / "shop.py"), str(folder)),
        "files": from_a_registry("npx", "--yes", *files),
        "git": from_a_registry("uvx", "mcp-server-git", "--repository", str(folder / "repo")),
    }
    index = ToolIndex()
    async with (
        MCPServers(connections, index=index, start_timeout=300) as servers,
        AsyncSqliteSaver.from_conn_string(str(folder / "threads.db")) as saver,
    ):
        if servers.errors:
            raise SystemExit(f"A server did not start: {servers.errors}")
        results = {}
        for task in tasks:
            print(f"Running {task.name}...", file=sys.stderr)
            rivals = arms(task, index, saver)
            results[task.name] = await measure(task, rivals, folder / "journal", runs)
        return results


def ratios(figures):
    bare, direct, ours, peer = (figures[name] for name in (BARE, DIRECT, OURS, QUICKJS))
    return [
        f"{ours.tokens / direct.tokens:.2g}",
        ours.ms / peer.ms,
        bare.ms / peer.ms,
        ours.kb / peer.kb,
    ]


def run(sets, plot, scale=1.0, **options):
    with tempfile.TemporaryDirectory() as folder:
        results = asyncio.run(compare(Path(folder).resolve(), scale, **options))
    table(
        f"Programs, at scale {scale:g}",
        ["task", "arm", "model calls", "input tokens", "ms / in GC", "stored KB", "outcome"],
        [[task, arm, *each.cells()] for task in results for arm, each in results[task].items()],
    )
    table(
        "Programs, as ratios",
        [
            "task",
            "tokens, ours / direct",
            "time, ours / quickjs",
            "time, bare calls / quickjs",
            "stored, ours / quickjs",
        ],
        [[task, *ratios(figures)] for task, figures in results.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply rows and calls by this")
    parser.add_argument("--runs", type=int, default=RUNS, help="timed runs of each arm")
    parser.add_argument(
        "--only", choices=["filter", "join", "fan-out", "paging", "guarded write"], help="one task"
    )
    chosen = parser.parse_args()
    if not (chosen.scale > 0 and chosen.runs > 0):
        parser.error("--scale and --runs must be above 0.")
    run([], None, **vars(chosen))
