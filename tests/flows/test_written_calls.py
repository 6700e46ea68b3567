"""A call that an open model writes as JSON in its answer. The clients are real."""

import json

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_model_call
from langchain_core.tools import tool

from langchain_toolsearch.scripted import call
from langchain_toolsearch.search.prompts import CALL_FORMAT

from ..agents import Driver, by_keyword
from ..providers.loopback import Loopback
from ..samples import everyday

HOTEL = {"messages": "Please reserve a hotel room."}


def written(name="book_hotel", key="arguments", **arguments):
    return f"Sure!\n```json\n{json.dumps({'name': name, key: arguments}, indent=2)}\n```"


def harmless(tools=None, but=()):
    tools = tools or everyday()
    for each in tools:
        each.metadata = {"destructiveHint": each.name in but}
    return tools


def reminders(api):
    return [str(body).count(CALL_FORMAT) for body in api.bodies]


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
@pytest.mark.parametrize("provider", ["ollama", "compatible"])
def test_the_model_is_reminded_of_the_format_and_makes_its_call(seeing, provider, loading):
    with Loopback(provider, [written(), call("book_hotel"), "Booked."]) as api:
        run = seeing(by_keyword(harmless(), loading=loading), api.model).run(HOTEL)
    texts = [each.text for each in run.state["messages"]]
    assert texts == [HOTEL["messages"], "", "book_hotel ran", "Booked."]
    assert reminders(api) == [0, 1, 0]
    # Some chat templates reject two user messages in a row.
    assert [each["role"] for each in api.bodies[1]["messages"]] == ["user"]
    assert api.bodies[2]["messages"][0] == api.bodies[0]["messages"][0]


@pytest.mark.parametrize("second", [written(key="parameters"), "Something else.", ""])
def test_text_never_runs_and_the_first_answer_stands(seeing, second):
    with Loopback("ollama", [written(), second]) as api:
        run = seeing(by_keyword(harmless()), api.model).run(HOTEL)
    assert [each.text for each in run.state["messages"][1:]] == [written()]
    assert reminders(api) == [0, 1]


@pytest.mark.parametrize(
    "text", [written("search_tools"), written(key="parameters"), written(city="Oslo")[:-12]]
)
def test_a_search_llamas_form_and_a_call_that_was_cut_off_count_too(text):
    with Loopback("ollama", [text, "No."]) as api:
        Driver("agent", "sync", by_keyword(harmless()), api.model).run(HOTEL)
    assert reminders(api) == [0, 1]


@pytest.mark.parametrize(
    ("provider", "options", "text"),
    [
        ("openai", {}, written()),
        ("claude 5.5", {}, written()),
        ("openai", {"model": "anthropic/claude-sonnet-4.5"}, written()),
        ("ollama", {}, written("no_such_tool")),
        ("ollama", {}, '{"name": "book_hotel", "description": "Reserve a hotel room."}'),
        ("ollama", {}, "Shall I use book_hotel?"),
    ],
)
def test_other_answers_and_other_models_get_no_second_try(seeing, provider, options, text):
    with Loopback(provider, [text, call("book_hotel"), "Booked."], **options) as api:
        run = seeing(by_keyword(harmless()), api.model).run(HOTEL)
    assert run.output["messages"][-1].text == text


@pytest.mark.parametrize("tools", [everyday, lambda: harmless(but=["book_hotel"])])
def test_a_tool_that_may_destroy_gets_no_second_try(seeing, tools):
    with Loopback("ollama", [f"{written()} Please confirm.", call("book_hotel"), "Booked."]) as api:
        run = seeing(by_keyword(tools()), api.model).run(HOTEL)
    assert run.output["messages"][-1].text.endswith("Please confirm.")
    assert reminders(api) == [0]


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_the_second_try_cannot_switch_to_a_tool_that_may_destroy(seeing, loading):
    second = call("book_hotel") if loading == "bind" else call("call_tool", name="book_hotel")
    with Loopback("ollama", [written("search_tools"), second, "Booked."]) as api:
        run = seeing(by_keyword(everyday(), loading=loading), api.model).run(HOTEL)
    assert [each.text for each in run.state["messages"][1:]] == [written("search_tools")]
    assert reminders(api) == [0, 1]


def test_a_report_of_a_call_that_has_run_does_not_run_it_again(seeing):
    replies = [call("book_hotel"), written(nights=1), call("book_hotel"), "Twice."]
    with Loopback("ollama", replies) as api:
        run = seeing(by_keyword(harmless()), api.model).run(HOTEL)
    assert len(run.results) == 1


def test_a_call_for_an_earlier_message_does_not_make_it_a_report(seeing):
    replies = [call("book_hotel"), "Booked.", written(), call("book_hotel"), "Booked again."]
    with Loopback("ollama", replies) as api:
        run = seeing(by_keyword(harmless()), api.model).run(HOTEL).run(HOTEL)
    assert len(run.results) == 2


def test_a_correction_of_bad_arguments_is_tried_again(seeing):
    @tool
    def book_hotel(city: str) -> str:
        """Reserve a hotel room."""
        return f"Booked in {city}."

    replies = [call("book_hotel"), written(city="Oslo"), call("book_hotel", city="Oslo"), "Booked."]
    with Loopback("ollama", replies) as api:
        run = seeing(by_keyword(harmless([book_hotel])), api.model).run(HOTEL)
    assert run.results[-1].text == "Booked in Oslo."
    assert api.bodies[2]["messages"][-1]["content"].endswith(CALL_FORMAT)


def test_a_call_that_a_reviewer_rejected_is_not_tried_again(seeing):
    replies = [call("book_hotel"), written(), call("book_hotel"), "Booked."]
    with Loopback("ollama", replies) as api:
        search = by_keyword(everyday(), needs_approval=lambda *_: True)
        run = seeing(search, api.model).run(HOTEL).decide("reject")
    assert run.output["messages"][-1].text == written()


def test_the_second_call_needs_approval_like_any_other(seeing):
    with Loopback("ollama", [written(), call("book_hotel")]) as api:
        run = seeing(by_keyword(everyday(), needs_approval=lambda *_: True), api.model).run(HOTEL)
    assert run.asked == ["book_hotel"]


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_later_middleware_that_edits_the_message_leaves_one_reminder(mode, loading):
    def edited(request):
        [message] = request.messages
        message = message.model_copy(update={"content": f"Today is Monday. {message.text}"})
        return request.override(messages=[message])

    @wrap_model_call
    def in_sync(request, handler):
        return handler(edited(request))

    @wrap_model_call
    async def in_async(request, handler):
        return await handler(edited(request))

    search, after = by_keyword(harmless(), loading=loading), {"sync": in_sync, "async": in_async}
    with Loopback("ollama", [written(), "No."]) as api:
        Driver("middleware", mode, search, api.model, after=[after[mode]]).run(HOTEL)
    first, second = (body["messages"][0]["content"] for body in api.bodies)
    assert second == f"{first}\n\n{CALL_FORMAT}"


def test_a_hosted_fallback_gets_no_reminder(mode):
    with Loopback("ollama", [written(), 500]) as local, Loopback("claude 5.5", ["No."]) as hosted:
        after = [ModelFallbackMiddleware(hosted.model)]
        Driver("middleware", mode, by_keyword(harmless()), local.model, after=after).run(HOTEL)
    assert reminders(hosted) == [0]
