"""What a long thread sends and stores, with the real clients on servers that check requests."""

import json
import re
from collections import Counter
from itertools import dropwhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelFallbackMiddleware,
    wrap_model_call,
)
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import SEEING, Driver, by_keyword, load
from ..providers.loopback import GROWING, HOSTED_CLAUDE, Loopback
from ..samples import make

TOPICS = ["mail", "calendar", "files", "tickets", "billing", "music"]
ACTIONS = ["list", "create", "update", "delete", "share"]
NAMES = [f"{action}_{topic}" for topic in TOPICS for action in ACTIONS]
THINKING = ["claude 5.5", "claude elsewhere", *HOSTED_CLAUDE]


def marked(name, ran=None, version=0):
    """A tool of a usual size, whose schema has a mark that only its definition shows."""
    argument = {"type": "string", "description": f"<<{name} {version}>>" + " word" * 150}
    schema = {"type": "object", "properties": {"text": argument}}
    return make(name, name.replace("_", " "), schema=schema, ran=ran)


def catalog(ran=None):
    return [marked(name, ran) for name in NAMES]


def definitions(body):
    """How often the request holds each definition, by name and version."""
    return Counter(re.findall(r"<<(\w+ \d+)>>", json.dumps(body)))


def defined(body):
    return {mark.split()[0] for mark in definitions(body)}


def most_copies(api):
    return max(count for body in api.bodies for count in [0, *definitions(body).values()])


def shortening(shorten, name="shortening"):
    @wrap_model_call(name=name)
    def middleware(request, handler):
        return handler(request.override(messages=shorten(request.messages)))

    return middleware


def last_seven(messages):
    last = messages[-7:]
    return last[next(at for at, each in enumerate(last) if each.type == "human") :]


def first_and_last_three(messages):
    return [messages[0], *dropwhile(lambda each: each.type == "tool", messages[1:][-3:])]


def with_a_reminder(messages):
    def edited(message):
        text = f"{message.text}\nBe brief."
        return message.model_copy(update={"content": [{"type": "text", "text": text}]})

    return [edited(each) if each.type in ("human", "tool") else each for each in messages]


def clearing():
    return ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=2)])


def use_each(api, run, names):
    for name in names:
        api.script([load(name), call(name), "ok"])
        run.run({"messages": f"Use {name}."})


@pytest.mark.parametrize("provider", GROWING)
def test_returning_to_a_topic_sends_no_definition_again(provider, ran):
    with Loopback(provider, []) as api:
        run = Driver("middleware", "sync", by_keyword(catalog(ran), prefetch=5), api.model)
        for topic in TOPICS * 8:
            api.script([call(f"list_{topic}"), "ok"])
            run.run({"messages": topic})
    assert len(ran) == 48
    assert definitions(api.bodies[-1]) == {f"{name} 0": 1 for name in NAMES}
    assert api.only_grew()


@pytest.mark.parametrize("provider", GROWING)
def test_an_evicted_tool_stays_in_sight_and_is_refused_until_it_is_loaded(seeing, provider, ran):
    replies = [load("list_mail"), load("list_music"), call("list_mail"), "ok"]
    with Loopback(provider, replies) as api:
        run = seeing(by_keyword(catalog(ran), max_loaded=1), api.model).run()
        assert ran == []
        use_each(api, run, ["list_mail"])
    assert ran == [("list_mail", {})]
    assert "tool_removal" not in json.dumps(api.bodies[-1])
    assert most_copies(api) == 1


@pytest.mark.parametrize("max_loaded", [1, 2], ids=["evicted", "loaded"])
def test_a_hidden_tool_is_withdrawn_and_comes_back_without_its_definition(seeing, max_loaded):
    hidden = set()
    search = by_keyword(catalog(), max_loaded=max_loaded, allow=lambda t, _: t.name not in hidden)
    with Loopback("claude 5.5", [load("list_mail"), load("list_music"), "ok", "ok"]) as api:
        run = seeing(search, api.model).run()
        hidden.add("list_mail")
        run.run()
        assert api.tools[-1] == ["search_tools", "list_music"]
        hidden.clear()
        use_each(api, run, ["list_mail"])
    assert "list_mail" in api.tools[-1]
    assert most_copies(api) == 1
    assert api.only_grew()


def test_a_fallback_on_the_event_loop_does_not_wait_for_an_async_allow():
    async def allow(tool, runtime):
        return True

    replies = [load("share_billing"), load("list_music"), "ok"]
    with Loopback("openai", [400] * 3) as broken, Loopback("claude 5.5", replies) as api:
        search = by_keyword(catalog(), max_loaded=1, allow=allow)
        after = [ModelFallbackMiddleware(api.model)]
        Driver("middleware", "async", search, broken.model, after=after).run()
    assert "list_music" in api.tools[-1]


