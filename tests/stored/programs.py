"""Agents whose programs are stored while paused. It uses only what every release documents.

To store a release's programs, run this with that release installed: `python programs.py FILE`.
"""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call

THREADS = ["graph", "middleware", "reviewer"]
# Each thread waits at the last refund. Its order is right only with the stored seed and clock.
CODE = """\
import asyncio, random, time
print(await asyncio.gather(look(order=1), look(order=2)))
try:
    await fail(order=3)
except RuntimeError:
    print("3 failed")
for order in (4, 5):
    try:
        print(await refund(order=order))
    except RuntimeError:
        print(order, "was rejected")
await refund(order=random.randrange(10**9) + int(time.time()))
await look(order=6)
"""


def agent(thread, model, saver, ran):
    def act(name):
        def run(order: int):
            ran.append((name, order))
            if name == "fail":
                raise ToolException("The order is locked.")
            return {name: order}

        return tool(name, description="Handle an order.")(run)

    search = ToolSearch(
        ToolIndex(strategy="keyword"),
        always=[act("look"), act("fail"), act("refund")],
        needs_approval=None if thread == "reviewer" else lambda tool, _: tool.name == "refund",
        code=True,
    )
    if thread == "graph":
        return create_search_agent(model, search, checkpointer=saver)
    middleware = [ToolIndexMiddleware(search)]
    if thread == "reviewer":
        limit = ToolCallLimitMiddleware(thread_limit=20)
        middleware += [HumanInTheLoopMiddleware({"refund": True}), limit]
    return create_agent(model, middleware=middleware, checkpointer=saver)


def store(file):
    with SqliteSaver.from_conn_string(file) as saver:
        for thread in THREADS:
            turn = [call("run_code", code=CODE), call("look", order=0)]
            graph = agent(thread, ScriptedModel(replies=[turn]), saver, [])
            config = {"configurable": {"thread_id": thread}}
            graph.invoke({"messages": "Refund the orders."}, config)
            for decision in ("approve", "reject"):
                answer = Command(resume={"decisions": [{"type": decision}]})
                assert graph.invoke(answer, config)["__interrupt__"]


if __name__ == "__main__":
    store(sys.argv[1])
