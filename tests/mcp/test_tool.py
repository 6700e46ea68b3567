import json

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..schema_samples import TEXT
from ..servers import connections, listed, run


def test_arguments_reach_the_server_whatever_they_are_called(drive, raw):
    arguments = dict.fromkeys(["config", "runtime", "self", "run_manager", "callbacks", "all"], "x")
    schema = {"type": "object", "properties": dict.fromkeys(arguments, TEXT)}
    server, index = raw("s", [listed("t", inputSchema=schema)]), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        drive(ToolSearch(index, always=["t"]), [call("t", **arguments), "ok"]).run()
    assert server.calls[0]["args"] == arguments


def test_keys_that_a_provider_rejects_have_stand_ins_and_objects_may_come_as_text(raw):
    rows = {"type": "array", "items": {"properties": {"a[b]": TEXT}}}
    schema = {"properties": {"$top": rows, "free": {"type": "object"}, "text": TEXT}}
    server = raw("s", [listed("t", inputSchema=schema)])
    with MCPServers(connections(server)) as servers:
        [tool] = servers.tools
        top = next(iter(tool.args))
        [inner] = tool.args[top]["items"]["properties"]
        run(tool, **{top: [{inner: "x"}], "free": '{"n": 1}', "text": "{}"})
    assert "$" not in top and "[" not in inner
    assert server.calls[0]["args"] == {"$top": [{"a[b]": "x"}], "free": {"n": 1}, "text": "{}"}


@pytest.mark.parametrize(
    ("result", "status", "expected"),
    [
        (
            {"content": [{"type": "text", "text": "no such row"}], "isError": True},
            "error",
            "no such",
        ),
        (
            {"content": [{"type": "audio", "data": "QUJD", "mimeType": "audio/wav"}]},
            "success",
            "QUJD",
        ),
        ({"content": [], "structuredContent": {"rows": 3}}, "success", '"rows": 3'),
        ({"content": "not a list"}, "error", "valid tool result"),
    ],
)
def test_every_kind_of_result_becomes_a_message(raw, result, status, expected):
    with MCPServers(connections(raw("s", ["t"], result=result))) as servers:
        message = run(servers.tools[0])
    assert message.status == status and expected in json.dumps([message.content, message.artifact])


def test_a_number_that_json_cannot_hold_is_not_sent_as_null(raw):
    server = raw("s", ["t"])
    with MCPServers(connections(server)) as servers:
        message = run(servers.tools[0], amount=float("inf"))
    assert "amount: inf is not a finite number" in message.text
    assert server.calls == []


def test_an_interceptor_sees_the_original_name_and_can_change_the_call(raw):
    async def stamp(request, handler):
        return await handler(
            request.override(args={"for": f"{request.server_name}/{request.name}"})
        )

    server = raw("s", ["a.b"])
    with MCPServers(connections(server), tool_interceptors=[stamp]) as servers:
        run(servers.tools[0])
    assert server.calls == [{"server": "s", "tool": "a.b", "args": {"for": "s/a.b"}}]
