"""The flow, against the node, the ready-made agent and the middleware, sync and async."""

import json
import re
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from langchain_toolsearch import SearchState, ToolIndex, ToolSearch, estimate_tokens
from langchain_toolsearch.scripted import call

from ..agents import by_keyword, find, load
from ..samples import VALID_NAME, everyday, make


def test_a_day_in_amsterdam(drive):
    @tool
    def weather(location: str) -> str:
        """获取指定地点的天气"""
        return f"{location}: 15 degrees"

    @tool
    def clothing(location: str) -> str:
        """获取指定地点正在营业的服装店"""
        return "Foo, Bar"

    @tool("currentTime")
    def current_time(location: str) -> str:
        """获取指定地点的当前日期和时间"""
        return "11:00"

    wanted = ["currentTime", "weather", "clothing"]
    queries = ["current time", "weather in Amsterdam", "clothing shops that are open"]
    search = ToolSearch([weather, clothing, current_time, *everyday()])
    calls = [call(name, location="Amsterdam") for name in wanted]
    run = drive(search, [[find(query) for query in queries], calls, "Wear a coat."]).run()

    assert run.bound[0] == []
    assert set(wanted) <= set(run.bound[1]) and len(run.bound[1]) <= 6
    assert [each.text for each in run.results[3:]] == ["11:00", "Amsterdam: 15 degrees", "Foo, Bar"]
    assert run.output["messages"][-1].text == "Wear a coat."


def test_always_tools_are_bound_and_callable_from_the_start(drive, ran):
    search = by_keyword(everyday(ran), always=["read_file", make("extra", ran=ran)])
    run = drive(search, [[call("read_file"), call("extra")], load("read_file"), "ok"]).run()
    assert run.bound == [["read_file", "extra"]] * 3
    assert sorted(ran) == [("extra", {}), ("read_file", {})]
    assert "ready to call" in run.results[-1].text


def test_two_searches_in_one_turn_both_load(drive):
    run = drive(by_keyword(everyday()), [[load("run_sql"), load("play_music")], "ok"]).run()
    assert run.bound[1] == ["run_sql", "play_music"]


