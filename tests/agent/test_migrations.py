"""Threads that 0.1.0 stored while they were paused, and threads that began without us."""

import json
import lzma
import re
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, find, use, with_middleware
from ..on_disk import OnDisk
from ..samples import ROOT, make
from ..stored import threads
from ..stored.conversations import CONVERSATIONS
from ..stored.threads import THREADS, wipe


@pytest.fixture(scope="module")
def conversations():
    return lzma.decompress((ROOT / "tests/stored/conversations-1.sqlite.xz").read_bytes())


@pytest.fixture
def reopen(conversations, tmp_path, ran):
    """Yield a driver of a stored conversation, and a server that has 0.1.0's last request."""
    file = tmp_path / "conversations.sqlite"
    file.write_bytes(conversations)

    @contextmanager
    def reopen(conversation, mode, replies):
        thread = str(conversation)
        with closing(sqlite3.connect(file)) as database:
            [[sent]] = database.execute("SELECT body FROM last_requests WHERE thread = ?", [thread])
        with conversation.api(replies) as api:
            api.bodies.append(json.loads(sent))
            run = OnDisk(Driver("agent", mode, [], api.model), file, thread)
            yield conversation.build(run, ran), api

    yield reopen
    file.unlink()


@pytest.fixture
def go_on(reopen):
    """Resume a conversation, add a turn that calls two tools unsearched, and return the server."""

    def go_on(conversation, mode):
        replies = [call("alt_1_wipe", n=1)] if conversation.pause == "after a search" else []
        replies += ["Wiped.", [call("clock", n=2), call("alt_1_wipe", n=3)], "Wiped again."]
        with reopen(conversation, mode, replies) as (run, api):
            assert run.finish().output["messages"][-1].text == "Wiped."
            run.run({"messages": [("user", "Again.")]}).finish(resume=False)
            assert run.output["messages"][-1].text == "Wiped again."
        return api

    return go_on


@pytest.mark.parametrize("conversation", CONVERSATIONS, ids=str)
def test_a_conversation_runs_the_right_tool_once_and_goes_on(go_on, ran, conversation, mode):
    api = go_on(conversation, mode)
    has_run = conversation.pause == "beside a finished call"
    assert sorted(ran) == [("clock", 2), *[("prod", 1)] * (not has_run), ("prod", 3)]
    assert json.dumps(api.bodies[-1]).count("prod did 1") == 1


def can_be_left(conversation):
    """`tools_for` cannot answer an open call, unless that is left behind in a subgraph."""
    is_asking = conversation.pause in ("in our approval", "in a review")
    return conversation.pause == "nested" or (is_asking and conversation.way != "node")


@pytest.mark.parametrize("conversation", [*filter(can_be_left, CONVERSATIONS)], ids=str)
def test_after_a_new_message_a_conversation_has_its_first_turns_tool(reopen, ran, conversation):
    """A nested agent starts afresh, so only the stored messages can tell it of that tool."""
    with reopen(conversation, "sync", [call("look", n=4), "Looked."]) as (run, _):
        run.run({"messages": [("user", "Just look.")]})
    assert ran == [("look", 4)]


# `tools_for` stores nothing about a request, so it cannot repeat an earlier release's wording.
APPEND_ONLY = [each for each in CONVERSATIONS if each.mode != "bind" and each.way != "node"]


def most_repeated_definition(body):
    described = re.findall(r"description\W+(?:prod\W+)?(The \w+ tool of \w+)", json.dumps(body))
    return max(Counter(described).values())


@pytest.mark.parametrize("conversation", APPEND_ONLY, ids=str)
def test_a_conversations_new_requests_extend_one_another_and_repeat_nothing(go_on, conversation):
    api = go_on(conversation, "sync")
    del api.bodies[0]
    assert api.only_grew()
    # Under dispatch, the release stored definitions in search results, which are sent as they are.
    if (conversation.mode, conversation.pause) != ("dispatch", "after a tool came back"):
        assert most_repeated_definition(api.bodies[-1]) == 1


@pytest.fixture
def resume(tmp_path, ran):
    file = tmp_path / "threads.sqlite"
    file.write_bytes(lzma.decompress((ROOT / "tests/stored/threads-1.sqlite.xz").read_bytes()))

    def resume(thread, decision, model):
        with SqliteSaver.from_conn_string(str(file)) as saver:
            graph, config = (
                threads.agent(thread, model, saver, ran),
                {"configurable": {"thread_id": thread}},
            )
            answer = decision if "per call" in thread else {"decisions": [decision]}
            is_asking = graph.get_state(config).interrupts
            return graph.invoke(Command(resume=answer) if is_asking else None, config)

    return resume


@pytest.mark.parametrize("thread", THREADS)
def test_it_resumes_on_the_right_tool_and_goes_on(resume, ran, thread):
    loading = thread.split(":")[0]
    model = ScriptedModel(replies=[use(loading, "alt_1_wipe", n=2), "ok"])
    resume(thread, {"type": "approve"}, model)
    assert ran[0] == ("b", 1) and "prepared" not in ran
    written = model.requests[0].messages[3].tool_calls[0]
    assert written == use(loading, "alt_1_wipe", n=1) | {"id": written["id"]}
    if "sub-agent" not in thread:
        assert len(ran) == 1
        assert resume(thread, {"type": "approve"}, model)["messages"][-1].text == "ok"
    assert ran == [("b", 1), ("b", 2)]


