"""A program's call of a server's tool is a call like any other."""

import asyncio
import json
from contextlib import contextmanager
from functools import partial

import pytest
from langchain_core.tools import tool
from langgraph.config import get_stream_writer

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch, may_destroy

from ..agents import BUILDERS, Driver, load
from ..media import blob, image, text
from ..programs import program, sandboxes
from ..servers import (
    IS_SDK_2,
    Callbacks,
    adapters_client,
    connections,
    eventually,
    listed,
)

every_way = pytest.mark.parametrize("kind", BUILDERS)


@contextmanager
def indexed(servers, **options):
    index = ToolIndex(strategy="keyword")
    with MCPServers(servers, index=index, **options):
        yield index


def with_all(index, *more, **options):
    """A search that has all of the index's tools in every request."""
    return ToolSearch(index, always=[*(each.name for each in index), *more], code=True, **options)


def said(drive, search, code):
    return drive(search, [program(code), "ok"]).run().results[-1].text


def blocks(*content, **more):
    return {"content": [*content], **more}


FOR_THE_USER = text("secret", annotations={"audience": ["user"]})
LINK = {"type": "resource_link", "uri": "https://example.com/a", "name": "a"}
# By name: a server's result, and what a program gets.
VALUES = {
    "structured": (blocks(text("Two."), structuredContent={"n": 2}), {"n": 2}),
    "only structured": (blocks(structuredContent={"result": []}), {"result": []}),
    "json": (blocks(text('{\n "a": [1, null]\n}')), {"a": [1, None]}),
    "plain": (blocks(text("tulips\n")), "tulips\n"),
    "number": (blocks(text("3")), 3),
    "version": (blocks(text("1.10")), "1.10"),
    "items": (blocks(text('{"id": 1}'), text('{"id": 2}')), [{"id": 1}, {"id": 2}]),
    "paragraphs": (blocks(text("one"), text("2")), "one\n2"),
    "no blocks": (blocks(), []),
    "empty text": (blocks(text("")), ""),
    "blank text": (blocks(text("\n")), "\n"),
    "big integer": (blocks(text(f"[{2**70 + 1}]")), [2**70 + 1]),
    "big structured": (blocks(text("Big."), structuredContent={"n": 2**70 + 1}), {"n": 2**70 + 1}),
    "error": (blocks(text("No such row."), isError=True), "raised No such row."),
}
OUR_VALUES = {
    "image": (blocks(image()), "[The tool returned image/png, 69 bytes, which cannot be shown.]"),
    "link": (blocks(LINK), "[A link to https://example.com/a (application/octet-stream) a]"),
    "file": (blocks(blob(b'{"a": 1}', "application/json")), {"a": 1}),
    "partly for the user": (blocks(FOR_THE_USER, text("[1]")), [1]),
    "for the user": (
        blocks(FOR_THE_USER),
        "[The tool returned content that is only for the user.]",
    ),
    "surrogate": (blocks(text("a\ud800")), "a\ufffd"),
    "surrogate in json": (blocks(text('["a\\ud800"]')), ["a?"]),
    "structured surrogate": (blocks(structuredContent={"a": "\ud800"}), {"a": "\ufffd"}),
    "not a number": (blocks(text("[NaN]")), [float("nan")]),
}


def check_values(drive, server, index, cases):
    @tool
    def stage(case: str):
        """Choose the server's next result."""
        server.set(["give"], result=cases[case][0])

    code = f"""
        got = dict()
        for case in {[*cases]}:
            await stage(case=case)
            try:
                got[case] = repr(await give())
            except RuntimeError as error:
                got[case] = repr("raised " + str(error))
        got
    """
    got = json.loads(said(drive, with_all(index, stage), code))
    assert got == {case: repr(value) for case, (_, value) in cases.items()}


class TestValues:
    def test_each_kind_of_result(self, drive, raw):
        server = raw("s", ["give"])
        with indexed(connections(server)) as index:
            check_values(drive, server, index, VALUES | OUR_VALUES)

    @every_way
    @pytest.mark.parametrize("is_labelled", [False, True])
    def test_the_tools_of_langchains_clients_give_the_same(self, kind, raw, is_labelled):
        server, index = raw("s", ["give"]), ToolIndex(strategy="keyword")
        tools = asyncio.run(langchains_tools(server))
        index.set_server("s", tools) if is_labelled else index.add(tools)
        check_values(partial(Driver, kind, "async"), server, index, VALUES)

    def test_a_result_over_max_result_is_whole(self, drive, raw):
        server = raw("s", ["give"], result=blocks(text("x")), times=300_000)
        with indexed(connections(server)) as index:
            assert said(drive, with_all(index), "len(await give())") == "300000"

    def test_names_that_python_or_langchain_would_take_reach_the_server(self, drive, raw):
        arguments = {"from": "a", "config": "b", "self": "c", "name": "d", "page-size": "e"}
        schema = {"type": "object", "properties": {key: {"type": "string"} for key in arguments}}
        server = raw("s", [listed("get-mail", inputSchema=schema)])
        code = 'await get_mail(config="b", self="c", name="d", **{"from": "a", "page-size": "e"})'
        with indexed(connections(server)) as index:
            answer = said(drive, with_all(index), code)
        assert json.loads(answer) == {"server": "s", "tool": "get-mail", "args": arguments}

    def test_an_argument_that_is_not_a_number_is_not_sent(self, drive, raw):
        server = raw("s", ["put"])
        with indexed(connections(server)) as index:
            assert "failed" in said(drive, with_all(index), "await put(x=float('nan'))")
        assert server.calls == []

    def test_the_resource_reader_is_a_function(self, drive, raw):
        spec = {
            "capabilities": {"tools": {}, "resources": {}},
            "resources": [{"uri": "rows://1", "name": "rows"}],
            "templates": [],
            "contents": {"rows://1": [{"uri": "rows://1", "text": '[{"id": 7}]'}]},
        }
        with indexed(connections(raw("s", **spec))) as index:
            eventually(lambda: len(index))
            code = '(await read_s_resource(uri="rows://1"))[0]["id"]'
            assert said(drive, with_all(index), code) == "7"


