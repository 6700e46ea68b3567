"""Many users on 20 servers, with one of those hung and then with none."""

import asyncio
import gc
import logging
import multiprocessing
import random
import time
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from importlib.metadata import version

import numpy as np
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.tokens import definition
from tests.samples import Watched
from tests.servers import connections, listed
from tests.servers.database import Database

from .common import table

USERS, AT_A_TIME, TOOLS, OWN, WEIGHED = 1_000, 20, 200, 150, 200
SMALL_SERVERS = [f"service{number}" for number in range(17)]
CAP, SIGNED_IN, SLOWER_AT_MOST = 200, 2, 1.5
FAULTS = ["leaks", "calls on a session that was reset in silence", "failed calls"]
P95 = "95th-percentile step, ms"


def own_tools(user):
    return random.Random(user).sample(range(TOOLS), OWN)


def own_servers(user):
    return {"team", "db", "archive", *random.Random(user).sample(SMALL_SERVERS, SIGNED_IN)}


class Team(Database):
    """Lists other tools for each user. Each call uses up a token."""

    def __init__(self, tools):
        super().__init__("team", tools)

    def _fault(self, message, reply):
        token = reply.headers["authorization"]
        user = token.split("-")[1]
        self.tools_of[user] = [self.tools[at] for at in own_tools(int(user))]
        is_answered = super()._fault(message, reply)
        if message.get("method") == "tools/call":
            self.revoked.add(token)
        return is_answered


def serve(tools, is_hung, pipe):
    small = [Database(name, [f"{name}_status"]) for name in SMALL_SERVERS]
    archive, db = Database("archive", ["restore_backup"]), Database()
    servers, owners, tally = [archive, Team(tools), db, *small], {}, Counter()
    archive.hangs = {"*"} if is_hung else set()

    def watch(reply):
        user, session = (
            reply.headers["authorization"].split("-")[1],
            reply.headers["mcp-session-id"],
        )
        tally["leaks"] += bool(session) and owners.setdefault(session, user) != user
        open_now = sum(len(server.sessions) for server in servers)
        tally["most sessions open"] = max(tally["most sessions open"], open_now)

    for server in servers:
        server.route = watch
    pipe.send(connections(*servers))
    pipe.recv()
    tally[FAULTS[1]] = sum(database != f"of_{user}" for user, database in db.dropped)
    tally["tables dropped"] = len(db.dropped)
    pipe.send(tally)


@contextmanager
def servers_in_a_process(tools, is_hung):
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=serve, args=(tools, is_hung, theirs))
    process.start()
    try:
        yield ours
    finally:
        process.kill()


class Conversation:
    """One user's thread. The scripted model selects the database again if it is told of a reset."""

    def __init__(self, index, names, user, tally, steps):
        self.user, self._tally, self._steps = user, tally, steps
        self._own = [names[at] for at in own_tools(user)]
        self._foreign = sorted(set(names) - set(self._own))
        self._select = call("select_database", name=f"of_{user}")
        self._model = ScriptedModel(replies=[])
        self._agent = create_search_agent(self._model, index, checkpointer=InMemorySaver())

    async def begin(self):
        """A greeting, then a tool that the user has beside one that they lack, and the database."""
        own, foreign = self._own[0], self._foreign[0]
        await self._turn()
        search = call("search_tools", query=f"{own}, {foreign}, select_database, drop_table")
        found, result, refused, _ = await self._turn(
            search, [call(own), call(foreign), self._select]
        )
        seen = {hit["name"] for hit in found.artifact["hits"]}
        seen |= {name for request in self._model.requests for name in request.names}
        self._tally["leaks"] += len(seen & set(self._foreign)) + (refused.status != "error")
        self._check(result)

    async def go_on(self):
        [result] = await self._turn(call("drop_table"))
        if "was reset" in result.text:
            self._tally["resets that the model was told of"] += 1
            _, result = await self._turn(self._select, call("drop_table"))
        self._check(result)

    def _check(self, result):
        self._tally["failed calls"] += result.status == "error"
        is_theirs = result.status == "error" or result.text.endswith(f" for {self.user}")
        self._tally["leaks"] += not is_theirs

    async def _turn(self, *replies):
        self._model.replies, self._model.requests = [*replies, "ok"], []
        results, started = [], time.perf_counter()
        async for update in self._agent.astream(
            {"messages": "Hi."},
            {"configurable": {"thread_id": str(self.user)}},
            context={"user": self.user},
        ):
            for node in update.keys() & {"model", "tools"}:
                self._steps.append(time.perf_counter() - started)
                started = time.perf_counter()
                results += update[node]["messages"] if node == "tools" else []
        self._tally["leaks"] += "token-" in repr([self._model.requests, results])
        return results


