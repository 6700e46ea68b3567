"""Many users on one server, each with their own listing and with tokens that rotate."""

import asyncio
import gc
import logging
import multiprocessing
import random
import tracemalloc
from collections import Counter
from importlib.metadata import version

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.tokens import definition
from tests.samples import Watched
from tests.servers import listed
from tests.servers.web import WebServer, answer

from .common import table

USERS, AT_A_TIME, TOOLS, OWN, CAP, WEIGHED = 1_000, 50, 200, 150, 60, 200
FAULTS = ["others' definitions", "others' results", "tokens seen", "failed calls"]


def own_tools(user):
    return random.Random(user).sample(range(TOOLS), OWN)


class ByUser(WebServer):
    """A token is `token-USER-NUMBER`, and each call uses one up."""

    def __init__(self, tools):
        self.spent, self.owners, self.tally = set(), {}, Counter()
        super().__init__("team", tools, self._as_the_user)

    def listen(self, reply):
        """A stream with no notices, until the client hangs up."""
        reply.send(200, b"", "text/event-stream")
        reply.rfile.read()

    def _as_the_user(self, message, reply):
        token, session = reply.headers["authorization"], reply.headers["mcp-session-id"]
        user, method = int(token.split("-")[1]), message.get("method")
        self.tally["most open"] = max(self.tally["most open"], len(self.sessions))
        self.tally["tokens seen"] += bool(session) and self.owners.setdefault(session, user) != user
        if token in self.spent:
            self.tally["tokens rejected"] += 1
            return reply.send(401)
        if method == "tools/list":
            result = {"tools": [self.tools[at] for at in own_tools(user)]}
        elif method == "tools/call":
            self.spent.add(token)
            result = {"content": [{"type": "text", "text": f"for user {user}"}]}
        else:
            return False
        return reply.send(200, answer(message, result=result))


def serve(tools, pipe):
    server = ByUser(tools)
    pipe.send(server.connection)
    pipe.recv()
    pipe.send(server.tally)


async def converse(index, names, user, tally):
    """Two turns, each asking by name for a tool that the user has and one that they lack."""
    own = [names[at] for at in own_tools(user)]
    foreign = sorted(set(names) - set(own))
    for turn in range(2):
        query = f"{own[turn]}, {foreign[turn]}"
        search = call("search_tools", query=query)
        model = ScriptedModel(replies=[search, [call(own[turn]), call(foreign[turn])], "ok"])
        output = await create_search_agent(model, index).ainvoke(
            {"messages": "Hi."}, context={"user": user}
        )
        found, result, refused = (each for each in output["messages"] if each.type == "tool")
        seen = {name for request in model.requests for name in request.names[1:]}
        seen |= {hit["name"] for hit in found.artifact["hits"]}
        tally["others' definitions"] += len(seen - set(own))
        tally["others' results"] += refused.status != "error"
        tally["tokens seen"] += "token-" in repr([model.requests, output])
        outcome = "failed calls" if result.status == "error" else "others' results"
        tally["right calls" if result.text == f"for user {user}" else outcome] += 1


async def measure(connection, names):
    embeddings, issued, tally = Watched(), Counter(), Counter(dict.fromkeys(FAULTS, 0))
    index, at_a_time = ToolIndex(embeddings=embeddings), asyncio.Semaphore(AT_A_TIME)

    async def credentials(user, server):
        issued[user] += 1
        return {"Authorization": f"Bearer token-{user}-{issued[user]}"}

    async def visit(users, tally):
        async def one(user):
            async with at_a_time:
                await converse(index, names, user, tally)

        await asyncio.gather(*map(one, users))
        await asyncio.sleep(1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with MCPServers(
        {"team": connection},
        index=index,
        user=lambda runtime: runtime.context["user"],
        credentials=credentials,
        max_connections=CAP,
        # So that nobody is forgotten, and each idle user still has a listing.
        idle_timeout=3_600,
    ):
        await visit(range(USERS), tally)
        tally["texts embedded"] = sum(text.endswith(" team") for text in embeddings.documents)
        tracemalloc.start()
        # The first of these replace the open connections with ones that are traced.
        before = await visit(range(USERS, USERS + 2 * CAP), Counter())
        after = await visit(range(2 * USERS, 2 * USERS + WEIGHED), Counter())
        tracemalloc.stop()
    tally["KB an idle user"] = (after - before) / WEIGHED / 1024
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
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=serve, args=(tools, theirs))
    process.start()
    try:
        tally = asyncio.run(measure(ours.recv(), [tool["name"] for tool in tools]))
        ours.send("done")
        tally.update(ours.recv())
    finally:
        process.kill()
    title = f"mcp {version('mcp')}: {USERS:,} users, {AT_A_TIME} at a time, {CAP} connections"
    table(title, [*tally], [tally.values()])
    is_within = tally["most open"] <= CAP and tally["KB an idle user"] < 100
    if any(tally[each] for each in FAULTS) or tally["texts embedded"] != TOOLS or not is_within:
        raise SystemExit("The benchmark found a fault.")
