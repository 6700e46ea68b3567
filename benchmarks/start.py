"""What a user waits for: an import, a start to the first answer, and each command.

Each figure is the time of a new process, from its launch to its exit. The peer is LangChain's tool
search on the same embedding model. It stores no vectors, so its warm start is its cold start.
"""

import argparse
import itertools
import json
import logging
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from langchain_toolsearch import origin
from langchain_toolsearch.tools.valid_names import make_valid
from tests.providers.loopback import Loopback
from tests.servers import RawServer, connections
from tests.servers.guarded import GuardedServer

from .common import large_catalog, read_sets, table

HERE = Path(__file__).parent
SIZES = [28, 527, 10_000]
EVAL_CASES = 20
QUERY = "look up the weather in a city"
COMMAND = ["-m", "langchain_toolsearch"]
# It follows the redirects of a sign-in, as a person who agrees at once would.
BROWSER = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"


class Wait(NamedTuple):
    """Something to time, as the arguments of `python`."""

    name: str
    arguments: list
    peer: list | None = None
    before: list | None = None
    """Runs first, and is not timed."""
    is_new: bool = False
    """True if an older checkout may lack it."""


class Times(NamedTuple):
    wall: float
    cpu: float
    printed: str


def timed(checkout, arguments, environment) -> Times:
    """Run Python on this checkout's package, with its bytecode cached as after an install."""
    environment = os.environ | environment | {"PYTHONPATH": str(checkout)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    used, start = os.times(), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        input="hello\nexit\n",
        env=environment,
        capture_output=True,
        text=True,
    )
    wall, now = time.perf_counter() - start, os.times()
    if done.returncode:
        raise ChildProcessError(f"{arguments} failed in {checkout}:\n{done.stderr}")
    cpu = now.children_user + now.children_system - used.children_user - used.children_system
    return Times(wall, cpu, done.stdout)


def catalog(sets, size):
    """Real MCP servers' tools if there are enough, or else the tools of all sets, repeated."""
    real = max(sets, key=lambda each: len({origin(tool).server for tool in each.tools})).tools
    return real[:size] if size <= len(real) else large_catalog(sets, size)


def waits_for_a_catalog(tools, folder):
    folder.mkdir()
    file, cases, index = folder / "tools.jsonl", folder / "cases.jsonl", folder / "index"
    rows = [
        {
            "server": origin(tool).server,
            "name": make_valid(tool.name),
            "description": tool.description,
            "inputSchema": tool.args_schema,
        }
        for tool in tools
    ]
    file.write_text("\n".join(map(json.dumps, rows)))
    # Only the time matters here, so a tool's own name in words will do as its query.
    sample = random.Random(0).sample(rows, min(EVAL_CASES, len(rows)))
    queries = ({"query": r["name"].replace("_", " "), "relevant": [r["name"]]} for r in sample)
    cases.write_text("\n".join(map(json.dumps, queries)))
    listed = [{key: row[key] for key in ("name", "description", "inputSchema")} for row in rows]
    servers = connections(RawServer(folder, "all", listed))
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    ours, peer = ([HERE / "first_answer.py", who, file, QUERY] for who in ("ours", "peer"))
    search = [*COMMAND, "search", file, QUERY]
    stored = ["--path", index]
    chat = [*COMMAND, "chat", file, "--model", "openai:scripted", *stored]
    return [
        Wait("cold start", ours, peer),
        Wait("warm start", [*ours, index], peer, before=[*ours, index]),
        Wait("tools", [*COMMAND, "tools", file]),
        Wait("tools of a server", [*COMMAND, "tools", folder / "mcp.json"]),
        Wait("search", search),
        Wait("search --path", search + stored, before=[*ours, index]),
        Wait("eval", [*COMMAND, "eval", file, cases]),
        Wait("chat --path", chat, before=[*ours, index]),
    ]


