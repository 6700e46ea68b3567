"""What a program can do, and what the model reads of it, in each way in."""

import asyncio
import os
import signal
import threading
import time

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool

from langchain_toolsearch import ProgramLimits
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, find, load, use
from ..programs import program, programs_running, sandboxes, shop, shop_tools
from ..samples import make
from ..servers import eventually


@pytest.fixture
def result(drive, ran):
    def run(source, *more, **options):
        return drive(shop(ran, *more, **options), [program(source), "ok"]).run().results[-1]

    return run


def test_a_program_filters_what_a_found_tool_returns(drive, loading, ran):
    code = """
        orders = await list_orders(count=5000)
        print("read", len(orders))
        [each["id"] for each in orders if each["total"] >= 49980]
    """
    search = by_keyword(shop_tools(ran), code=True, loading=loading)
    run = drive(search, [load("list_orders"), program(code), "ok"]).run()
    assert run.results[-1].text == "read 5000\n[4998, 4999]"
    assert len(str(run.model.requests[-1].messages)) < 10_000


def test_the_thread_holds_no_message_of_a_programs_calls(drive, ran):
    run = drive(shop(ran), [program("await look(order=1)"), "ok"]).run()
    assert [each.type for each in run.state["messages"]] == ["human", "ai", "tool", "ai"]


def test_no_message_of_a_programs_calls_is_streamed(drive, ran):
    run = drive(shop(ran), [program("await look(order=1)\n2"), "ok"])
    assert [m.name for m, _ in run.stream("messages") if m.type == "tool"] == ["run_code"]


def test_a_tool_can_still_be_called_directly(drive, loading, ran):
    search = by_keyword(shop_tools(ran), code=True, loading=loading)
    drive(search, [load("look"), use(loading, "look", order=1), "ok"]).run()
    assert ran == [("look", 1)]


def test_a_program_may_come_through_call_tool(drive, ran):
    replies = [use("dispatch", "run_code", code="await look(order=1)"), "ok"]
    assert drive(shop(ran, loading="dispatch"), replies).run().results[0].text == '{"id": 1}'


def test_each_request_under_dispatch_extends_the_one_before(seeing, ran):
    search = by_keyword(shop_tools(ran), code=True, loading="dispatch")
    replies = [load("look"), program("await look(order=1)"), load("refund"), "ok"]
    requests = seeing(search, replies).run().model.requests
    for earlier, later in zip(requests, requests[1:], strict=False):  # noqa: RUF007
        assert later.tools == earlier.tools
        assert later.messages[: len(earlier.messages)] == earlier.messages


def test_a_tool_that_is_not_loaded_is_no_function(drive, ran):
    search = by_keyword(shop_tools(ran), code=True)
    run = drive(search, [load("look"), program("await refund(order=1)"), "ok"]).run()
    assert ran == []
    assert "Its tools are: look. Load others with search_tools" in run.results[-1].text


def test_a_program_cannot_get_past_the_type_check_to_an_unloaded_tool(drive, ran):
    code = """await __host__("refund", '{"order": 1}')  # type: ignore"""
    run = drive(by_keyword(shop_tools(ran), code=True), [program(code), "ok"]).run()
    assert ran == []
    assert "no such function" in run.results[0].text


@pytest.mark.parametrize("typo", ["await refnd(order=2)", "refund(order=2)", "await refund(id=2)"])
def test_a_typo_stops_the_program_before_any_call(result, ran, typo):
    answer = result(f"await refund(order=1)\n{typo}")
    assert ran == []
    assert answer.status == "error"
    assert f"Line 2, `{typo}`" in answer.text


def test_a_fence_and_an_indent_around_a_program_do_no_harm(drive, ran):
    code = "```python\n    await look(order=1)\n    2\n```"
    assert drive(shop(ran), [call("run_code", code=code), "ok"]).run().results[0].text == "2"


def test_an_error_names_its_line_and_the_calls_that_ran(result):
    answer = result("await refund(order=1)\nprint('half')\nawait fail(order=2)")
    assert answer.status == "error"
    assert answer.text.splitlines() == [
        "The program failed. Line 3, `await fail(order=2)`: RuntimeError: Order 2 is locked.",
        "These calls had been made. Do not repeat those that ran:",
        '- refund {"order":1} ran',
        '- fail {"order":2} failed: Order 2 is locked.',
        "It printed:",
        "half",
    ]