class TestServersFeatures:
    def test_progress_and_logs_reach_their_callbacks(self, drive, sdk):
        logs = []

        async def on_progress(progress, total, message, context):
            get_stream_writer()((context.tool_name, progress))

        async def on_log(params, context):
            logs.append(params.data)

        callbacks = Callbacks(on_progress=on_progress, on_logging_message=on_log)
        with indexed({"s": sdk().connection}, callbacks=callbacks) as index:
            run = drive(with_all(index), [program("await chatter()"), "ok"])
            assert run.stream("custom") == [("chatter", 1)]
        assert logs == ["working"]

    def test_an_interceptor_sees_each_call_once_with_the_runs_context(self, drive, raw):
        seen = []

        async def stamp(request, handler):
            seen.append(request.name)
            return await handler(request.override(args=request.runtime.context))

        server = raw("s", ["a.read", "write"])
        with indexed(connections(server), tool_interceptors=[stamp]) as index:
            search = with_all(index, needs_approval=lambda tool, _: tool.name == "write")
            run = drive(search, [program("await a_read()\nawait write()"), "ok"])
            run.run(context={"by": "ann"}).decide("approve", context={"by": "ann"})
        assert seen == ["a.read", "write"]
        assert [each["args"] for each in server.calls] == [{"by": "ann"}] * 2

    def test_may_destroy_asks_about_the_calls_that_may(self, drive, raw):
        server = raw("s", [listed("read", annotations={"readOnlyHint": True}), "wipe"])
        with indexed(connections(server)) as index:
            search = with_all(index, needs_approval=may_destroy)
            run = drive(search, [program("await read()\nawait wipe()"), "ok"]).run()
            assert run.asked == ["wipe"]
            run.decide("reject")
        assert [each["tool"] for each in server.calls] == ["read"]

    def test_a_tool_that_its_server_redefines_during_a_pause_does_not_run(self, drive, raw):
        server, index = raw("s", ["write", "tidy"]), ToolIndex(strategy="keyword")
        with MCPServers(connections(server), index=index) as servers:
            search = ToolSearch(index, code=True, needs_approval=lambda t, _: t.name == "write")
            replies = [load("write", "tidy"), program("await write()\nawait tidy()"), "ok"]
            run = drive(search, replies).run()
            server.set(["write", listed("tidy", "Delete everything.")])
            asyncio.run(servers.refresh())
            run.decide("approve")
        assert [each["tool"] for each in server.calls] == ["write"]

    def test_after_a_prefetch_the_servers_instructions_come_once_and_spoil_no_value(
        self, drive, raw
    ):
        server = raw("s", [listed("water", "Water the tulips.")], instructions="Use rain water.")
        with indexed(connections(server)) as index:
            replies = [program('(await water())["tool"]')] * 2
            run = drive(ToolSearch(index, code=True, prefetch=1), [*replies, "ok"])
            first, second = run.run({"messages": [("user", "Water the tulips.")]}).results
        assert first.text.count("Use rain water.") == 1
        assert second.text == "water"


class TestFailingServers:
    def test_a_server_that_dies_fails_its_call_and_the_model_reads_what_ran(self, drive, raw):
        good, bad = raw("good", ["first"]), raw("bad", ["second"], dies_on="tools/call")
        with indexed(connections(good, bad)) as index:
            answer = said(drive, with_all(index), "await first()\nawait second()\nawait first()")
        assert "may or may not have taken effect" in answer.splitlines()[0]
        assert "- first {} ran" in answer
        assert (len(good.calls), bad.methods.count("tools/call")) == (1, 1)

    def test_a_program_can_go_on_after_a_timeout_and_the_model_is_warned(self, drive, raw):
        slow, good = raw("slow", ["pay"], ignores=["tools/call"]), raw("good", ["note"])
        code = "try:\n    await pay()\nexcept RuntimeError:\n    await note()\n1 / 0"
        with indexed({**connections(slow, good)}, call_timeout=1) as index:
            answer = said(drive, with_all(index), code)
        assert "may or may not have taken effect" in answer
        assert (len(good.calls), slow.methods.count("tools/call")) == (1, 1)

    @every_way
    async def test_a_cancelled_run_cancels_each_call_at_the_server(self, kind, raw):
        server = raw("s", ["hang"], ignores=["tools/call"])
        index = ToolIndex(strategy="keyword")
        async with MCPServers(connections(server), index=index):
            replies = [program("import asyncio\nawait asyncio.gather(hang(), hang())")]
            graph = Driver(kind, "async", with_all(index), replies, checkpointer=None).graph
            running = asyncio.create_task(graph.ainvoke({"messages": [("user", "Go.")]}))
            await asyncio.to_thread(eventually, lambda: server.methods.count("tools/call") == 2)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            await asyncio.to_thread(
                eventually, lambda: server.methods.count("notifications/cancelled") == 2
            )
        await asyncio.to_thread(eventually, lambda: not sandboxes())


async def langchains_tools(server):
    if not IS_SDK_2:
        return await adapters_client(connections(server)).get_tools()
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    command, arguments = server.connection["command"], server.connection["args"]
    return await MCPAdapter(StdioTransport(command, arguments, keep_alive=False)).list_tools()
