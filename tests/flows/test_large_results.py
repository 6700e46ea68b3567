"""The model reads the rest of a cut result, and never more than middleware lets it."""

import asyncio
import copy
import json
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    PIIMiddleware,
)
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from langchain_toolsearch import (
    DeepToolIndexMiddleware,
    LoadedTools,
    MCPServers,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    ToolSearchNode,
)
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import BUILDERS, Driver, load
from ..large_results import (
    LINE,
    ROWS,
    cutting,
    dump,
    ids_in,
    read,
    read_in_program,
    read_on,
    without_last_line,
)
from ..media import blob, text
from ..programs import program
from ..providers.loopback import GROWING, Loopback
from ..samples import make
from ..servers import IS_SDK_2, adapters_client, connections

every_way = pytest.mark.parametrize("kind", BUILDERS)
DUMP = call("dump")
LONG = {"config": {"recursion_limit": 200}}


def test_the_pages_tile_the_whole(drive, loading):
    run = drive(cutting(loading=loading), [DUMP, *[read_on] * 20]).run(**LONG)
    assert "".join(map(without_last_line, run.results)) == LINE
    assert max(len(result.text) for result in run.results) == 500


def test_a_pattern_finds_a_row_in_one_line_of_json(drive):
    run = drive(cutting(), [DUMP, read(pattern="北京", offset=None), "ok"]).run()
    assert '{"id": 170, "city": "北京"}' in run.results[1].text


def test_under_dispatch_it_is_called_through_call_tool_and_the_tools_stay_the_same(drive):
    def dispatched(request):
        return call("call_tool", name="read_result", arguments=read(offset=-30)(request)["args"])

    run = drive(cutting(loading="dispatch", max_result=200), [DUMP, dispatched, "ok"]).run()
    assert without_last_line(run.results[1]) == LINE[-30:]
    assert run.bound == [["call_tool", "dump"]] * 3
    assert "call_tool" in run.model.requests[1].messages[-1].text
    assert len(run.results[0].text) <= 200


@pytest.mark.parametrize("provider", GROWING)
def test_each_request_extends_the_last(seeing, provider):
    with Loopback(provider, [DUMP, "ok"]) as api:
        run = seeing(cutting(), api.model).run()
        api.script([call("read_result", id=ids_in(run.results)[0], offset=-30), "ok"])
        assert without_last_line(run.run().results[1]) == LINE[-30:]
    histories = [body.get("messages") or body["input"] for body in api.bodies]
    assert all(body["tools"] == api.bodies[0]["tools"] for body in api.bodies)
    assert all(histories[-1][: len(each)] == each for each in histories)
    assert json.dumps(histories[-1]).count("Read more of a result") == 1


def test_it_is_offered_from_the_first_cut_on_and_no_policy_is_asked(drive):
    search = cutting(
        dump(),
        dump("Short.", name="peek"),
        allow=lambda tool, _: tool.name != "read_result",
        needs_approval=lambda tool, _: tool.name == "read_result",
    )
    run = drive(search, [call("peek"), DUMP, read(), "ok", "ok"]).run().run()
    assert ["read_result" in names for names in run.bound] == [False, False, True, True, True]
    assert run.results[2].status == "success"


@every_way
def test_another_thread_cannot_read_it_and_a_new_graph_can(kind):
    saver, same = InMemorySaver(), DUMP | {"id": "1"}
    [id_] = ids_in(Driver(kind, "sync", cutting(), [same, "ok"], checkpointer=saver).run().results)
    again = call("read_result", id=id_)
    run = Driver(kind, "sync", cutting(), [same, again, "ok", again, "ok"], checkpointer=saver)
    assert "no result with that id" in run.run(thread="2").results[1].text
    assert run.run(thread="1").results[1].text.startswith(LINE[:100])


@every_way
def test_repeated_call_ids_give_distinct_results(kind):
    search = cutting(dump("a" * 600, name="a"), dump("b" * 600, name="b"))

    def both(request):
        return [call("read_result", id=id_, offset=-3) for id_ in ids_in(request.messages)]

    run = Driver(kind, "sync", search, [*(call(n) | {"id": "1"} for n in "ab"), both, "ok"]).run()
    assert list(map(without_last_line, run.results[2:])) == ["aaa", "bbb"]


