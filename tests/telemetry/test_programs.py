"""The spans and LangChain events of a program and its calls."""

import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch

from ..agents import BUILDERS, Driver, load
from ..programs import is_refund, program, shop
from ..recording import SWITCH
from ..servers import connections

CALLS = "gen_ai.execute_tool.duration"
PAUSING = """
    import asyncio
    await asyncio.gather(look(order=1), look(order=2))
    await refund(order=3)
"""


class ToolRuns(BaseCallbackHandler):
    """Notes each tool that starts, with the tool inside which it does."""

    def __init__(self):
        self.started, self._within = [], {}

    def on_chain_start(self, serialized, inputs, *, run_id, parent_run_id=None, **_):
        self._within[run_id] = self._within.get(parent_run_id)

    def on_tool_start(self, serialized, text, *, run_id, parent_run_id=None, **_):
        self._within[run_id] = serialized["name"]
        self.started.append((serialized["name"], self._within.get(parent_run_id)))


def test_each_call_has_one_span_under_the_programs_also_across_a_pause(otel, drive, ran):
    with otel.span("request"):
        drive(shop(ran, needs_approval=is_refund), [program(PAUSING), "ok"]).run().decide("approve")
    paused, resumed = otel.spans("execute_tool run_code")
    assert paused.attributes["toolsearch.stopped_by"] == "GraphInterrupt"
    assert {otel.parent_of(paused), otel.parent_of(resumed)} == {"request"}
    assert [each.parent for each in otel.spans("execute_tool look")] == [paused.context] * 2
    assert otel.one("execute_tool refund").parent == resumed.context
    assert otel.counts(CALLS, "gen_ai.tool.name") == {"run_code": 2, "look": 2, "refund": 1}


def test_a_rejected_call_has_one_span_however_often_the_program_is_replayed(otel, drive, ran):
    code = "try:\n    await refund(order=1)\nexcept RuntimeError:\n    await refund(order=2)"
    run = drive(shop(ran, needs_approval=is_refund), [program(code), "ok"]).run()
    run.decide("reject").decide("approve")
    assert otel.errors("execute_tool refund") == ["rejected", None]


def test_a_servers_call_has_the_requests_attributes_and_carries_the_trace(otel, drive, web):
    sent = []
    server = web("s", ["t"], lambda message, _: sent.append(message))
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        drive(ToolSearch(index, code=True), [load("t"), program("await t()"), "ok"]).run()
    span = otel.one("execute_tool t")
    assert otel.parent_of(span) == "execute_tool run_code"
    assert span.attributes["mcp.method.name"] == "tools/call"
    [request] = [each for each in sent if each.get("method") == "tools/call"]
    assert f"{span.context.span_id:016x}" in request["params"]["_meta"]["traceparent"]


def test_no_program_argument_or_result_is_recorded(otel, drive, ran):
    code = "print('Zanzibar', await list_orders(count=1))\nawait fail(order=86420975)"
    drive(shop(ran), [program(code), "ok"]).run()
    assert otel.errors("execute_tool") == [None, "tool_error", "tool_error"]
    for private in ("Zanzibar", "example.com", "order=", '"order', "locked"):
        assert private not in otel.everything


def test_the_switch_asks_for_the_program_and_the_arguments(otel, drive, ran, monkeypatch):
    monkeypatch.setenv(SWITCH, "SPAN_ONLY")
    drive(shop(ran), [program("await list_orders(count=1)"), "ok"]).run()
    recorded = [each.attributes["gen_ai.tool.call.arguments"] for each in otel.spans("execute")]
    assert [*map(json.loads, recorded)] == [{"count": 1}, {"code": "await list_orders(count=1)"}]
    assert "example.com" not in otel.everything


def test_a_callback_sees_each_call_once_inside_the_program(drive, ran):
    config = {"callbacks": [runs := ToolRuns()]}
    run = drive(shop(ran, needs_approval=is_refund), [program(PAUSING), "ok"])
    run.run(config=config).decide("approve", config=config)
    outer, look, refund = ("run_code", None), ("look", "run_code"), ("refund", "run_code")
    assert runs.started == [outer, look, look, outer, refund]


@pytest.mark.parametrize("kind", BUILDERS)
async def test_the_event_stream_has_each_call_once(kind, ran):
    graph = Driver(kind, "async", shop(ran), [program(PAUSING), "ok"], checkpointer=None).graph
    events = [each async for each in graph.astream_events({"messages": "Hi."})]
    ended = [each["name"] for each in events if each["event"] == "on_tool_end"]
    assert ended == ["look", "look", "refund", "run_code"]
