"""Programs beside the rest of a service: learning, summaries, the event loop and forks."""

import json
import subprocess
import sys

import pytest
from blockbuster import blockbuster_ctx
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
)
from langgraph.types import Command

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import ScriptedModel

from ..agents import BUILDERS, Driver, by_keyword, find, load
from ..programs import is_refund, program, shop, shop_tools
from ..samples import ROOT, make
from ..servers import on_posix
from ..test_forks import printed

REQUEST = "I need a room in a hotel"
LONG = "for at in range(30):\n    await list_orders(count=50)\nawait refund(order=1)"


class TestLearning:
    @pytest.fixture
    def index(self):
        return ToolIndex(
            [make("book_hotel", "Reserve a hotel room."), make("play", "Play a song.")]
        )

    @pytest.mark.parametrize("prefetch", [0, 1])
    def test_a_call_teaches_once_though_it_is_replayed(self, drive, ran, index, prefetch):
        options = {"always": shop_tools(ran), "needs_approval": is_refund, "prefetch": prefetch}
        search = ToolSearch(index, code=True, learn=True, **options)
        replies = [program("await book_hotel()\nawait refund(order=1)"), "ok"]
        run = drive(search, replies if prefetch else [find(REQUEST), *replies])
        run.run({"messages": [("user", REQUEST)]})
        core_of(index).teacher.wait()
        assert "nearest lesson: 1.00" in index.explain(REQUEST, index.search(REQUEST)[0])
        assert index.forget() == 1
        assert run.decide("approve").results[-1].status == "success"
        assert index.forget() == 0

    def test_a_call_that_the_program_only_mentions_teaches_nothing(self, drive, index):
        replies = [find(REQUEST), program("if len('a') > 1:\n    await book_hotel()"), "ok"]
        run = drive(ToolSearch(index, code=True, learn=True), replies).run()
        assert (run.results[-1].status, index.forget()) == ("success", 0)


class TestLongThreads:
    def test_a_programs_calls_do_not_set_off_a_summary(self, agent, side, ran):
        writer = ScriptedModel(replies=[])
        summaries = SummarizationMiddleware(writer, trigger=("messages", 6), keep=("messages", 2))
        run = agent(shop(ran), [program(LONG), "ok"], **{side: [summaries]}).run()
        assert (len(ran), writer.requests) == (31, [])
        assert run.results[0].text == '{"refunded": 1}'

    def test_after_a_summary_a_program_pauses_and_has_its_tools(self, agent, side, ran):
        writer = ScriptedModel(replies=["A summary."] * 5)
        summaries = SummarizationMiddleware(writer, trigger=("messages", 4), keep=("messages", 2))
        search = by_keyword(shop_tools(ran), code=True, needs_approval=is_refund)
        replies = [load("list_orders", "refund"), load("look"), program(LONG), "ok"]
        run = agent(search, replies, **{side: [summaries]}).run()
        assert "A summary." in run.model.requests[-1].messages[0].text
        assert run.decide("approve").results[-1].text == '{"refunded": 1}'
        assert len(ran) == 31

    def test_context_editing_clears_old_programs_and_none_of_a_running_ones_results(
        self, agent, side, ran
    ):
        editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=1)])
        counting = program("sum([len(await list_orders(count=50)) for _ in range(10)])")
        run = agent(shop(ran), [counting, counting, "ok"], **{side: [editing]}).run()
        sent = run.model.requests[-1].messages
        assert [each.text for each in sent if each.type == "tool"] == ["[cleared]", "500"]


async def paused_and_resumed(kind):
    """Run a program with an approval under the detector that `langgraph dev` uses."""
    search = shop(ran := [], needs_approval=is_refund)
    code = "import asyncio\nawait look(order=1)\nawait asyncio.sleep(0.01)\nawait refund(order=1)"
    graph, config = Driver(kind, "async", search, [program(code), "ok"]).graph, {"thread_id": "1"}
    with blockbuster_ctx() as detector:
        for name in ("threading.Lock.acquire", "threading.Lock.acquire_lock"):
            detector.functions[name].deactivate()
        await graph.ainvoke({"messages": "Hi."}, config)
        await graph.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    print(json.dumps(ran))


@pytest.mark.parametrize("kind", BUILDERS)
def test_the_first_program_of_a_process_never_blocks_the_event_loop(kind):
    code = f"""
import asyncio
from tests.flows.test_programs_in_service import paused_and_resumed
asyncio.run(paused_and_resumed({kind!r}))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == '[["look", 1], ["refund", 1]]', done.stderr


FORKING = """
from tests.agents import Driver
from tests.programs import program, shop
search = shop([])
def work():
    replies = [program("(await look(order=7))['id']"), "ok"]
    return [Driver("agent", m, search, replies).run().results[0].text for m in ("sync", "async")]
"""


@on_posix
def test_a_forked_child_runs_programs_with_a_search_that_its_parent_made():
    assert printed(FORKING + "in_a_child(work); print(work())") == ["['7', '7']"] * 2


@on_posix
def test_a_child_says_why_it_cannot_run_a_program_after_its_parent_has():
    child, parent = printed(FORKING + "work(); in_a_child(work); print(work())")
    assert "Run the first program after the fork" in child
    assert parent == "['7', '7']"