def waits_for_any_catalog(folder, url):
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": {"url": url}}}))
    login, logout = ([*COMMAND, each, folder / "mcp.json", "crm"] for each in ("login", "logout"))
    peer = ["-c", "from langchain.agents.middleware.tool_search import ToolSearchMiddleware"]
    return [
        Wait("import ToolIndex", ["-c", "from langchain_toolsearch import ToolIndex"], peer),
        Wait(
            "import the middleware",
            ["-c", "from langchain_toolsearch import ToolIndexMiddleware"],
            peer,
        ),
        Wait("--help", [*COMMAND, "--help"]),
        Wait("download", [*COMMAND, "download"], is_new=True),
        Wait("login", login),
        Wait("logout", logout),
        Wait("demo", [*COMMAND, "demo"], before=[*COMMAND, "demo"]),
    ]


def measured(waits, runs, other, environment):
    """Yield a table's rows. The checkouts take turns, so that a busy spell slows both."""
    prepared, peers = [], {}
    for wait in waits:
        if wait.before and wait.before not in prepared:
            timed(HERE.parent, wait.before, environment)
            prepared.append(wait.before)
        now, then = [], []
        peer = peers.setdefault(str(wait.peer), [])
        for _ in range(runs):
            now.append(timed(HERE.parent, wait.arguments, environment))
            if other and not wait.is_new:
                then.append(timed(other, wait.arguments, environment))
            if wait.peer and len(peer) < runs:
                peer.append(timed(HERE.parent, wait.peer, environment))
        yield row(wait.name, now, peer, then, other)
        if wait.name.endswith(" start"):
            inner = (
                [t._replace(wall=float(t.printed), cpu=0) for t in each]
                for each in (now, peer, then)
            )
            yield row(f"{wait.name}: the index and its first answer", *inner, other)


def row(name, now, peer, then, other):
    (wall, cpu), (peer_wall, _), (old_wall, old_cpu) = (
        [median(each[at] for each in times) if times else 0 for at in (0, 1)]
        for times in (now, peer, then)
    )
    cells = [wall, cpu, peer_wall]
    if other:
        cells += [old_wall, old_wall / wall, cpu and old_cpu / cpu]
    return [name, *(cell or "-" for cell in cells)]


def run(sets, plot, *, sizes=SIZES, only=None, runs=None, other=None):
    columns = ["", "s", "CPU s", "LangChain, s"]
    columns += ["other checkout, s", "times as fast", "by CPU time"] if other else []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(Loopback("openai", itertools.repeat("A scripted reply.")))
        stack.callback((guarded := GuardedServer()).stop)
        environment = {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "BROWSER": f"{shlex.join([sys.executable, '-c', BROWSER])} %s",
            "XDG_STATE_HOME": str(folder / "state"),
        }

        def report(title, waits, default_runs):
            if chosen := [wait for wait in waits if not only or wait.name in only]:
                table(title, columns, measured(chosen, runs or default_runs, other, environment))

        # This compiles the bytecode, and downloads the model if it is missing.
        timed(HERE.parent, [*COMMAND, "download"], environment)
        for checkout in filter(None, [HERE.parent, other]):
            timed(checkout, ["-m", "compileall", "-q", checkout / "langchain_toolsearch"], {})
        report("Any catalog", waits_for_any_catalog(folder, guarded.connection["url"]), 3)
        for size in sizes:
            waits = waits_for_a_catalog(catalog(sets, size), folder / str(size))
            report(f"{size:,} tools", waits, 3 if size < 1_000 else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.start", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sets")
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES, help="numbers of tools")
    parser.add_argument("--only", action="append", help='a row, such as "cold start"; repeatable')
    parser.add_argument("--runs", type=int, help="for a median; 3, or 1 from 1,000 tools")
    parser.add_argument("--other", type=Path, help="another checkout to time in the same run")
    options = parser.parse_args()
    if options.other and not (options.other / "langchain_toolsearch").is_dir():
        parser.error(f"{options.other} has no folder langchain_toolsearch.")
    logging.getLogger("langchain_toolsearch.tools.resolver").setLevel(logging.ERROR)
    run(
        [each for each in read_sets(options.data) if each.name != "azure"],
        None,
        sizes=options.sizes,
        only=options.only,
        runs=options.runs,
        other=options.other and options.other.resolve(),
    )
