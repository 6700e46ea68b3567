"""The model gets a tool's name wrong, or writes arguments that are not quite JSON."""

import re

import pytest
from langchain_core.tools import tool

from langchain_toolsearch.scripted import call

from ..agents import SEEING, Driver, by_keyword, load, use
from ..providers.loopback import Loopback
from ..samples import make

# OpenAI, Anthropic and Bedrock demand this of the calls in a history, as they do of tools.
ACCEPTED = r"[a-zA-Z0-9_-]{1,64}"
NEAR_MISSES = ["functions.get_weather", "agenda.get weather", "default_api:get_weather"]
UNACCEPTABLE = [*NEAR_MISSES, "天气", "w" * 200]
THANKS = {"messages": [("user", "Thanks.")]}


@pytest.fixture
def tools(ran):
    return [make("get_weather", ran=ran), make("send_email", ran=ran)]


def names_in(part):
    """Yield the name of each call and result in a part of a request's body."""
    if isinstance(part, list):
        for each in part:
            yield from names_in(each)
    elif isinstance(part, dict):
        for key, value in part.items():
            if key in ("name", "namespace") and isinstance(value, str):
                yield value
            elif key not in ("input", "args", "arguments"):
                yield from names_in(value)


def unaccepted_names(body):
    history = body.get("messages") or body.get("input") or body["contents"]
    names = list(names_in(history))
    assert names
    return [name for name in names if not re.fullmatch(ACCEPTED, name)]


@pytest.mark.parametrize("wrong", NEAR_MISSES)
def test_the_model_is_told_the_right_name(drive, loading, tools, ran, wrong):
    replies = [load("get_weather", "send_email"), use(loading, wrong), "ok"]
    result = drive(by_keyword(tools, loading=loading), replies).run().results[-1]
    assert result.status == "error"
    assert "get_weather" in result.text.replace(wrong, "")
    assert "send_email" not in result.text
    assert ran == []


@pytest.mark.parametrize("right", ["get_weather", "search_tools", "call_tool"])
def test_it_is_told_the_name_of_a_tool_that_every_request_has(drive, tools, right):
    search, wrong = (
        by_keyword(tools, always="get_weather", loading="dispatch"),
        f"functions.{right}",
    )
    result = drive(search, [call(wrong), "ok"]).run().results[-1]
    assert result.status == "error"
    assert right in result.text.replace(wrong, "")


def test_it_is_told_the_name_of_one_of_the_agents_own_tools(agent, tools):
    run = agent(by_keyword([]), [call("functions.get_weather"), "ok"], tools=tools).run()
    assert "get_weather" in run.results[-1].text.replace("functions.get_weather", "")


def test_it_is_not_told_the_name_of_a_hidden_tool(drive, tools):
    search = by_keyword(tools, always=tools, allow=lambda tool, _: tool.name != "get_weather")
    result = drive(search, [call("functions.get_weather"), "ok"]).run().results[-1]
    assert "get_weather" not in result.text.replace("functions.get_weather", "")


@pytest.mark.parametrize("wrong", ["functions.get_weather", "get.weather", "get weather"])
def test_a_wrong_name_does_not_get_past_approval(drive, tools, ran, wrong):
    search = by_keyword(tools, always=tools, needs_approval=lambda tool, runtime: True)
    run = drive(search, [call(wrong), "ok"]).run()
    assert run.results[-1].status == "error"
    assert ran == []


@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "claude 5.5", "gemini"])
def test_later_requests_hold_only_names_that_providers_accept(seeing, provider, tools, ran):
    mistakes = [call(name) for name in UNACCEPTABLE]
    replies = [load("get_weather"), mistakes, call("get_weather"), "Sunny.", "Welcome."]
    with Loopback(provider, replies) as api:
        seeing(by_keyword(tools), api.model).run().run(THANKS)
    assert [unaccepted_names(body) for body in api.bodies[2:]] == [[], [], []]
    assert ran == [("get_weather", {})]
    if provider in ("responses", "claude 5.5"):
        assert api.only_grew()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_graph_that_calls_the_model_itself_sends_only_accepted_names(mode, provider, tools):
    with Loopback(provider, [[call(name) for name in UNACCEPTABLE], "ok"]) as api:
        Driver("node", mode, by_keyword(tools), api.model).run()
    assert unaccepted_names(api.bodies[1]) == []