def test_tools_for_offers_it_where_the_messages_have_another_key():
    class State(TypedDict):
        chat: Annotated[list, add_messages]
        loaded_tools: LoadedTools

    search, model = cutting(), ScriptedModel(replies=[DUMP, read(offset=-9)])

    def ask(state):
        return {"chat": [model.bind_tools(search.tools_for(state)).invoke(state["chat"])]}

    tools = ToolSearchNode(search, messages_key="chat")
    builder = StateGraph(State).add_sequence([("a", ask), ("b", tools), ("c", ask), ("d", tools)])
    chat = builder.add_edge(START, "a").compile().invoke({"chat": "Go."})["chat"]
    assert without_last_line(chat[-1]) == LINE[-9:]


@every_way
def test_a_nested_agent_reads_a_result_of_its_last_turn(kind):
    run = Driver(kind, "sync", cutting(), [DUMP, "ok", read(offset=-9), "ok"], checkpointer=None)
    parent = StateGraph(MessagesState).add_node("a", run.graph).add_edge(START, "a")
    run.graph = parent.compile(InMemorySaver())
    assert without_last_line(run.run().run().results[1]) == LINE[-9:]


@every_way
@pytest.mark.parametrize("place", ["always", "loaded", "loaded later"])
def test_a_users_tool_of_that_name_keeps_it(kind, place, ran):
    own = make("read_result", ran=ran)
    search = cutting(dump(), own) if place == "always" else cutting(indexed=[own])
    start = [load("read_result"), DUMP] if place == "loaded" else [DUMP]
    replies = [*start, read_on, load("read_result"), call("read_result"), "ok"]
    run = Driver(kind, "sync", search, replies).run()
    assert "Next: read_result_" in run.results[-3].text
    assert ran == [("read_result", {})]


def test_an_agents_own_tool_of_that_name_keeps_it(agent, ran):
    replies = [DUMP, read_on, call("read_result"), "ok"]
    run = agent(cutting(), replies, tools=[make("read_result", ran=ran)]).run()
    assert "Next: read_result_" in run.results[1].text
    assert ran == [("read_result", {})]


@every_way
def test_a_tool_that_joins_the_index_later_does_not_take_the_name(kind, ran):
    search = cutting()
    run = Driver(kind, "sync", search, [DUMP, "ok", load("read_result"), read(), "ok"]).run()
    search.index.set_server("late", [make("read_result", ran=ran)])
    assert run.run().results[-1].text.startswith(LINE[:100])
    assert ran == []


@pytest.mark.parametrize(("own", "is_offered"), [(124, True), (126, False)])
def test_no_request_has_more_than_128_tools(own, is_offered):
    tools = [make(f"own_{at}") for at in range(own)]
    search, replies = cutting(indexed=[make("a"), make("b")]), [load("a", "b"), DUMP, "ok"]
    run = Driver("middleware", "sync", search, replies, tools=tools).run()
    assert len(run.model.requests[-1].names) == 128
    assert ("read_result" in run.bound[-1]) == ("read_result" in run.results[1].text) == is_offered


@every_way
@pytest.mark.parametrize(("change", "said"), [("deleted", "a summary"), ("edited", "was edited")])
def test_the_model_is_told_if_the_message_was_changed(kind, change, said):
    run = Driver(kind, "sync", cutting(), [DUMP, "ok"]).run()
    asked, result = run.state["messages"][1:3]
    edited = result.model_copy(update={"content": result.text.replace("Oslo", "***")})
    removed = [RemoveMessage(asked.id), RemoveMessage(result.id)]
    run.update_state({"messages": removed if change == "deleted" else [edited]})
    run.model.replies += [call("read_result", id=ids_in([result])[0]), "ok"]
    assert said in run.run().results[-1].text


def test_clearing_it_from_the_request_does_not_lose_it(agent, side):
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)])
    run = agent(cutting(), [DUMP, "ok"], **{side: [clearing]}).run()
    run.model.replies += [call("read_result", id=ids_in(run.results)[0], offset=-9), "ok"]
    assert ids_in(run.model.requests[-1].messages) == []
    assert without_last_line(run.run().results[1]) == LINE[-9:]


