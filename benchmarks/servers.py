"""The cost of an MCP call beside the adapters', and a soak under changes and kills."""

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
from contextlib import suppress
from statistics import median

import psutil
from langchain_mcp_adapters.client import MultiServerMCPClient

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent, origin
from langchain_toolsearch.scripted import ScriptedModel, call
from tests.servers import RawServer, SdkServer, connections, eventually, running_servers

from .common import table

SERVERS, THREADS, CHANGES, KILLS = 5, 50, 1_000, 20
NAMES = ["search", "fetch", "a.b", "a_b", "alt_1_search", "wipe", "read", "write", "天气", "x" * 70]


async def call_cost(folder):
    async def timed(tools, times):
        tool, taken = next(tool for tool in tools if tool.name == "count"), []
        for _ in range(times):
            start = time.perf_counter()
            await tool.ainvoke({})
            taken.append(1000 * (time.perf_counter() - start))
        return median(taken)

    connection = {"s": SdkServer(folder, "stdio").connection}
    theirs = await timed(await MultiServerMCPClient(connection).get_tools(), 10)
    async with MCPServers(connection) as servers:
        ours = await timed(servers.tools, 200)
    table(
        "A stdio call",
        ["adapters' get_tools(), ms", "ours, ms", "ratio"],
        [[theirs, ours, theirs / ours]],
    )


def converse(index, meanings, done, seed):
    """Whole graph runs: search, call the best hit, and check which server answered."""
    shuffle, tally = random.Random(seed), Counter()
    while not done.is_set():
        replies = [
            call("search_tools", query=shuffle.choice(NAMES)),
            lambda request: call(shuffle.choice(request.names[1:] or ["nothing"])),
            "ok",
        ]
        output = create_search_agent(ScriptedModel(replies=replies), index).invoke(
            {"messages": "Hi."}
        )
        _, _, reply, request, result, _ = output["messages"]
        if result.status == "error":
            tally["hung calls" if "timed out" in result.text else "calls refused or lost"] += 1
            continue
        name, answer = request.tool_calls[0]["name"], json.loads(result.text)
        reached = (answer["server"], answer["tool"])
        promised = {hit["name"]: hit["server"] for hit in reply.artifact["hits"]}[name]
        is_right = meanings.setdefault(name, reached) == reached and promised == reached[0]
        tally["right calls" if is_right else "wrong calls"] += 1
    return tally


def soak(folder):
    shuffle, index, meanings, done = random.Random(0), ToolIndex(), {}, threading.Event()
    raws = [RawServer(folder, f"server{n}", NAMES[:6]) for n in range(SERVERS)]
    faults = ["duplicate names", "wrong calls", "hung calls"]
    tally, memory = Counter(dict.fromkeys(faults, 0)), []
    with (
        MCPServers(connections(*raws), index=index) as servers,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        threads = [pool.submit(converse, index, meanings, done, seed) for seed in range(THREADS)]

        def change(server):
            wanted = shuffle.sample(NAMES, 6)
            server.set(wanted)
            with suppress(ProcessLookupError):
                server.announce()
            return server.label, set(wanted)

        def has_arrived(label, wanted):
            return {origin(t).name for t in servers.tools if origin(t).server == label} == wanted

        try:
            for made in range(SERVERS, CHANGES + 1, SERVERS):
                for changed in [change(server) for server in raws]:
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
    tally["leftover processes"] = len(running_servers())
    title = f"Soak: {SERVERS} servers, {THREADS} threads, {CHANGES:,} list changes, {KILLS} kills"
    table(title, [*tally, "MB after each fifth"], [[*tally.values(), tuple(memory)]])
    if any(tally[fault] for fault in [*faults, "leftover processes"]):
        raise SystemExit("The soak found a fault.")


def run(sets, plot):
    logging.getLogger("langchain_toolsearch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(call_cost(folder))
        soak(folder)