@pytest.mark.parametrize("provider", GROWING)
@pytest.mark.parametrize("loading", ["auto", "dispatch"])
@pytest.mark.parametrize("shortener", ["context editing", "window"])
def test_after_shortening_only_loaded_tools_come_back(provider, loading, shortener, side, ran):
    other = clearing() if shortener == "context editing" else shortening(last_seven)
    search = by_keyword(catalog(ran), max_loaded=3, loading=loading, prefetch=0)
    with Loopback(provider, []) as api:
        run = Driver("middleware", "sync", search, api.model, **{side: [other]})
        use_each(api, run, NAMES[:8])
    assert len(ran) == 8
    # One more may have been evicted since the history last changed.
    assert set(NAMES[5:8]) <= defined(api.bodies[-1]) <= set(NAMES[4:8])
    assert most_copies(api) == 1


@pytest.mark.parametrize("shortener", [None, "context editing", "window"])
def test_a_thread_stores_each_definition_once_and_little_else(shortener, side):
    others = {"context editing": [clearing()], "window": [shortening(last_seven)], None: []}

    def stored(loading):
        with Loopback("openai", []) as api:
            search = by_keyword(catalog(), loading=loading)
            run = Driver("middleware", "sync", search, api.model, **{side: others[shortener]})
            use_each(api, run, NAMES[:5] * 5)
        return JsonPlusSerializer().dumps_typed(run.state["messages"])[1]

    dispatched = stored("dispatch")
    assert dispatched.count(b" 0>> word") == 5
    assert len(dispatched) < 1.3 * len(stored("bind"))


@pytest.mark.parametrize("provider", THINKING)
@pytest.mark.parametrize("shorten", [last_seven, first_and_last_three])
def test_thinking_that_followed_another_history_is_left_out(provider, shorten, side, ran):
    with Loopback(provider, ["Hello."]) as api:
        others = {side: [shortening(shorten)]}
        run = Driver("middleware", "sync", by_keyword(catalog(ran)), api.model, **others).run()
        use_each(api, run, NAMES[:3])
    assert len(ran) == 3


@pytest.mark.parametrize("provider", ["claude 5.5", "claude elsewhere", "converse", "openrouter"])
def test_thinking_is_kept_before_a_cut_and_from_the_next_reply_on(provider):
    with Loopback(provider, ["Hello."]) as api:
        run = Driver("nodes", "sync", by_keyword(catalog()), api.model).run()
        use_each(api, run, NAMES[:2])
        run.update_state({"messages": [RemoveMessage(m.id) for m in run.state["messages"][2:8]]})
        use_each(api, run, NAMES[2:3])
    thoughts = [json.dumps(body).count('"signature"') for body in api.bodies[-3:]]
    assert thoughts == [1, 2, 3]


@pytest.mark.parametrize("provider", GROWING)
def test_middleware_that_rewrites_every_message_keeps_the_prefix(provider, side, ran):
    with Loopback(provider, []) as api:
        search, others = by_keyword(catalog(ran), prefetch=1), {side: [shortening(with_a_reminder)]}
        use_each(api, Driver("middleware", "sync", search, api.model, **others), NAMES[:3])
    assert len(ran) == 3
    assert most_copies(api) == 1
    assert api.only_grew()


@pytest.mark.parametrize("provider", GROWING)
def test_a_later_trim_that_counts_our_messages_leaves_no_result_without_its_call(provider, ran):
    after = [shortening(lambda m: [m[0], *m[1:][-2:]])]
    with Loopback(provider, [load(NAMES[0]), load(NAMES[1]), call(NAMES[0]), "ok"]) as api:
        Driver("middleware", "sync", by_keyword(catalog(ran)), api.model, after=after).run()
    assert ran == [(NAMES[0], {})]
    assert all("Loaded. Call" in str(body) for body in api.bodies[1:3])


def test_a_message_that_later_middleware_replaces_has_the_definitions_once():
    def replacing(messages):
        return [*messages[:-1], HumanMessage(f"{messages[-1].text} Be brief.")]

    with Loopback("claude elsewhere", []) as api:
        others = {
            "before": [shortening(lambda messages: [*messages, HumanMessage("Be kind.")], "first")],
            "after": [shortening(replacing, "second")],
        }
        run = Driver("middleware", "sync", by_keyword(catalog()), api.model, **others)
        use_each(api, run, NAMES[:5])
    assert definitions(api.bodies[-1]) == {f"{name} 0": 1 for name in NAMES[:5]}