def test_a_program_can_catch_a_failure(result):
    code = "try:\n    await fail(order=1)\nexcept RuntimeError as error:\n    print(error)"
    assert result(code).text == "Order 1 is locked."


def test_arguments_are_checked_as_for_any_call(result, ran):
    schema = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 3}}}
    answer = result("await pick(size=4)", make("pick", schema=schema, ran=ran))
    assert ran == []
    assert "pick did not run" in answer.text


def test_a_bug_in_a_tool_raises_as_it_does_in_a_direct_call(result):
    @tool
    def broken():
        """Have a bug."""
        raise KeyError("bug")

    with pytest.raises(KeyError, match="bug"):
        result("await broken()", broken)
    assert programs_running() == []


def test_the_output_is_cut_at_max_result_and_a_calls_result_is_not(result):
    big = StructuredTool.from_function(lambda: "x" * 5000, name="big", description="Be big.")
    big.metadata = make("big", server="s").metadata
    answer = result("text = await big()\nprint(len(text), text)", big, max_result=1000)
    assert answer.text.startswith("5000 xxx")
    assert len(answer.text) <= 1000


def test_a_program_may_make_more_calls_in_a_row_than_the_graph_has_steps(drive, ran):
    run = drive(shop(ran), [program("for at in range(60):\n    await look(order=at)"), "ok"])
    run.run(config={"recursion_limit": 8})
    assert ran == [("look", at) for at in range(60)]


def test_a_program_runs_without_a_checkpointer(drive, ran):
    drive(shop(ran), [program("await look(order=1)"), "ok"], checkpointer=None).run()
    assert ran == [("look", 1)]


def test_programs_and_calls_run_side_by_side(drive, ran):
    turn = [program("await look(order=1)"), call("look", order=2), program("await look(order=3)")]
    results = drive(shop(ran), [turn, "ok"]).run().results
    assert [each.text for each in results] == ['{"id": 1}', '{"id": 2}', '{"id": 3}']


def test_a_tool_that_a_program_uses_counts_as_used(drive, ran):
    search = by_keyword(shop_tools(ran), code=True, max_loaded=2)
    replies = [load("look"), load("refund"), program("await look(order=1)"), load("fail"), "ok"]
    assert drive(search, replies).run().bound[-1] == ["run_code", "look", "fail"]


def test_a_servers_own_run_code_gets_another_name(drive, ran):
    search = by_keyword([make("run_code", "Execute a script.", server="box", ran=ran)], code=True)

    def call_it(request):
        return program(f"await {request.names[-1]}()")

    drive(search, [find("execute a script"), call_it, "ok"]).run()
    assert ran == [("run_code", {})]


def test_only_a_tool_with_a_known_result_type_has_a_note_about_programs(drive, ran):
    assert "In run_code" not in str(drive(shop(ran), ["ok"]).run().model.requests[0].tools)


def test_a_hyphen_becomes_an_underscore_and_the_model_is_told(drive, ran):
    run = drive(shop(ran, make("get-sum", ran=ran)), [program("await get_sum()"), "ok"]).run()
    assert ran == [("get-sum", {})]
    assert "In run_code it is named get_sum" in str(run.model.requests[0].tools)


def test_a_function_never_runs_a_tool_whose_name_only_looks_the_same(drive, ran):
    search = by_keyword([make("get-sum", ran=ran), make("get_sum", ran=ran)], code=True)
    search = by_keyword(list(search.index), code=True, always=["get-sum"])
    drive(search, [program("await get_sum()"), "ok"]).run()
    assert ran == []