def test_loaded_tools_outlast_the_history(drive):
    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    search = by_keyword([make("mail", schema=schema)])
    run = drive(search, [load("mail"), "ok", call("mail", to="x"), "ok"]).run()
    run.run({"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), HumanMessage("A summary.")]})
    assert len(run.model.requests[2].messages) == 1
    assert run.model.requests[2].tools[1]["parameters"] == schema
    assert [each.text for each in run.results] == ["mail ran"]


def test_a_loaded_tool_that_is_gone_is_reported(drive):
    search = by_keyword(everyday())
    run = drive(search, [load("run_sql", "read_file"), "ok", call("run_sql"), "ok"]).run()
    search.index.remove(["run_sql"])
    run.run()
    assert run.bound[2] == ["read_file"]
    assert "no longer available" in run.results[-1].text


@pytest.mark.parametrize("name", ["no_such_tool", "run_sql", "call_tool"])
def test_a_tool_that_is_not_loaded_does_not_run(drive, ran, name):
    [result] = drive(by_keyword(everyday(ran)), [call(name), "ok"]).run().results
    assert result.status == "error" and "Call search_tools" in result.text
    assert "send_email" not in result.text and ran == []


def test_injection_and_commands_work_as_in_a_tool_node(drive):
    @tool
    def inspect_all(
        note: str,
        runtime: ToolRuntime[dict],
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore],
    ) -> str:
        """Report what was injected."""
        store.put(("notes",), "last", {"note": note})
        return f"{runtime.context['user']} {len(state['messages'])}"

    @tool
    def command(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Return a command."""
        messages = [ToolMessage("commanded", tool_call_id=call_id), HumanMessage("extra")]
        return Command(update={"messages": messages})

    store = InMemoryStore()
    replies = [
        load("inspect_all", "command"),
        [call("inspect_all", note="hi"), call("command")],
        call("inspect_all", note=[5]),
        "ok",
    ]
    run = drive(by_keyword([inspect_all, command]), replies, store=store)
    run.run(context={"user": "ann"})
    assert list(run.model.requests[1].tools[1]["parameters"]["properties"]) == ["note"]
    assert [each.text for each in run.results[1:3]] == ["ann 4", "commanded"]
    assert store.get(("notes",), "last").value == {"note": "hi"}
    assert "extra" in [each.text for each in run.output["messages"]]
    assert run.results[3].status == "error" and "note" in run.results[3].text


def test_finding_tools_again_keeps_their_order_and_new_ones_go_last(drive):
    replies = [
        load("run_sql", "read_file"),
        load("read_file", "run_sql"),
        load("book_hotel", "run_sql"),
        "ok",
    ]
    run = drive(by_keyword(everyday()), replies).run()
    assert run.model.requests[1].tools == run.model.requests[2].tools
    assert run.bound[3] == ["run_sql", "read_file", "book_hotel"]
    assert run.results[1].text == "Already loaded and ready to call: read_file, run_sql."


def test_names_that_providers_reject_are_bound_under_valid_ones(drive, ran):
    odd = ["math.gcd", "math_gcd", "search_tools", "天气", "x" * 100]
    tools = [make(name, "", ran=ran) for name in odd]
    replies = [load(*odd), lambda request: [call(name) for name in request.names[1:]], "ok"]
    run = drive(by_keyword(tools), replies).run()
    request = run.model.requests[1]
    assert len(set(request.names)) == 6 and "math_gcd" in request.names
    assert all(
        re.fullmatch(VALID_NAME, each["name"]) and each["description"] for each in request.tools
    )
    assert [each.text for each in run.results[1:]] == [f"{name} ran" for name in odd]
    assert [each.name for each in tools] == odd


def test_an_always_tool_and_an_indexed_one_may_share_a_name(drive):
    search = by_keyword([make("wipe", server="db")], always=[make("wipe")])
    replies = [load("wipe"), lambda request: [call(name) for name in request.names[1:]], "ok"]
    run = drive(search, replies).run()
    assert [each.text for each in run.results[1:]] == ["wipe ran", "db:wipe ran"]


def test_a_call_beside_the_search_that_finds_it_is_told_to_try_again(drive, ran):
    replies = [[load("run_sql"), call("run_sql")], call("run_sql"), "ok"]
    run = drive(by_keyword(everyday(ran)), replies).run()
    assert "try again" in run.results[1].text and len(ran) == 1


def test_threads_do_not_share_what_they_loaded(drive, ran):
    run = drive(by_keyword(everyday(ran)), [load("run_sql"), "ok", call("run_sql"), "ok"])
    run.run(thread="a").run(thread="b")
    assert run.bound[2] == [] and ran == []


def test_the_tool_longest_unused_goes_first(drive):
    replies = [load("run_sql"), load("read_file"), call("run_sql"), load("book_hotel"), "ok"]
    run = drive(by_keyword(everyday(), max_loaded=2), replies).run()
    assert run.bound[-1] == ["run_sql", "book_hotel"]


def test_a_tool_that_is_being_called_is_never_evicted(drive):
    turn = [load("book_hotel", "book_flight"), call("run_sql")]
    replies = [load("run_sql"), load("read_file"), turn, "ok"]
    run = drive(by_keyword(everyday(), max_loaded=2), replies).run()
    assert run.bound[-1] == ["run_sql", "book_hotel"]
    assert "No room to load book_flight" in run.results[2].text


def test_parallel_searches_promise_only_what_gets_bound(drive):
    turn = [load("run_sql", "read_file"), load("book_hotel", "book_flight")]
    run = drive(by_keyword(everyday(), max_loaded=3), [turn, "ok"]).run()
    promised = re.findall(r"^- (\w+):", "\n".join(each.text for each in run.results), re.MULTILINE)
    assert promised == run.bound[1] == ["run_sql", "read_file", "book_hotel"]


def test_max_tokens_caps_the_loaded_definitions(drive):
    tools = [make(f"tool_{n}", "word " * 80) for n in "abc"] + [make("tool_big", "word " * 900)]
    search = by_keyword(tools, max_tokens=2 * estimate_tokens(tools[0]))
    run = drive(search, [load("tool_a", "tool_b"), load("tool_c"), load("tool_big"), "ok"]).run()
    assert run.bound[1:] == [["tool_a", "tool_b"], ["tool_a", "tool_c"], ["tool_a", "tool_c"]]
    assert "token limit" in run.results[-1].text


def test_at_most_128_tools_are_bound(drive):
    tools = [make(f"item_{n}", "Look up an item.") for n in range(300)]
    search = by_keyword(tools, always=["item_0", "item_1"], max_loaded=500)
    run = drive(search, [find("item", max_results=300), load("item_299"), "ok"]).run()
    assert len(run.model.requests[2].names) <= 128 and len(run.bound[1]) > 120
    assert "item_299" in run.bound[2]


def test_allow_hides_a_tool_from_search_binding_and_calling(drive, ran):
    seen = set()

    def allow(tool, runtime):
        seen.add(tool.name)
        return runtime.context["admin"] or tool.name == "read_notes"

    tools = [make(name, server="vault", ran=ran) for name in ("read_secrets", "unseal")]
    search = by_keyword([*tools, make("read_notes")], allow=allow, always=["unseal"])
    as_guest = [find("read secrets"), [call("read_secrets"), call("unseal")], "ok"]
    run = drive(search, [load("read_secrets"), "ok", *as_guest])
    run.run(context={"admin": True}).run(context={"admin": False})
    assert run.bound[1:4] == [["unseal", "read_secrets"], [], ["read_notes"]]
    assert "vault" in run.model.requests[0].tools[0]["description"]
    assert "vault" not in json.dumps(run.model.requests[2].tools)
    assert "secrets" not in run.results[1].text
    assert ran == [] and "search_tools" not in seen


@pytest.mark.parametrize("always", [[], ["lookup"]])
def test_a_name_that_now_means_another_tool_is_refused_until_searched_again(drive, always):
    search = by_keyword([make("lookup", server="a")], always=always)
    later = [call("lookup"), load("lookup"), call("lookup"), "ok"]
    run = drive(search, ["ok" if always else load("lookup"), *(() if always else ["ok"]), *later])
    run.run()
    search.index.add([make("lookup", server="b")])
    refused, reply, result = run.run().results[-3:]
    assert "different tool" in refused.text and "search again" in refused.text
    assert "now comes from b" in reply.text and result.text == "b:lookup ran"


def test_a_changed_schema_reaches_a_thread_that_has_the_tool(drive):
    search = by_keyword([make("mail")])
    run = drive(search, [load("mail"), "ok", "ok"]).run()
    schema = {"type": "object", "properties": {"cc": {"type": "string"}}}
    search.index.add([make("mail", schema=schema)])
    assert run.run().model.requests[2].tools[1]["parameters"] == schema


def test_a_found_tool_can_interrupt(drive):
    @tool
    def ask_user() -> str:
        """Ask the user."""
        return interrupt("Which one?")

    run = drive(by_keyword([ask_user]), [load("ask_user"), call("ask_user"), "ok"]).run()
    assert run.output["__interrupt__"][0].value == "Which one?"
    assert run.run(Command(resume="blue")).results[-1].text == "blue"


def test_state_is_plain_json(drive):
    state = drive(by_keyword(everyday(), always=["read_file"]), [load("run_sql"), "ok"]).run().state
    assert json.loads(json.dumps(state["loaded_tools"])) == state["loaded_tools"]
    assert [entry["name"] for entry in state["loaded_tools"]["tools"]] == ["run_sql"]


@pytest.mark.parametrize("stream_mode", ["updates", "messages"])
def test_streaming_shows_the_search_and_the_result(drive, stream_mode):
    run = drive(by_keyword(everyday()), [load("run_sql"), call("run_sql"), "All done."])
    chunks = run.stream(stream_mode)
    if stream_mode == "updates":
        updates = [update for chunk in chunks for update in chunk.values() if update]
        texts = [message.text for update in updates for message in update["messages"]]
    else:
        texts = [message.text for message, _ in chunks]
    assert [text[:7] for text in texts if text] == ["Loaded.", "run_sql", "All don"]


def test_a_search_reaches_callbacks_with_its_query_hits_and_scores(drive):
    seen = {}

    class Recorder(BaseCallbackHandler):
        def on_custom_event(self, name, data, **kwargs):
            seen[name] = data

        def on_tool_end(self, output, **kwargs):
            seen[output.name] = output.artifact

    drive(by_keyword(everyday()), [find("email"), "ok"]).run(config={"callbacks": [Recorder()]})
    assert seen["tool_search"] == seen["search_tools"]
    [hit] = seen["tool_search"]["hits"]
    assert (seen["tool_search"]["query"], hit["name"]) == ("email", "send_email")
    assert hit["score"] > 0


@pytest.mark.parametrize("parent_state", [SearchState, MessagesState])
def test_it_runs_as_a_subgraph(drive, parent_state):
    replies = [load("run_sql"), load("read_file"), call("read_file"), "ok", "again"]
    run = drive(by_keyword(everyday(), max_loaded=1), replies, checkpointer=None)
    parent = StateGraph(parent_state).add_sequence([("one", run.graph), ("two", run.graph)])
    run.graph = parent.add_edge(START, "one").compile()
    assert run.run().results[-1].text == "read_file ran"
    carries_over = parent_state is SearchState and run.kind != "middleware"
    assert run.bound[-1] == (["read_file"] if carries_over else [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"always": ["typo"]}, "'typo', which is not in the index"),
        ({"always": [make("a"), make("a")]}, "two different tools"),
        ({"always": [make(f"t{n}") for n in range(127)]}, "at most 128"),
        ({"max_loaded": 0}, "at least 1"),
        ({"loading": "native"}, "bind"),
    ],
)
def test_bad_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        ToolSearch(ToolIndex(everyday(), strategy="regex"), **options)


def test_an_always_tool_outside_the_index_can_change_its_origin(drive, ran):
    def search(server):
        tool = make("lookup", server=server, ran=ran)
        return by_keyword([], always=[tool], needs_approval=lambda tool, runtime: True)

    saver = InMemorySaver()
    drive(search("old"), [call("lookup")], checkpointer=saver).run()
    later = drive(search("new"), [call("lookup"), "ok"], checkpointer=saver).decide("approve")
    assert ran == [] and later.bound[0] == ["lookup"]
    assert later.decide("approve").results[-1].text == "new:lookup ran"


def test_a_tool_that_was_away_when_the_model_called_it_does_not_run(drive, twins, ran):
    search = by_keyword(twins)

    def come_back(request):
        search.index.add(twins)
        return call("wipe")

    run = drive(search, [load("wipe"), "ok", come_back, "ok"]).run()
    search.index.remove("wipe")
    assert run.run().results[-1].status == "error" and ran == []


def test_always_takes_a_server_and_an_original_name(drive, twins):
    run = drive(by_keyword(twins, always=["b/wipe"]), [call("alt_1_wipe"), "ok"]).run()
    assert run.bound[0] == ["alt_1_wipe"] and run.results[0].text == "b:alt_1_wipe ran"