def test_a_cache_marker_on_the_agents_own_tool_is_no_new_definition():
    before = [AnthropicPromptCachingMiddleware(min_messages_to_cache=3)]
    with Loopback("claude 5.5", []) as api:
        options = {"before": before, "tools": [marked("list_mail")]}
        run = Driver("middleware", "sync", by_keyword(catalog(), prefetch=0), api.model, **options)
        use_each(api, run, ["list_music"])
    assert definitions(api.bodies[-1]) == {"list_mail 0": 1, "list_music 0": 1}


def test_a_thread_goes_on_when_the_message_that_stored_a_definition_is_deleted(ran):
    def from_the_second_turn(messages):
        return messages[6:] if len(messages) > 6 and NAMES[0] in messages[0].text else messages

    with Loopback("claude 5.5", []) as api:
        before = [shortening(from_the_second_turn)]
        run = Driver(
            "middleware", "sync", by_keyword(catalog(ran), prefetch=0), api.model, before=before
        )
        use_each(api, run, NAMES[:2])
        gone = [RemoveMessage(each.id) for each in run.state["messages"][:6]]
        api.script([call(NAMES[0]), "ok"])
        run.run({"messages": [*gone, HumanMessage("Again.")]})
    assert [name for name, _ in ran] == [NAMES[0], NAMES[1], NAMES[0]]
    assert definitions(api.bodies[-1]) == {f"{name} 0": 1 for name in NAMES[:2]}


def test_with_tools_for_a_search_quotes_a_definition_that_the_history_has_lost():
    with Loopback("openai", []) as api:
        run = Driver("node", "sync", by_keyword(catalog(), loading="dispatch"), api.model)
        use_each(api, run, ["list_mail"] * 2)
        assert run.results[2].text.endswith("- list_mail(text): as defined above.")
        run.update_state({"messages": [RemoveMessage(m.id) for m in run.state["messages"][:6]]})
        use_each(api, run, ["list_mail"])
    assert definitions(api.bodies[-1]) == {"list_mail 0": 1}


def test_with_tools_for_two_searches_of_one_turn_quote_a_definition_once():
    with Loopback("openai", [[load("list_mail"), load("list_mail", "list_music")], "ok"]) as api:
        Driver("node", "sync", by_keyword(catalog(), loading="dispatch"), api.model).run()
    assert definitions(api.bodies[-1]) == {"list_mail 0": 1, "list_music 0": 1}


FEW = st.sampled_from(NAMES[:4])
STEPS = st.tuples(
    st.sampled_from(["search", "search", "search twice", "call", "answer"]),
    FEW,
    st.sampled_from(["none", "none", "redefine", "remove", "hide"]),
    FEW,
)
OTHERS = {
    "none": list,
    "context editing": lambda: [clearing()],
    "cut": lambda: [
        shortening(lambda m: m[max(i for i, e in enumerate(m) if e.type == "human") :])
    ],
    "rewrite": lambda: [shortening(with_a_reminder)],
}


@pytest.mark.parametrize(
    ("provider", "loading"),
    [*((each, "auto") for each in GROWING), ("openai", "bind"), ("openai", "dispatch")],
)
def test_no_request_holds_a_definition_twice(provider, loading):
    kinds = ["middleware", *sorted(SEEING), *(["node"] if loading != "auto" else [])]

    @settings(max_examples=30)
    @given(
        st.sampled_from(kinds),
        st.lists(STEPS, min_size=3, max_size=12),
        st.sampled_from([0, 2, None]),
        st.sampled_from(sorted(OTHERS)),
        st.sampled_from(["before", "after"]),
    )
    def check(kind, steps, prefetch, other, side):
        index, hidden = ToolIndex(catalog()[:4], strategy="keyword"), set()

        def reply(at, act, name, change, changed):
            if change == "redefine":
                index.add([marked(changed, version=at + 1)])
            elif change == "remove":
                index.remove(changed)
            elif change == "hide":
                hidden.symmetric_difference_update({changed})
            twice = [load(name), load(name, NAMES[0])]
            return {"search": load(name), "search twice": twice, "call": call(name)}.get(act, "ok")

        api.bodies.clear()
        api.script([*(lambda _, s=(at, *s): reply(*s) for at, s in enumerate(steps)), "The end."])
        search = ToolSearch(
            index,
            always=NAMES[0],
            max_loaded=2,
            loading=loading,
            prefetch=None if kind == "node" and prefetch else prefetch,
            allow=lambda tool, _: tool.name not in hidden,
        )
        others = {side: OTHERS[other]()} if kind == "middleware" else {}
        run = Driver(kind, "sync", search, api.model, **others)
        while run.run({"messages": "mail"}).output["messages"][-1].text != "The end.":
            pass
        assert most_copies(api) == 1

    with Loopback(provider, []) as api:
        check()
