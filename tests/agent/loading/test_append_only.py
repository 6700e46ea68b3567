"""Each request extends the one before, with the real clients on servers that check it."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, RemoveMessage, trim_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.search import prompts

from ...agents import SEEING, Driver, by_keyword, load
from ...providers.loopback import GROWING, Loopback
from ...samples import everyday, make
from ...schema_samples import TEXT, with_property

every_way = pytest.mark.parametrize("provider", GROWING)
every_kind = pytest.mark.parametrize("kind", SEEING)


@every_way
@pytest.mark.parametrize("streamed", [False, True])
def test_the_whole_flow_with_default_options(seeing, provider, streamed, ran):
    first = [load("run_sql"), call("run_sql"), [load("read_file"), call("run_sql")], "Done."]
    with Loopback(provider, [*first, call("read_file"), "Done."]) as api:
        run = seeing(ToolIndex(everyday(ran), strategy="keyword"), api.model, system_prompt="Hi.")
        for _ in range(2):
            run.stream("messages") if streamed else run.run()
    assert [name for name, _ in ran] == ["run_sql", "run_sql", "read_file"]
    assert api.only_grew() and all(bool(body.get("stream")) == streamed for body in api.bodies)
    assert "Run a query against" in json.dumps(api.bodies[1])
    added = ["call_tool"] if provider == "claude elsewhere" else ["run_sql", "read_file"]
    assert api.tools[-1] == ["search_tools", *added]
    stored = run.state["messages"]
    assert {each.type for each in stored} == {"human", "ai", "tool"}
    assert "tool_addition" not in str(stored) and "additional_tools" not in str(stored)


def test_the_loopback_server_rejects_binding_once_the_model_has_thought():
    with Loopback("claude 5.5", [load("run_sql"), "ok"]) as api:
        run = Driver("agent", "sync", by_keyword(everyday(), loading="bind"), api.model)
        with pytest.raises(Exception, match="bound to a different conversation"):
            run.run()


@every_way
@every_kind
def test_through_changes_a_restart_and_an_upgrade(provider, kind, ran, monkeypatch):
    index, saver = ToolIndex(everyday(ran), strategy="keyword"), InMemorySaver()
    hidden = set()

    def turn(*replies):
        api.script([*replies, "ok"])
        options = {"always": ["read_file", "play_music"], "max_loaded": 2}
        search = ToolSearch(index, allow=lambda tool, _: tool.name not in hidden, **options)
        ran.clear()
        Driver(kind, "sync", search, api.model, checkpointer=saver).run()
        return [name for name, _ in ran]

    with Loopback(provider, []) as api:
        assert turn(load("run_sql", "book_hotel"), call("run_sql")) == ["run_sql"]
        assert turn(load("order_taxi"), call("book_hotel"), call("order_taxi")) == ["order_taxi"]

        index.add([make(n, schema=with_property(TEXT), ran=ran) for n in ("run_sql", "read_file")])
        index.set_server("maps", [make("route", ran=ran)])
        assert turn(call("run_sql", x="1"), call("read_file", x="2")) == ["run_sql", "read_file"]
        assert json.dumps(api.bodies[-3]).count("The tool r") == 2

        index.remove("order_taxi")
        hidden.add("play_music")
        assert turn(call("order_taxi"), call("play_music")) == []
        if provider == "claude 5.5":
            assert sorted(api.tools[-1]) == ["book_hotel", "read_file", "run_sql", "search_tools"]

        hidden.clear()
        monkeypatch.setattr(prompts, "search_description", lambda *_: "Worded anew.")
        monkeypatch.setattr(prompts, "READY_TO_DISPATCH", "Worded anew:")
        assert turn(load("route"), call("route"), call("play_music")) == ["route", "play_music"]
    assert api.only_grew()


NAMES = st.sampled_from(["one", "two", "three", "four"])
STEPS = st.tuples(
    st.sampled_from(["search", "search", "call", "answer", "say nothing"]),
    NAMES,
    st.sampled_from(["none", "none", "redefine", "remove", "hide", "join"]),
    NAMES,
)


@every_way
def test_any_searches_and_catalog_changes_keep_the_prefix(provider):
    @settings(max_examples=25)
    @given(
        st.sampled_from(sorted(SEEING)), st.lists(STEPS, max_size=10), st.sampled_from([0, 2, None])
    )
    def check(kind, steps, prefetch):
        index, hidden = ToolIndex(strategy="keyword"), set()
        index.add([make(name) for name in ("one", "two", "three")])

        def reply(at, act, name, change, other):
            if change == "redefine":
                index.add([make(other, f"Version {at}.")])
            elif change == "join":
                index.set_server(f"server{at}", [make(other)])
            elif change == "remove":
                index.remove(other)
            elif change == "hide":
                hidden.symmetric_difference_update({other})
            return {"search": load(name), "call": call(name), "answer": "ok"}.get(act, "")

        api.bodies.clear()
        api.script([*(lambda _, s=(at, *s): reply(*s) for at, s in enumerate(steps)), "The end."])
        options = {"always": "one", "max_loaded": 2, "prefetch": prefetch}
        search = ToolSearch(index, allow=lambda tool, _: tool.name not in hidden, **options)
        run = Driver(kind, "sync", search, api.model)
        while run.run({"messages": "two"}).output["messages"][-1].text != "The end.":
            pass
        # The server has checked each thinking block. An empty reply has none, and is left out.
        assert api.only_grew() or any(step[0] == "say nothing" for step in steps)

    with Loopback(provider, []) as api:
        check()


@every_way
@pytest.mark.parametrize("cut", ["all", "the start"])
def test_after_the_history_is_cut_loaded_tools_are_still_callable(seeing, provider, ran, cut):
    replies = [load("run_sql"), "ok", load("read_file"), "ok", call("run_sql"), "ok"]
    with Loopback(provider, replies) as api:
        run = seeing(by_keyword(everyday(ran)), api.model).run().run({"messages": "More."})
        kept = run.state["messages"][4:] if cut == "the start" else []
        run.run({"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept, HumanMessage("Go.")]})
    assert ran == [("run_sql", {})] and json.dumps(api.bodies[4]).count("Run a query against") == 1
    del api.bodies[:4]
    assert api.only_grew()


@every_way
@pytest.mark.parametrize("shortener", ["summary", "trim"])
def test_beside_middleware_that_shortens_the_history(provider, side, shortener, ran):
    @wrap_model_call
    def trim(request, handler):
        last = trim_messages(request.messages, max_tokens=6, token_counter=len, start_on="human")
        return handler(request.override(messages=last))

    summaries = ScriptedModel(replies=[f"Summary {n}." for n in range(9)])
    summary = SummarizationMiddleware(summaries, trigger=("messages", 6), keep=("messages", 3))
    replies = [load("run_sql"), "ok", *[call("run_sql"), "ok"] * 3]
    with Loopback(provider, replies) as api:
        options = {side: [summary if shortener == "summary" else trim]}
        run = Driver("middleware", "sync", by_keyword(everyday(ran)), api.model, **options)
        for turn in range(4):
            run.run({"messages": f"Request {turn}."})
    assert len(ran) == 3 and all("against the database" in str(body) for body in api.bodies[1:])


@every_way
@every_kind
def test_a_history_that_is_passed_in_by_hand_is_extended_too(provider, kind, ran):
    replies = [load("run_sql"), "ok", load("run_sql"), call("run_sql"), "ok"]
    with Loopback(provider, replies) as api:
        run = Driver(kind, "sync", by_keyword(everyday(ran)), api.model, checkpointer=None).run()
        run.run({"messages": [*run.output["messages"], HumanMessage("Again.")]})
    assert len(ran) == 1 and api.only_grew()


PAIRS = [
    ("claude 5.5", "responses"),
    ("claude 5.5", "openai"),
    ("claude 5.5", "claude elsewhere"),
    ("responses", "claude 5.5"),
    ("gemini", "claude 5.5"),
    ("claude elsewhere", "gemini"),
]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_fallback_switches_providers_in_mid_thread(agent, side, first, second, ran):
    main = [load("run_sql"), 400, 400, call("read_file"), call("run_sql"), 400]
    spare = [call("run_sql"), load("read_file"), "ok"]
    with Loopback(first, main) as one, Loopback(second, spare) as other:
        options = {side: [ModelFallbackMiddleware(other.model)]}
        run = agent(by_keyword(everyday(ran)), one.model, **options).run()
    assert [name for name, _ in ran] == ["run_sql", "read_file", "run_sql"]
    assert run.output["messages"][-1].text == "ok" and len(one.bodies) == 3
    assert "call_tool" in other.tools[0] or "run_sql" in other.tools[0]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_function_picks_the_model_and_the_prompt(first, second, ran):
    replies = iter([load("run_sql"), call("run_sql"), call("run_sql"), call("run_sql"), "ok"])
    with Loopback(first, replies) as one, Loopback(second, replies) as other:

        async def model(state, runtime):
            return (one, other)[len(state["messages"]) // 2 % 2].model

        def prompt(state, runtime):
            return f"Serve {runtime.context['user']}."

        run = Driver("nodes", "async", by_keyword(everyday(ran)), model, system_prompt=prompt)
        run.run(context={"user": "Ann"})
    assert len(ran) == 3 and "Serve Ann." in str(other.bodies[0])


def test_a_model_with_fallbacks_of_its_own_gets_a_way_that_all_take(ran):
    with (
        Loopback("claude 5.5", [load("run_sql"), 400, "ok"]) as one,
        Loopback("openai", [call("run_sql")]) as other,
    ):
        model = one.model.with_fallbacks([other.model])
        Driver("nodes", "sync", by_keyword(everyday(ran)), model).run()
    assert len(ran) == 1 and one.only_grew() and other.tools == [["search_tools", "call_tool"]]


def test_beside_anthropics_cache_markers_and_the_agents_own_tools(side, ran):
    tools, hidden = everyday(ran), set()
    search = by_keyword(tools, allow=lambda tool, _: tool.name not in hidden)
    own = [make("own", ran=ran), tools[0], make("run_sql", "Another.", ran=ran)]
    replies = [load("read_file"), call("read_file"), "ok", call("run_sql"), call("own"), "ok"]
    with Loopback("claude 5.5", replies) as api:
        options = {side: [AnthropicPromptCachingMiddleware()], "tools": own}
        run = Driver("middleware", "sync", search, api.model, system_prompt="Hi.", **options).run()
        hidden |= {"send_email", "run_sql"}
        run.run()
    assert [name for name, _ in ran] == ["read_file", "own"] and api.only_grew()
    assert api.tools[-1] == ["search_tools", "own", "read_file"]


@pytest.mark.parametrize("loading", ["auto", "dispatch"])
def test_beside_anthropics_cache_markers_with_no_tools_of_the_agents_own(agent, side, loading, ran):
    with Loopback("claude 5.5", [load("read_file"), call("read_file"), "ok"]) as api:
        search = by_keyword(everyday(ran), loading=loading)
        agent(search, api.model, **{side: [AnthropicPromptCachingMiddleware()]}).run()
    assert ran == [("read_file", {})]
    assert api.only_grew()
    assert all("cache_control" in body for body in api.bodies)


@pytest.mark.parametrize("output_version", [None, "v1", "v0"])
@pytest.mark.parametrize("target", ["run_sql", "read_file", "send_email"])
@pytest.mark.parametrize("provider", ["responses", "claude 5.5", "openai", "gemini", "ollama"])
@pytest.mark.parametrize("kind", ["nodes", "middleware"])
def test_every_providers_history_shows_what_a_reviewer_had_run(
    kind, provider, target, output_version, ran
):
    search = by_keyword(everyday(ran), always="send_email", needs_approval=lambda *_: True)
    replies = [load("run_sql", "read_file"), call("run_sql", q="drop it all"), "ok"]
    with Loopback(provider, replies, output_version=output_version) as api:
        edit = {"type": "edit", "edited_action": {"name": target, "args": {"q": "just look"}}}
        Driver(kind, "sync", search, api.model).run().decide(edit)
    sent = json.dumps(api.bodies[-1])
    assert ran == [(target, {"q": "just look"})] and "just look" in sent and "drop it" not in sent


def test_an_async_function_in_a_sync_run_is_an_error():
    async def prompt(state, runtime):
        await asyncio.sleep(0)

    with pytest.raises(TypeError, match="needs ainvoke"):
        Driver("nodes", "sync", by_keyword([]), ["ok"], system_prompt=prompt).run()