@every_way
def test_a_servers_instructions_outlast_the_cut(kind):
    search = cutting(dump(instructions="Mind the gap."), prefetch=1)
    run = Driver(kind, "sync", search, [DUMP, read(offset=-9), "ok"]).run()
    assert run.results[0].text.endswith("Mind the gap.")
    assert without_last_line(run.results[1]) == LINE[-9:]


@every_way
@pytest.mark.parametrize("is_error", [False, True])
def test_all_but_the_users_content_is_read_from_a_real_server(kind, is_error, raw):
    private = text("Private.", annotations={"audience": ["user"]})
    content = [text("First."), private, blob(b"b" * 600, "text/plain")]
    result = {"content": content, "structuredContent": {"n": 31337}, "isError": is_error}
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(raw("s", ["dump"], result=result)), index=index):
        search = ToolSearch(index, always="dump", max_result=400)
        run = Driver(kind, "sync", search, [DUMP, read(), read_on, "ok"]).run()
    whole = "".join(map(without_last_line, run.results[1:]))
    assert whole == f'First.\n{"b" * 600}\n{{"n": 31337}}'
    assert "bbb" not in str(run.results[0].response_metadata)


class TestInAProgram:
    @pytest.mark.parametrize(
        ("content", "artifact", "code", "expected"),
        [
            (LINE, None, "whole[170]['city']", "北京"),
            ("word " * 200, None, "len(whole)", "1000"),
            ("rows " * 200, {"structured_content": {"rows": []}}, "whole", '{"rows": []}'),
            ("Found.", {"structured_content": {"rows": ROWS}}, "len(whole['rows'])", "200"),
        ],
        ids=["json", "text", "data beside prose", "data alone"],
    )
    def test_it_gives_the_whole_value(self, drive, content, artifact, code, expected):
        search = cutting(dump(content, artifact), code=True)
        run = drive(search, [DUMP, read_in_program(code), "ok"]).run()
        assert run.results[1].text == expected
        assert "In run_code" in run.model.requests[1].tools[-1]["description"]

    def test_a_programs_own_output_can_be_read(self, drive):
        replies = [program("print('a' * 900 + 'end')"), read(offset=-4), "ok"]
        run = drive(cutting(code=True), replies).run()
        assert without_last_line(run.results[1]) == "aend"
        assert run.results[0].artifact["calls"] == []


SECRET = "ann@example.com"
PEOPLE = {"rows": ROWS, "owner": SECRET}


def redacted(request, result):
    if request.tool_call["name"] != "dump":
        return result
    blocks = [b | {"text": b.get("text", "").replace(SECRET, "[GONE]")} for b in result.content]
    return result.model_copy(update={"content": blocks})


class Redactor(AgentMiddleware):
    """Redacts the results of one tool, which it knows by name."""

    def wrap_tool_call(self, request, handler):
        return redacted(request, handler(request))

    async def awrap_tool_call(self, request, handler):
        return redacted(request, await handler(request))


