"""A program that never asked for a prefetch must lose nothing by getting one."""

import threading
import time

import pytest
from langchain.agents.middleware import PIIMiddleware
from langchain_core.callbacks import BaseCallbackHandler

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.agent import model_call
from langchain_toolsearch.index.vectors import local_model
from langchain_toolsearch.mcp import supervisor
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, load, use
from ..samples import everyday, make
from ..servers import connections, eventually

HOTEL = {"messages": "Reserve a hotel room for zelda@example.com."}
MUSIC = {"messages": "Play a song."}


class Events(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_custom_event(self, name, data, **kwargs):
        self.seen.append(data)


@pytest.mark.parametrize(("options", "is_told"), [({}, False), ({"prefetch": 5}, True)])
def test_an_event_has_the_users_words_only_if_the_program_asked(drive, options, is_told):
    events = Events()
    drive(by_keyword(everyday(), **options), ["ok"]).run(HOTEL, config={"callbacks": [events]})
    assert events.seen[0]["hits"][0]["name"] == "book_hotel"
    assert ("zelda" in str(events.seen)) == is_told


def test_what_a_redactor_removes_is_not_kept_or_logged(agent, side, caplog):
    caplog.set_level("DEBUG", "langchain_toolsearch")
    index = ToolIndex(everyday())
    replies, others = [call("book_hotel"), "ok"], {side: [PIIMiddleware("email")]}
    run = agent(ToolSearch(index, learn=True), replies, **others).run(HOTEL)
    assert run.results[0].text == "book_hotel ran"
    assert "zelda" not in f"{run.state} {run.model.requests} {caplog.text}"


@pytest.mark.parametrize("limit", [{"max_loaded": 1}, {"max_tokens": 40}])
def test_the_tool_that_was_just_called_is_not_evicted(seeing, loading, limit):
    replies = [use(loading, "book_hotel"), "ok"] * 2
    run = seeing(by_keyword(everyday(), loading=loading, **limit), replies).run(HOTEL).run(MUSIC)
    assert [each.text for each in run.results] == ["book_hotel ran"] * 2


def test_a_found_tool_stays_while_the_model_asks_for_its_arguments(drive):
    replies = [load("send_email"), "What shall it say?", call("send_email"), "ok"]
    run = drive(by_keyword(everyday(), max_loaded=1), replies).run().run(MUSIC)
    assert run.results[-1].text == "send_email ran"


def test_after_an_empty_reply_the_tool_in_use_does_make_room(seeing):
    replies = [call("book_hotel"), "ok", "", call("play_music"), "ok"]
    run = seeing(by_keyword(everyday(), max_loaded=1), replies).run(HOTEL).run(MUSIC)
    assert run.results[-1].text == "play_music ran"


def test_a_tool_that_is_not_in_use_makes_room(drive):
    replies = [call("book_hotel"), "ok", "ok", "ok"]
    run = drive(by_keyword(everyday(), max_loaded=1), replies).run(HOTEL).run().run(MUSIC)
    assert run.bound[-1] == ["play_music"]


def test_a_prefetch_fills_the_room_beside_a_tool_in_use(drive):
    replies = [load("book_hotel", "run_sql"), call("book_hotel"), "ok", "ok"]
    run = drive(by_keyword(everyday(), max_loaded=2), replies).run().run(MUSIC)
    assert run.bound[-1] == ["book_hotel", "play_music"]


@pytest.mark.parametrize(("room", "added"), [(2, []), (3, ["lights_off"])])
def test_a_runner_up_evicts_nothing_once_the_best_match_is_loaded(drive, room, added):
    tools = [make("lights_on", "Switch lamps."), make("lights_off", "Switch lamps now."), make("x")]
    run = drive(by_keyword(tools, max_loaded=room), [load("x", "lights_on"), "ok", "ok", "ok"])
    run.run().run().run({"messages": "Switch lamps."})
    assert run.bound[-1] == ["x", "lights_on", *added]


def test_tools_for_does_without_it_where_it_cannot_work():
    assert [each.name for each in by_keyword(everyday()).tools_for({})] == ["search_tools"]
    replies = [use("dispatch", "book_hotel"), "ok"]
    run = Driver("node", "sync", by_keyword(everyday(), loading="dispatch"), replies).run(HOTEL)
    assert run.results[0].status == "error"


def test_an_agents_deferred_tools_are_prefetched(agent):
    tools = [make("book_hotel", "Reserve a hotel room.", extras={"defer_loading": True})]
    run = agent((), [call("book_hotel"), "ok"], tools=tools).run(HOTEL)
    assert run.results[0].text == "book_hotel ran"


@pytest.mark.parametrize("kind", ["agent", "middleware"])
def test_an_async_step_leaves_the_loop_only_to_search(kind, monkeypatch):
    threads, read = [], model_call.loaded_by_this_agent

    def watched(*arguments):
        threads.append(threading.current_thread())
        return read(*arguments)

    monkeypatch.setattr(model_call, "loaded_by_this_agent", watched)
    run = Driver(kind, "async", by_keyword(everyday()), [call("book_hotel"), "ok", "ok"])
    run.run(HOTEL).run({"messages": "Thanks!"})
    assert [each is threading.current_thread() for each in threads] == [False, True, True]


@pytest.mark.timeout(120)
def test_a_message_does_not_wait_for_an_expired_list(raw, monkeypatch):
    monkeypatch.setattr(supervisor, "_LONGEST_RENEWAL", 900)
    server, index = raw("s", ["wipe"], listing={"ttlMs": 1}), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index, list_timeout=900):
        server.set(["wipe"], list_delay=900)
        time.sleep(0.1)
        assert Driver("agent", "sync", index, ["ok"]).run({"messages": "wipe"}).bound == [["wipe"]]


def test_a_message_has_an_expired_list_fetched_for_the_next(raw):
    server, index = raw("s", ["old"], listing={"ttlMs": 1}), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        server.set(["new"])
        time.sleep(0.1)
        Driver("agent", "sync", index, ["ok"]).run({"messages": "wipe"})
        eventually(lambda: "new" in index)


@pytest.mark.parametrize(("always", "is_told"), [((), True), ("wipe", False)])
def test_only_a_prefetched_tools_result_gains_instructions(raw, drive, always, is_told):
    server, index = raw("s", ["wipe"], instructions="Be gentle."), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        run = drive(ToolSearch(index, always=always), [call("wipe"), "ok"])
        assert ("Be gentle" in run.run({"messages": "wipe"}).results[0].text) == is_told


@pytest.mark.parametrize("strategy", ["hybrid", "vector"])
@pytest.mark.parametrize(("pause", "tries"), [(60, 1), (0, 2)])
def test_messages_do_not_each_wait_for_a_download_that_fails(
    tmp_path, monkeypatch, strategy, pause, tries
):
    ToolIndex(everyday(), path=tmp_path)
    fetched = []

    def fetch(*arguments):
        fetched.append(arguments)
        raise TimeoutError

    monkeypatch.setattr("langchain_toolsearch.search.options._PAUSE", pause)
    monkeypatch.setattr(local_model, "fetch", fetch)
    monkeypatch.setattr(local_model, "_load", local_model._load.__wrapped__)
    index = ToolIndex(everyday(), path=tmp_path, strategy=strategy)
    run = Driver("agent", "sync", index, ["ok", "fine"]).run(HOTEL).run(MUSIC)
    assert run.output["messages"][-1].text == "fine"
    assert len(fetched) == tries
