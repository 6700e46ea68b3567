"""Calls through `call_tool`."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime

from langchain_toolsearch.scripted import call

from ..agents import by_keyword, load
from ..samples import everyday, make

SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string", "pattern": "^(a+)+$"}},
    "required": ["to"],
}


def dispatch(name, arguments=None):
    return call("call_tool", name=name, arguments=arguments)


def test_the_request_stays_fixed_and_schemas_come_in_the_reply(drive, ran):
    search = by_keyword([make("mail", schema=SCHEMA, ran=ran)], loading="dispatch")
    slow_for_regex = {"to": "a" * 60 + "!"}
    replies = [
        load("mail"),
        dispatch("mail", slow_for_regex),
        dispatch("mail", '{"to": "a"}'),
        "ok",
    ]
    run = drive(search, replies).run()
    first, *later = run.model.requests
    assert first.names == ["search_tools", "call_tool"]
    assert all(request.tools == first.tools for request in later)
    assert '"required":["to"]' in later[0].messages[2].text
    assert "does not match" in run.results[1].text
    assert ran == [("mail", {"to": "a"})]
    [sent] = later[-1].messages[3].tool_calls
    assert (sent["name"], sent["args"]["arguments"]) == ("call_tool", slow_for_regex)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (dispatch("mail", {}), "'to' is a required property"),
        (dispatch("mail", {"to": True}), "to: True is not of type 'string'"),
        (dispatch("mail", "[1]"), "a JSON object"),
        (dispatch(None), "a tool's name"),
        (dispatch("run_sql"), "Call search_tools"),
        (dispatch("call_tool"), "Call search_tools"),
    ],
)
def test_a_bad_dispatch_runs_nothing(drive, ran, reply, advice):
    search = by_keyword([make("mail", schema=SCHEMA, ran=ran), *everyday(ran)], loading="dispatch")
    result = drive(search, [load("mail"), reply, "ok"]).run().results[-1]
    assert result.status == "error" and advice in result.text and ran == []


def test_policies_injection_and_tracing_see_the_real_tool(drive):
    @tool
    def greet(name: str, runtime: ToolRuntime[dict]) -> str:
        """Greet someone."""
        return f"{runtime.context['greeting']} {name}"

    started = []

    class Recorder(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, inputs=None, **kwargs):
            started.append((serialized["name"], inputs))

    search = by_keyword(
        [greet],
        loading="dispatch",
        allow=lambda tool, runtime: tool is greet,
        needs_approval=lambda tool, runtime: tool is greet,
    )
    options = {"context": {"greeting": "Hello"}, "config": {"callbacks": [Recorder()]}}
    run = drive(search, [load("greet"), dispatch("greet", {"name": "Ann"}), "ok"]).run(**options)
    assert run.asked == ["greet"]
    run.decide(
        {"type": "edit", "edited_action": {"name": "greet", "args": {"name": "Bo"}}}, **options
    )
    assert run.results[-1].text == "Hello Bo" and started[-1] == ("greet", {"name": "Bo"})
    [sent] = run.model.requests[-1].messages[-2].tool_calls
    assert sent["args"] == {"name": "greet", "arguments": {"name": "Bo"}}
