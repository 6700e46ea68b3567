"""Serves one request to the shop's agent, with a checkpointer that it opens itself."""

import asyncio

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from langchain_toolsearch.scripted import ScriptedModel

from .agents import BUILDERS
from .programs import is_refund, shop


def serve_the_shop(kind, mode, database, replies, request, config):
    """Return the calls that ran, and the thread's state afterwards."""
    ran, is_postgres = [], database.startswith("postgresql:")
    thread = {"configurable": {"thread_id": config["configurable"]["thread_id"]}}

    def agent(saver):
        search = shop(ran, needs_approval=is_refund)
        return BUILDERS[kind](ScriptedModel(replies=replies), search, checkpointer=saver)

    async def on_a_loop():
        saver_class = AsyncPostgresSaver if is_postgres else AsyncSqliteSaver
        async with saver_class.from_conn_string(database) as saver:
            await saver.setup()
            await (graph := agent(saver)).ainvoke(request, config)
            return ran, await graph.aget_state(thread)

    if mode == "async":
        return asyncio.run(on_a_loop())
    with (PostgresSaver if is_postgres else SqliteSaver).from_conn_string(database) as saver:
        saver.setup()
        (graph := agent(saver)).invoke(request, config)
        return ran, graph.get_state(thread)