async def measure(addresses, names):
    embeddings, issued, steps = Watched(), Counter(), []
    tally = Counter(dict.fromkeys(FAULTS, 0))
    index, at_a_time = ToolIndex(embeddings=embeddings), asyncio.Semaphore(AT_A_TIME)

    async def credentials(user, server):
        issued[user] += 1
        headers = {"Authorization": f"Bearer token-{user}-{issued[user]}"}
        return headers if server in own_servers(user) else {}

    async def in_turn(*turns):
        async with at_a_time:
            for turn in turns:
                await turn()

    async def memory_after(users):
        talks = (Conversation(index, names, user, Counter(), []) for user in users)
        await asyncio.gather(*(in_turn(each.begin) for each in talks))
        await asyncio.sleep(1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with MCPServers(
        addresses,
        index=index,
        user=lambda runtime: runtime.context["user"],
        credentials=credentials,
        max_connections=CAP,
        # Nobody is forgotten, so each idle user still has their listings.
        idle_timeout=3_600,
    ) as servers:
        talks = [Conversation(index, names, user, tally, steps) for user in range(USERS)]
        # Every other user goes on at once. The rest come back after everybody has been served.
        first = ([each.begin, each.go_on][: 1 + each.user % 2] for each in talks)
        await asyncio.gather(*(in_turn(*turns) for turns in first))
        await asyncio.gather(*(in_turn(each.go_on) for each in talks[::2]))
        tally["tool texts embedded"] = sum(" team" in text for text in embeddings.documents)
        for name, at in (("median step, ms", 50), (P95, 95), ("slowest step, ms", 100)):
            tally[name] = 1000 * np.percentile(steps, at)
        tally["servers shown as failed"] = len(servers.errors)
        if servers.errors:
            tracemalloc.start()
            # The first of these replace the open connections with ones that are traced.
            before = await memory_after(range(USERS, USERS + CAP // 2))
            after = await memory_after(range(2 * USERS, 2 * USERS + WEIGHED))
            tracemalloc.stop()
            tally["KB for an idle user"] = (after - before) / WEIGHED / 1024
    return tally


def measured(tools, is_hung):
    with servers_in_a_process(tools, is_hung) as pipe:
        tally = asyncio.run(measure(pipe.recv(), [tool["name"] for tool in tools]))
        pipe.send("done")
        tally.update(pipe.recv())
    return tally


def run(sets, plot):
    logging.getLogger("langchain_toolsearch").setLevel(logging.ERROR)
    real = next(each for each in sets if each.name == "livemcp").tools[:TOOLS]
    tools = [
        listed(
            f"{tool.name[:50]}_{at}", tool.description, inputSchema=definition(tool)["parameters"]
        )
        for at, tool in enumerate(real)
    ]
    healthy, hung = measured(tools, is_hung=False), measured(tools, is_hung=True)
    title = f"mcp {version('mcp')}: {USERS:,} users, {AT_A_TIME} at a time, {CAP} connections"
    rows = [[name, healthy.get(name, "-"), hung[name]] for name in hung]
    table(title, ["", "no server hung", "one hung"], rows)
    print(f"The 95th-percentile step takes {hung[P95] / healthy[P95]:.2f} times as long.\n")
    for tally in (healthy, hung):
        is_right = tally["tool texts embedded"] == TOOLS and tally["tables dropped"] == USERS
        is_within = tally["most sessions open"] <= CAP and tally["KB for an idle user"] < 100
        if any(tally[each] for each in FAULTS) or not (is_right and is_within):
            raise SystemExit("The benchmark found a fault.")
    if hung[P95] > SLOWER_AT_MOST * healthy[P95]:
        raise SystemExit("The hung server held up the users.")