def test_a_wrong_name_beside_call_tool_is_not_sent_back(seeing, tools):
    replies = [[call(name) for name in UNACCEPTABLE], "ok"]
    run = seeing(by_keyword(tools, loading="dispatch"), replies).run()
    _, made, *results = run.model.requests[-1].messages
    names = [each["name"] for each in made.tool_calls]
    assert [name for name in names if not re.fullmatch(ACCEPTED, name)] == []
    assert [each.name for each in results] == names


@pytest.mark.parametrize("provider", ["openai", "responses"])
def test_a_wrong_name_with_unreadable_arguments_is_not_sent_back(seeing, provider, tools):
    with Loopback(provider, [{"name": "functions.get_weather", "args": "{oops"}, "ok"]) as api:
        seeing(by_keyword(tools, always="get_weather"), api.model).run()
    assert unaccepted_names(api.bodies[1]) == []


def test_a_wrong_name_that_never_got_a_result_is_not_sent_back(seeing, tools):
    with Loopback("anthropic", [call("functions.get_weather"), "ok"]) as api:
        run = seeing(by_keyword(tools, always="get_weather"), api.model)
        run.run(interrupt_before=["tools"]).run(THANKS)
    assert unaccepted_names(api.bodies[1]) == []


NOTHING = ["", " ", "\n", "null", " null\n"]


@pytest.mark.parametrize("kind", SEEING)
@pytest.mark.parametrize("provider", ["openai", "responses"])
@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_blank_or_null_arguments_mean_no_arguments(kind, provider, streams, tools, ran):
    # LangChain's client for the Responses API raises on `null` before we see the reply.
    texts = [text for text in NOTHING if provider != "responses" or "null" not in text]
    calls = [{"name": "get_weather", "args": text} for text in texts]
    with Loopback(provider, [*calls, "ok"]) as api:
        run = Driver(kind, "sync", by_keyword(tools, always="get_weather"), api.model)
        run.stream("messages" if streams else "values")
    results = [each.text for each in run.state["messages"] if each.type == "tool"]
    assert results == ["get_weather ran"] * len(texts)
    assert ran == [("get_weather", {})] * len(texts)


def test_blank_or_null_arguments_in_call_tool_mean_no_arguments(drive, tools, ran):
    calls = [call("call_tool", name="get_weather", arguments=each) for each in [None, *NOTHING]]
    run = drive(by_keyword(tools, loading="dispatch"), [load("get_weather"), calls, "ok"]).run()
    assert [each.text for each in run.results[1:]] == ["get_weather ran"] * len(calls)
    assert ran == [("get_weather", {})] * len(calls)


def test_a_call_with_blank_arguments_is_still_asked_about(seeing, tools, ran):
    search = by_keyword(tools, always="get_weather", needs_approval=lambda tool, runtime: True)
    with Loopback("openai", [{"name": "get_weather", "args": " "}, "ok"]) as api:
        run = seeing(search, api.model).run()
        assert "__interrupt__" in run.output
        assert ran == []
        run.decide("approve")
    assert ran == [("get_weather", {})]


def test_with_blank_arguments_the_model_is_told_which_one_is_missing(seeing):
    @tool
    def forecast(city: str) -> str:
        """Get the forecast."""
        return "sunny"

    with Loopback("openai", [{"name": "forecast", "args": " "}, "ok"]) as api:
        [result] = seeing(by_keyword([], always=[forecast]), api.model).run().results
    assert result.status == "error"
    assert "city" in result.text


@pytest.mark.parametrize("kind", SEEING)
def test_arguments_that_the_token_limit_cut_to_a_blank_do_not_run(kind, tools, ran):
    with Loopback("openai", [{"name": "get_weather", "args": " ", "cut": True}, "ok"]) as api:
        run = Driver(kind, "sync", by_keyword(tools, always="get_weather"), api.model).run()
    assert run.results[0].status == "error"
    assert ran == []
