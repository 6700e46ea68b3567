"""A paused program resumes in another process.

The workers have LangGraph's strict msgpack setting, and the test fails if anything warns.
"""

import asyncio
from contextlib import closing

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from langchain_toolsearch.scripted import ScriptedModel

from ..agents import BUILDERS
from ..programs import is_refund, shop
from ..servers.postgres import Postgres, with_postgres
from ..workers import Workers, with_fork
from .test_paused_programs import ALL, APPROVE, RESULT, TWO_REFUNDS, orders_in

pytestmark = with_fork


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


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with closing(Workers(tmp_path_factory.mktemp("workers"))) as workers:
        yield workers


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=with_postgres)])
def database(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "threads.sqlite")
    return request.getfixturevalue("postgres").url()


@pytest.mark.parametrize(
    ("kind", "way"),
    [("node", "plain"), ("middleware", "plain"), ("agent", "id"), ("middleware", "checkpoint")],
)
def test_each_answer_goes_to_a_new_process(workers, database, mode, kind, way):
    config, done = {"configurable": {"thread_id": f"{kind} {mode} {way}"}}, []
    request, replies = {"messages": [("user", "Go.")]}, [TWO_REFUNDS]
    for _ in ALL:
        ran, state = workers.run(serve_the_shop, kind, mode, database, replies, request, config)
        done.append((ran, orders_in(state.interrupts)))
        by_id = {each.id: APPROVE for each in state.interrupts}
        request, replies = Command(resume=by_id if way == "id" else APPROVE), ["ok"]
        config = state.config if way == "checkpoint" else config
    assert done == [([ALL[0]], [1]), ([ALL[1]], [2]), ([ALL[2]], [])]
    assert state.values["messages"][-2].text == RESULT
