import pytest
from blockbuster import blockbuster_ctx
from langgraph.graph import MessagesState

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import BUILDERS, Driver, by_keyword, find, load
from ..samples import everyday, make
from ..servers import connections, reached


def test_the_system_prompt_leads_every_request_and_stays_out_of_state(mode):
    run = Driver(
        "agent", mode, everyday(), [load("run_sql"), "ok"], system_prompt="Be brief."
    ).run()
    assert [request.messages[0].text for request in run.model.requests] == ["Be brief."] * 2
    assert run.output["messages"][0].type == "human"


@pytest.mark.parametrize("kind", ["agent", "middleware"])
@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_return_direct_ends_the_run(kind, mode, loading):
    search = by_keyword([make("final", return_direct=True)], loading=loading)
    final = call("final") if loading == "bind" else call("call_tool", name="final")
    run = Driver(kind, mode, search, [final, load("final"), final, "next run"]).run()
    assert run.output["messages"][-1].text == "final ran"
    assert run.run().output["messages"][-1].text == "next run"


def test_mistakes_raise_when_the_agent_is_built():
    with pytest.raises(ValueError, match="loaded_tools"):
        create_search_agent(ScriptedModel(replies=[]), by_keyword([]), state_schema=MessagesState)
    with pytest.raises(TypeError, match="init_chat_model"):
        create_search_agent("openai:gpt-5", by_keyword([]))


@pytest.mark.parametrize("kind", ["agent", "middleware"])
async def test_nothing_blocks_an_event_loop_and_the_search_is_in_the_event_stream(
    kind, raw, tmp_path
):
    server, index = raw("notes", ["save_note"]), ToolIndex(everyday(), path=tmp_path / "index")
    model = ScriptedModel(replies=[find("save a note"), call("save_note"), "ok"])
    graph = BUILDERS[kind](model, index)
    # The same detector as `langgraph dev` uses. Locks are allowed there too.
    with blockbuster_ctx() as detector:
        for name in ("threading.Lock.acquire", "threading.Lock.acquire_lock"):
            detector.functions[name].deactivate()
        async with MCPServers(connections(server), index=index) as servers:
            assert servers.errors == {}
            await index.asearch("note")
            events = [event async for event in graph.astream_events({"messages": "Hi."})]
    [search] = [event["data"] for event in events if event["name"] == "tool_search"]
    assert search["query"] == "save a note" and search["hits"][0]["name"] == "save_note"
    assert reached(events[-1]["data"]["output"]["messages"][-2]) == ("notes", "save_note")