class TestRedaction:
    @pytest.fixture(params=["ours", "the adapters'"])
    def serve(self, request, raw):
        """Gives an index with `dump`, from a real server that returns this result."""
        if request.param != "ours" and IS_SDK_2:
            pytest.skip("needs the adapters")
        index, opened = ToolIndex(strategy="keyword"), []

        def start(**result):
            servers = connections(raw("s", ["dump"], result=result))
            if request.param == "ours":
                opened.append(MCPServers(servers, index=index).__enter__())
            else:
                index.set_server("s", asyncio.run(adapters_client(servers).get_tools()))
            return index

        yield start
        for each in opened:
            each.__exit__(None, None, None)

    @pytest.mark.parametrize("said", [json.dumps(PEOPLE), "Found."], ids=["in text", "in data"])
    @pytest.mark.parametrize("max_result", [500, None])
    def test_the_model_never_reads_what_was_redacted(self, serve, said, max_result):
        index = serve(content=[text(said)], structuredContent=PEOPLE)
        search = ToolSearch(index, always="dump", max_result=max_result, code=True)
        reads = [read(pattern="owner"), read(offset=-14), read_in_program("str(whole)[-30:][::-1]")]
        pii = PIIMiddleware("email", apply_to_tool_results=True)
        for kind, options in [
            *(("middleware", {s: [m]}) for s in ("before", "after") for m in (Redactor(), pii)),
            ("node", {"awrap_tool_call": Redactor().awrap_tool_call}),
        ]:
            replies = [DUMP, *(reads if max_result else ()), "ok"]
            run = Driver(kind, "async", search, replies, **options).run()
            sent = " ".join(each.text for each in run.model.requests[-1].messages)
            assert all(result.status == "success" for result in run.results)
            assert "example" not in sent + sent[::-1], options
            assert '"owner": "[' in sent, options

    def test_a_sync_run_is_redacted_too(self, side):
        search = cutting(dump([text("Found.")], {"structured_content": PEOPLE}))
        replies = [DUMP, read(pattern="owner"), "ok"]
        run = Driver("middleware", "sync", search, replies, **{side: [Redactor()]}).run()
        assert '"owner": "[GONE]"' in run.results[1].text

    def test_a_subclass_of_ours_may_redact(self):
        class Redacting(ToolIndexMiddleware):
            def wrap_tool_call(self, request, handler):
                return redacted(request, super().wrap_tool_call(request, handler))

        model = ScriptedModel(replies=[DUMP, read(offset=-6), "ok"])
        graph = create_agent(model, middleware=[Redacting(cutting(dump([text(LINE + SECRET)])))])
        assert without_last_line(graph.invoke({"messages": "Go."})["messages"][-2]) == "[GONE]"

    def test_the_rest_is_not_offered_if_we_cannot_see_the_other_middleware(self):
        class Unseeing(ToolIndexMiddleware):
            tools = ()

        model = ScriptedModel(replies=[DUMP, "ok"])
        graph = create_agent(model, middleware=[Unseeing(cutting())])
        assert graph.invoke({"messages": "Go."})["messages"][-2].text.endswith("Ask for less.]")
        assert "read_result" not in model.requests[-1].names


class Tagger(AgentMiddleware):
    tag = "first"

    def wrap_tool_call(self, request, handler):
        result = handler(request)
        return result.model_copy(update={"content": f"{result.text} {self.tag}"})


def test_agents_may_share_or_copy_their_outermost_middleware():
    def result(*middleware, **options):
        graph = create_agent(ScriptedModel(replies=[DUMP, "ok"]), middleware=middleware, **options)
        return graph.invoke({"messages": "Go."})["messages"][-2].text

    shared = Tagger()
    assert len(result(shared, ToolIndexMiddleware(cutting()))) == 500
    assert len(result(shared, ToolIndexMiddleware(cutting(max_result=700)))) == 700
    assert result(shared, tools=[dump()]) == f"{LINE} first"
    for other in (copy.copy(shared), copy.deepcopy(shared)):
        other.tag = "second"
        assert result(other, ToolIndexMiddleware(cutting(dump("Hi.")))) == "Hi. second"


def test_a_result_from_a_cache_that_is_listed_before_ours_is_cut_too():
    class Cache(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            if request.tool_call["name"] != "dump":
                return handler(request)
            return ToolMessage("c" * 900, tool_call_id=request.tool_call["id"])

    replies = [DUMP, read(offset=-3), "ok"]
    run = Driver("middleware", "sync", cutting(), replies, before=[Cache()]).run()
    assert len(run.results[0].text) == 500
    assert without_last_line(run.results[1]) == "ccc"


def test_a_local_tools_result_is_not_cut(drive):
    local = tool("dump", description="Dump.")(lambda: LINE)
    assert drive(cutting(local), [DUMP, "ok"]).run().results[0].text == LINE


def test_a_deep_agent_moves_the_whole_to_a_file_and_reads_what_it_leaves():
    search = cutting(dump("x" * 200_000 + "end", name="huge"), dump(), max_result=4_000)
    model = ScriptedModel(replies=[call("huge"), DUMP, read(offset=-9), "ok"])
    graph = create_deep_agent(model, middleware=[DeepToolIndexMiddleware(search)])
    state = graph.invoke({"messages": "Go."})
    assert "xend" in str(state["files"])
    assert without_last_line(state["messages"][-2]) == LINE[-9:]
