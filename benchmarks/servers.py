"""The cost of an MCP call beside the bare SDK's, and a soak under changes, kills and faults."""

import asyncio
import gc
import json
import logging
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AsyncExitStack
from functools import partial
from importlib.metadata import version
from statistics import median

import mcp
import psutil
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent, origin
from langchain_toolsearch.scripted import ScriptedModel, call
from tests.servers import IS_SDK_2, RawServer, SdkServer, connections, eventually, running_servers
from tests.servers.web import WebServer

from .common import table

PROCESSES, WEB_SERVERS, THREADS, CHANGES, KILLS = 3, 2, 50, 1_000, 20
SERVERS = PROCESSES + WEB_SERVERS
NAMES = ["search", "fetch", "a.b", "a_b", "alt_1_search", "wipe", "read", "write", "天气", "x" * 70]


async def call_cost(folder):
    connection = SdkServer(folder, "stdio").connection
    bare = StdioServerParameters(command=connection["command"], args=connection["args"])
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        session = await enter(ClientSession(*await enter(stdio_client(bare))))
        await session.initialize()
        clients = {"ClientSession": session}
        if IS_SDK_2:
            # It speaks protocol 2026-07-28, as ours does. The other speaks the one before.
            clients["Client"] = await enter(mcp.Client(stdio_client(bare)))
        servers = await enter(MCPServers({"s": connection}))
        tool = next(tool for tool in servers.tools if tool.name == "count")
        calls = [partial(each.call_tool, "count", {}) for each in clients.values()]
        calls.append(partial(tool.ainvoke, {}))
        taken = [[] for _ in calls]
        for _ in range(2_000):
            for each, times in zip(calls, taken, strict=True):
                start = time.perf_counter()
                await each()
                times.append(1000 * (time.perf_counter() - start))
    *theirs, ours = map(median, taken)
    table(
        "A stdio call",
        ["mcp", "bare client", "ms", "ours, ms", "ratio"],
        [
            [version("mcp"), name, ms, ours, ours / ms]
            for name, ms in zip(clients, theirs, strict=True)
        ],
    )


class Flaky(WebServer):
    """Fails one request in twenty, of any kind, and notes which calls it got and failed."""

    def __init__(self, label, failed):
        self._shuffle, self._failed = random.Random(label), failed
        self.marks = []
        super().__init__(label, NAMES[:6], self._fail)

    def set(self, tools):
        self.tools = tools

    def _fail(self, message, reply):
        is_call = message.get("method") == "tools/call"
        if is_call:
            self.marks.append(mark := message["params"]["arguments"]["mark"])
        if self._shuffle.random() >= 1 / 20:
            return False
        if is_call:
            self._failed.add(mark)
        # The last is a hang-up.
        status = self._shuffle.choice([403, 413, 429, 500, 502, None])
        return reply.send(status) if status else True


def cause(result, server, is_failed):
    if "timed out" in result.text:
        print(server, result.text)
        return "hung calls"
    if is_failed:
        return "failed by the server"
    if server.startswith("web") and result.text.startswith("MCP server"):
        return "lost to another's fault"
    return "tool withdrawn or server killed"


def converse(index, meanings, failed, done, seed):
    """Whole graph runs: search, call the best hit, and check which server answered."""
    shuffle, tally = random.Random(seed), Counter()
    while not done.is_set():
        mark = shuffle.random()
        replies = [
            call("search_tools", query=shuffle.choice(NAMES)),
            lambda request, mark=mark: call(
                shuffle.choice(request.names[1:] or ["none"]), mark=mark
            ),
            "ok",
        ]
        output = create_search_agent(ScriptedModel(replies=replies), index).invoke(
            {"messages": "Hi."}
        )
        _, _, reply, request, result, _ = output["messages"]
        name = request.tool_calls[0]["name"]
        promised = {hit["name"]: hit["server"] for hit in reply.artifact["hits"]}.get(name, "")
        if result.status == "error":
            tally[cause(result, promised, mark in failed)] += 1
            continue
        answer = json.loads(result.text)
        reached = (answer["server"], answer["tool"])
        is_right = meanings.setdefault(name, reached) == reached and promised == reached[0]
        tally["right calls" if is_right else "wrong calls"] += 1
    return tally


def soak(folder):
    shuffle, index, meanings, done = random.Random(0), ToolIndex(), {}, threading.Event()
    raws = [RawServer(folder, f"server{n}", NAMES[:6]) for n in range(PROCESSES)]
    failed = set()
    webs = [Flaky(f"web{n}", failed) for n in range(WEB_SERVERS)]
    faults = [
        "duplicate names",
        "wrong calls",
        "doubled calls",
        "hung calls",
        "lost to another's fault",
    ]
    tally, memory = Counter(dict.fromkeys(faults, 0)), []
    with (
        MCPServers(connections(*raws, *webs), index=index) as servers,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        threads = [
            pool.submit(converse, index, meanings, failed, done, seed) for seed in range(THREADS)
        ]

        def change(server):
            wanted = shuffle.sample(NAMES, 6)
            server.set(wanted)
            server.announce()
            return server.label, set(wanted)

        def has_arrived(label, wanted):
            return {origin(t).name for t in servers.tools if origin(t).server == label} == wanted

        try:
            for made in range(SERVERS, CHANGES + 1, SERVERS):
                for changed in [change(server) for server in raws + webs]:
                    eventually(lambda changed=changed: has_arrived(*changed), 120)
                tools = servers.tools
                tally["duplicate names"] += len(tools) - len({tool.name for tool in tools})
                tally["duplicate names"] += sum(
                    meanings.setdefault(t.name, origin(t)) != origin(t) for t in tools
                )
                if made % (CHANGES // KILLS) == 0:
                    victim = shuffle.choice(raws)
                    pid = victim.pid
                    victim.kill()
                    eventually(lambda victim=victim, pid=pid: victim.pid != pid)
                if made % (CHANGES // 5) == 0:
                    gc.collect()
                    memory.append(psutil.Process().memory_info().rss // 2**20)
        finally:
            done.set()
        finished, stuck = wait(threads, timeout=300)
        tally["hung calls"] += len(stuck)
        for thread in finished:
            tally.update(thread.result())
    for server in webs:
        server.stop()
    marks = [mark for server in webs for mark in server.marks]
    marks += [made["args"]["mark"] for server in raws for made in server.calls]
    tally["doubled calls"] = len(marks) - len(set(marks))
    tally["leftover processes"] = len(running_servers())
    title = f"Soak: mcp {version('mcp')}, {THREADS} threads, {CHANGES:,} changes, {KILLS} kills"
    table(title, [*tally, "MB after each fifth"], [[*tally.values(), tuple(memory)]])
    if any(tally[fault] for fault in [*faults, "leftover processes"]):
        raise SystemExit("The soak found a fault.")


def run(sets, plot):
    logging.getLogger("langchain_toolsearch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(call_cost(folder))
        soak(folder)