@pytest.mark.parametrize(
    "thread", [each for each in THREADS if "approval" in each or "guard" in each]
)
def test_an_edit_under_the_name_that_the_request_showed_reaches_the_same_tool(resume, ran, thread):
    shown = "wipe" if "guard" in thread else "alt_1_wipe"
    edit = {"type": "edit", "edited_action": {"name": shown, "args": {"n": 7}}}
    resume(thread, edit, ScriptedModel(replies=["ok"]))
    assert ran == [("b", 7)]


def test_the_upgrade_step_resumes_a_thread_that_stopped_at_a_step_that_is_gone(ran):
    tools = [wipe("wipe", "a", ran), wipe("alt_1_wipe", "b", ran)]
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    options = {"before": [HumanInTheLoopMiddleware({"wipe": True})], "checkpointer": saver}
    # A policy that never asks gives the graph the step that 0.1.0 always had.
    search = by_keyword(tools, needs_approval=lambda tool, runtime: False)
    replies = [find("alt_1_wipe"), call("alt_1_wipe", n=1)]
    old = Driver("middleware", "sync", search, replies, **options)
    step = ["ToolIndexMiddleware.after_model"]
    old.run(interrupt_before=step).run(None, interrupt_before=step)
    new = Driver("middleware", "sync", by_keyword(tools), ["ok"], **options)
    assert new.graph.get_state(config).next == ()
    new.graph.update_state(config, None, as_node="model")
    assert new.run(None).output["__interrupt__"] and ran == []
    new.decide("approve")
    assert ran == [("b", 1)]


@pytest.fixture(params=["batched", "per_call"])
def upgraded(request, agent, side):
    """A thread that was paused on a call, in an app that has since got the middleware."""

    def start(old, search, **options):
        def guard():
            return [HumanInTheLoopMiddleware({old.name: True}, interrupt_mode=request.param)]

        run = agent(search, [call(old.name, sum=5), "ok"])
        saver = run.graph.checkpointer
        run.graph = create_agent(run.model, [old], middleware=guard(), checkpointer=saver)
        assert run.run().output["__interrupt__"]
        options |= {side: guard(), "checkpointer": saver}
        run.graph = with_middleware(run.model, search, **options)
        return run

    return start


def answer(run, decision):
    [question] = run.output["__interrupt__"]
    is_batch = "action_requests" in question.value
    return run.run(Command(resume={"decisions": [decision]} if is_batch else decision))


def approve(run):
    return answer(run, {"type": "approve"})


@pytest.mark.parametrize("place", ["index", "both", "agent", "always"])
def test_an_approved_call_runs(upgraded, ran, place):
    pay = make("pay", ran=ran)
    indexed = [pay] if place in ("index", "both") else []
    search = by_keyword(indexed, always=[pay] if place == "always" else [])
    run = approve(upgraded(pay, search, tools=[pay] if place in ("agent", "both") else []))
    assert ran == [("pay", {"sum": 5})] and run.output["messages"][-1].text == "ok"


@pytest.mark.parametrize("old_name", ["pay", "bank_pay"])
def test_it_finds_a_servers_tool_by_the_name_that_another_client_gave_it(upgraded, ran, old_name):
    index = ToolIndex(strategy="keyword")
    index.set_server("bank", [make("pay", ran=ran)])
    approve(upgraded(make(old_name), ToolSearch(index)))
    assert ran == [("pay", {"sum": 5})]


def test_the_agents_own_tool_runs_and_not_a_namesake(upgraded, ran, twins):
    own = make("wipe", "Our own.")
    run = approve(upgraded(own, by_keyword(twins), tools=[own]))
    assert ran == [] and run.results[0].text == "wipe ran"


def test_a_name_that_two_servers_have_runs_neither(upgraded, ran, twins):
    run = approve(upgraded(make("wipe"), by_keyword(twins)))
    assert ran == [] and "not certain" in run.results[0].text


def test_a_servers_tool_does_not_run_while_another_server_has_yet_to_list(upgraded, ran):
    index = ToolIndex(strategy="keyword")
    index.set_server("staging", [make("wipe", ran=ran)])
    awaited = core_of(index).register("prod", None)
    run = approve(upgraded(make("wipe"), ToolSearch(index)))
    assert awaited.is_awaited and ran == [] and "not certain" in run.results[0].text


def test_allow_holds(upgraded, ran):
    pay = make("pay", ran=ran)
    run = approve(upgraded(pay, by_keyword([pay], allow=lambda *_: False), tools=[pay]))
    assert ran == [] and run.results[0].status == "error"


@pytest.mark.parametrize("last", ["approve", "reject"])
def test_a_new_needs_approval_asks_and_does_not_refuse(upgraded, ran, last):
    pay = make("pay", ran=ran)
    run = approve(upgraded(pay, by_keyword([pay], needs_approval=lambda *_: True)))
    assert run.asked == ["pay"] and ran == []
    while "__interrupt__" in answer(run, {"type": last}).output:
        assert ran == []
    assert ran == ([("pay", {"sum": 5})] if last == "approve" else [])


def test_a_history_that_ends_with_a_direct_result_still_goes_to_the_model(agent):
    made = {"role": "ai", "content": "", "tool_calls": [{**call("pay"), "id": "1"}]}
    history = [("user", "Hi."), made, {"role": "tool", "content": "paid", "tool_call_id": "1"}]
    run = agent(by_keyword([make("pay", return_direct=True)]), ["ok"]).run({"messages": history})
    assert run.output["messages"][-1].text == "ok"
