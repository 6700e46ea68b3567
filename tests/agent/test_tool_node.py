from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, create_react_agent
from pydantic import BaseModel

from langchain_toolsearch import LoadedTools, SearchState, ToolSearchNode
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import Driver, by_keyword, load
from ..samples import everyday


@dataclass(frozen=True)
class DataclassState:
    messages: Annotated[list, add_messages]
    loaded_tools: LoadedTools = field(default_factory=dict)


class PydanticState(BaseModel):
    messages: Annotated[list, add_messages]
    loaded_tools: LoadedTools = {}


class BypassedReducer(MessagesState):
    loaded_tools: LoadedTools | None


class BypassedInPydantic(BaseModel):
    messages: Annotated[list, add_messages]
    loaded_tools: LoadedTools | None = None


def one_node(schema, node):
    return StateGraph(schema).add_node("only", node).add_edge(START, "only").compile()


@pytest.mark.parametrize("kind", ["node", "agent"])
@pytest.mark.parametrize("schema", [DataclassState, PydanticState, BypassedInPydantic])
def test_state_may_be_a_dataclass_or_a_pydantic_model(kind, mode, schema):
    replies = [load("run_sql"), load("book_hotel"), [call("nope"), call("run_sql")], "ok"]
    run = Driver(kind, mode, by_keyword(everyday()), replies, state_schema=schema).run()
    assert run.results[-1].text == "run_sql ran"


@pytest.mark.parametrize("schema", [MessagesState, BypassedReducer])
def test_a_schema_without_our_key_or_its_reducer_is_a_clear_error(mode, schema):
    with pytest.raises(ValueError, match="SearchState"):
        Driver("node", mode, by_keyword(everyday()), ["ok"], state_schema=schema).run()


def test_a_node_annotated_with_messages_state_is_a_clear_error():
    def call_model(state: MessagesState, runtime):
        by_keyword(everyday()).tools_for(state, runtime)

    with pytest.raises(ValueError, match="annotated MessagesState"):
        one_node(SearchState, call_model).invoke({"messages": []})


def test_a_plain_tool_node_is_a_clear_error():
    node = ToolNode(by_keyword(everyday()).tools_for({"messages": []}))
    message = AIMessage("", tool_calls=[{**load("run_sql"), "id": "1"}])
    with pytest.raises(RuntimeError, match="Use ToolSearchNode"):
        one_node(SearchState, node).invoke({"messages": [message]})


def test_messages_key():
    class State(TypedDict):
        chat: Annotated[list, add_messages]
        loaded_tools: LoadedTools

    start = {"chat": [AIMessage("", tool_calls=[{**load("run_sql"), "id": "1"}])]}
    search = by_keyword(everyday())
    output = one_node(State, ToolSearchNode(search, messages_key="chat")).invoke(start)
    assert [each.name for each in search.tools_for(output)] == ["search_tools", "run_sql"]
    with pytest.raises(ValueError, match="messages_key"):
        one_node(State, ToolSearchNode(search)).invoke(start)


def test_errors_are_handled_as_the_options_say(mode):
    @tool
    def explode() -> str:
        """Fail."""
        raise KeyError("boom")

    def run(**options):
        replies = [load("explode"), call("explode"), "ok"]
        return Driver("node", mode, by_keyword([explode]), replies, **options).run()

    assert run(handle_tool_errors="sorry").results[-1].text == "sorry"
    for options in ({}, {"handle_tool_errors": ZeroDivisionError}):
        with pytest.raises(KeyError, match="boom"):
            run(**options)


def test_a_users_wrapper_sees_the_real_tool(mode):
    seen = []

    def wrap(request, execute):
        seen.append(request.tool.name)
        return execute(request)

    replies = [load("run_sql"), call("run_sql"), "ok"]
    Driver("node", mode, by_keyword(everyday()), replies, wrap_tool_call=wrap).run()
    assert seen == ["search_tools", "run_sql"]


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
@pytest.mark.parametrize("build", [create_react_agent, create_agent])
@pytest.mark.parametrize("is_in_a_list", [False, True])
def test_the_node_given_as_an_agents_tools_fails_with_the_fix(build, is_in_a_list):
    node = ToolSearchNode(by_keyword(everyday()))
    with pytest.raises(TypeError, match=r"Use create_search_agent\(model, search\)"):
        build(ScriptedModel(replies=[]), [*everyday(), node] if is_in_a_list else node)


def test_a_graph_names_the_node_as_it_names_other_runnables():
    node = ToolSearchNode(by_keyword(everyday()))
    assert list(StateGraph(SearchState).add_node(node).nodes) == ["tools"]
    assert list(StateGraph(SearchState).add_sequence([node]).nodes) == ["ToolSearchNode"]
