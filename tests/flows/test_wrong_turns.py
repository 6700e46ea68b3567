"""What people try when they come from another library works, or its error names the fix."""

import asyncio
import re

import pytest
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langchain_toolsearch import (
    MCPServers,
    SearchModelNode,
    SearchState,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    create_search_agent,
)
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import by_keyword, find
from ..samples import everyday, make


def ping() -> str:
    """Check the line."""
    return "pong"


REGISTRY = {"7f3a": make("wipe"), "91bc": ping}


def test_an_index_takes_a_registry():
    assert [tool.name for tool in ToolIndex(REGISTRY, strategy="keyword")] == ["wipe", "ping"]


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index.add(REGISTRY),
        lambda index: index.update(add=REGISTRY),
        lambda index: index.set_server("db", REGISTRY),
    ],
)
def test_a_change_takes_a_registry(change):
    change(index := ToolIndex(strategy="keyword"))
    assert [tool.name for tool in index] == ["wipe", "ping"]


def test_an_agent_takes_a_registry(seeing):
    run = seeing(REGISTRY, [find("check the line"), call("ping"), "Done."]).run()
    assert run.results[-1].text == "pong"


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"db": [ping]}, "index.set_server(name, tools)"),
        ({"db": {"command": "uvx"}}, "MCPServers(connections, index=index)"),
        (["ping"], "Pass the tool itself"),
        ("ping", "not 'ping'"),
        (lambda state, runtime: [ping], "ToolSearch(tools, allow=...)"),
        (MCPServers({}), "MCPServers(connections, index=index)"),
    ],
)
def test_what_is_not_a_list_of_tools_is_refused(given, fix):
    with pytest.raises(TypeError, match=re.escape(fix)):
        ToolIndexMiddleware(given)


def test_tools_that_were_not_awaited_are_refused():
    pending = asyncio.sleep(0, [ping])
    with pytest.raises(TypeError, match="Write `await`"):
        ToolIndex(pending, strategy="keyword")
    pending.close()


def ready_made(search, **options):
    return create_search_agent(ScriptedModel(replies=[]), search, **options)


@pytest.mark.parametrize("build", [ToolIndexMiddleware, ToolSearch, ready_made])
@pytest.mark.parametrize(
    ("option", "fix"),
    [
        ("searchable_tools", "defer_loading"),
        ("retriever", "strategy="),
        ("search_tool_description", "description="),
        ("max_tools", "prefetch="),
        ("always_include", "always="),
        ("limit", "max_loaded="),
        ("alow", "Check the spelling"),
    ],
)
def test_another_librarys_option_is_refused_with_ours(build, option, fix):
    with pytest.raises(TypeError, match=f"has no option {option}=.*{fix}"):
        build([], **{option: 1})


@pytest.mark.parametrize("build", [ToolIndexMiddleware, ready_made])
def test_an_option_of_tool_search_is_sent_there(build):
    with pytest.raises(TypeError, match=re.escape("ToolSearch(tools, loading=...)")):
        build([], loading="dispatch")


def beside(tool_node, search, with_our_model_node=False):
    model = ScriptedModel(replies=[find("email"), "I could not search."])

    def call_model(state: SearchState):
        return {"messages": [model.bind_tools(search.tools_for(state)).invoke(state["messages"])]}

    builder = StateGraph(SearchState).add_edge(START, "model").add_edge("tools", "model")
    builder.add_node("model", SearchModelNode(model, search) if with_our_model_node else call_model)
    builder.add_node("tools", tool_node).add_conditional_edges("model", tools_condition)
    return builder.compile()


@pytest.mark.parametrize("with_our_model_node", [False, True])
@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": True}])
@pytest.mark.parametrize("held", [lambda s: list(s.index), lambda s: s.tools_for({})])
def test_a_plain_tool_node_is_reported_to_the_programmer(held, options, with_our_model_node):
    search = by_keyword(everyday())
    graph = beside(ToolNode(held(search), **options), search, with_our_model_node)
    with pytest.raises(RuntimeError, match="Use ToolSearchNode in place of ToolNode"):
        graph.invoke({"messages": ["Write to Ann."]})


def test_a_plain_tool_node_that_rewords_errors_is_logged(caplog):
    search = by_keyword(everyday())
    node = ToolNode(search.tools_for({}), handle_tool_errors="Sorry.")
    beside(node, search).invoke({"messages": ["Write to Ann."]})
    assert "Use ToolSearchNode in place of ToolNode" in caplog.text