class TestLimits:
    GATHER = "import asyncio\nawait asyncio.gather(*[look(order=at) for at in range({})])\nNone"

    def test_200_calls_run(self, result, ran):
        assert result(self.GATHER.format(200)).status == "success"
        assert len(ran) == 200

    def test_none_of_a_batch_that_passes_the_limit_runs(self, result, ran):
        assert "may make 200 calls" in result(self.GATHER.format(201)).text
        assert ran == []

    def test_a_loop_that_catches_errors_still_stops_at_the_limit(self, result, ran):
        code = "while True:\n  try:\n    await look(order=1)\n  except BaseException:\n    pass"
        assert "may make 3 calls" in result(code, code=ProgramLimits(max_calls=3)).text
        assert len(ran) == 3

    def test_16_calls_run_at_once_and_no_more(self, result):
        together, running, most = threading.Barrier(16, timeout=30), [], []

        def meet():
            running.append(1)
            together.wait()
            most.append(len(running))
            together.wait()
            running.pop()

        async def ameet():
            running.append(1)
            while len(most) % 16 == 0 and len(running) < 16:
                await asyncio.sleep(0)
            await asyncio.sleep(0.01)
            most.append(len(running))
            running.pop()

        meeting = StructuredTool.from_function(meet, ameet, description="Meet.")
        result("import asyncio\nawait asyncio.gather(*[meet() for _ in range(32)])", meeting)
        assert max(most) == 16

    def test_an_endless_loop_is_stopped(self, result):
        answer = result("while True:\n    pass", code=ProgramLimits(max_seconds=0.2))
        assert "TimeoutError" in answer.text

    def test_waiting_for_a_tool_does_not_count_as_running(self, result):
        slow = StructuredTool.from_function(lambda: time.sleep(1), name="slow", description="Wait.")
        assert result("await slow()\n1", slow, code=ProgramLimits(max_seconds=0.9)).text == "1"

    def test_a_program_that_fills_its_memory_is_stopped(self, result):
        assert "MemoryError" in result("'x' * 300_000_000").text

    def test_arguments_count_as_memory_after_the_program_has_let_go_of_them(self, result, ran):
        code = "for _ in range(100):\n    await send(text='x' * 1_000_000)"
        send = make("send", schema={"type": "object"}, ran=ran)
        answer = result(code, send, code=ProgramLimits(max_memory=10**7))
        assert "limit of 10,000,000" in answer.text
        assert len(ran) == 9

    def test_results_past_the_size_of_a_pause_stop_it(self, result, ran):
        code = "await list_orders(count=5000)\nawait refund(order=1)"
        answer = result(code, code=ProgramLimits(max_paused_size=1000))
        assert "limit of 1,000 bytes" in answer.text
        assert ran == [("list_orders", 5000)]


class TestCancelling:
    @pytest.fixture(params=["node", "agent", "middleware"])
    def kind(self, request):
        return request.param

    @pytest.mark.parametrize("rest", ["while True:\n    pass", "await hang()"])
    async def test_a_cancelled_run_leaves_no_process_and_makes_no_more_calls(self, kind, ran, rest):
        @tool
        async def hang():
            """Never answer."""
            await asyncio.Event().wait()

        search = shop(ran, hang, code=ProgramLimits(max_seconds=1000))
        code = f"await look(order=1)\n{rest}\nawait refund(order=1)"
        graph = Driver(kind, "async", search, [program(code)], checkpointer=None).graph
        running = asyncio.create_task(graph.ainvoke({"messages": [("user", "Go.")]}))
        while not ran:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await asyncio.to_thread(eventually, lambda: not sandboxes())
        assert ran == [("look", 1)]

    @pytest.mark.skipif(os.name == "nt", reason="Windows cannot send itself Ctrl-C")
    @pytest.mark.parametrize("beside", [[], [call("look", order=2)]], ids=["alone", "beside"])
    @pytest.mark.parametrize("step", ["pass", "await look(order=3)"])
    def test_ctrl_c_ends_a_sync_run(self, kind, ran, ctrl_c, beside, step):
        @tool
        def press():
            """Press Ctrl-C."""
            main = threading.main_thread().ident
            threading.Timer(0.2, signal.pthread_kill, [main, signal.SIGINT]).start()

        search = shop(ran, press, code=ProgramLimits(max_seconds=1000, max_calls=10**6))
        turn = [program(f"await press()\nwhile True:\n    {step}"), *beside]
        with pytest.raises(KeyboardInterrupt):
            Driver(kind, "sync", search, [turn]).run()
        eventually(lambda: not sandboxes())


def test_a_program_written_by_no_model_step_does_not_run(drive, ran):
    run = drive(shop(ran), ["ok"])
    turn = AIMessage("", tool_calls=[program("await look(order=1)") | {"id": "1"}])
    run.graph.update_state({"configurable": {"thread_id": "1"}}, {"messages": [turn]}, "model")
    run.run(None)
    assert ("look", 1) not in ran
