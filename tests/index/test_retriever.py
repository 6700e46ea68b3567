"""`as_retriever`, behind LangChain's real `ToolSearchMiddleware`."""

import asyncio

import pytest
from langchain.agents.middleware import ToolSearchMiddleware

from langchain_toolsearch import MCPServers, ToolIndex
from langchain_toolsearch.index.retriever import MAX_TOOL_SETS
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import call

from ..agents import use
from ..deferring import marked, with_these
from ..samples import Watched, everyday, found, make
from ..servers import adapters_client, connections, listed, on_sdk_1, reached

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")


def run_with(mode, retriever, tools, query, *calls, **options):
    middleware = [ToolSearchMiddleware(retriever=retriever, **options)]
    replies = [call("tool_search", query=query), *calls, "ok"]
    return with_these(mode, middleware, replies, tools=marked(tools)).run()


def retrieved(retriever, query, tools):
    return [hit.tool.name for hit in retriever.retrieve(query, tools, None)]


@pytest.mark.parametrize("held", [slice(0), slice(5), slice(None)], ids=["none", "some", "all"])
def test_the_middleware_finds_by_meaning_and_runs_its_own_tool(mode, loading, ran, held):
    index, taxi = ToolIndex(everyday()[held]), use(loading, "order_taxi")
    run = run_with(mode, index.as_retriever(), everyday(ran), "get me a cab", taxi, loading=loading)
    assert run.results[0].artifact[0] == "order_taxi"
    assert ran == [("order_taxi", {})]


@pytest.mark.parametrize("query", ["send an email", "send_email", "reserve a room"])
def test_a_tool_that_only_the_index_has_is_never_returned(mode, query):
    tools = [each for each in everyday() if each.name == "book_flight"]
    run = run_with(mode, ToolIndex(everyday()).as_retriever(), tools, query)
    assert set(run.results[0].artifact) <= {"book_flight"}


def test_the_hits_are_the_given_objects_with_the_indexs_scores():
    index, tools = ToolIndex(everyday()), everyday()
    [hit] = index.as_retriever(k=1).retrieve("email a friend", tools, None)
    assert hit.tool is tools[0]
    assert hit.score == pytest.approx(index.search("email a friend", k=1)[0].score)


def test_hints_and_lessons_count():
    index = ToolIndex(everyday(), hints={"run_sql": ["zebra"]})
    index.learn("do the friday thing", "create_invoice")
    assert retrieved(index.as_retriever(), "zebra", everyday())[0] == "run_sql"
    assert retrieved(index.as_retriever(), "do the friday thing", everyday())[0] == "create_invoice"


def test_a_tool_is_ranked_by_its_own_text_and_not_by_a_namesakes():
    retriever = ToolIndex([make("run", "Start a job.")], strategy="keyword").as_retriever()
    tools = [make("run", "Log a marathon.")]
    assert retrieved(retriever, "marathon", tools) == ["run"]
    assert retrieved(retriever, "job", tools) == []


def test_tools_that_the_index_lacks_are_embedded_once_and_stay_out_of_it():
    index = ToolIndex([make("look")], embeddings=(model := Watched()))
    retriever = index.as_retriever()
    for _ in range(2):
        assert retrieved(retriever, "send an email", everyday())[0] == "send_email"
    assert sum("recipient" in text for text in model.documents) == 1
    assert found(index, "send_email") == ["look"]


def test_each_user_gets_hits_from_the_tools_of_that_user():
    index = ToolIndex(strategy="keyword")
    retriever = index.as_retriever()
    for user in range(3 * MAX_TOOL_SETS):
        assert retrieved(retriever, "report", [make(f"report_{user}")]) == [f"report_{user}"]
    assert sum(map(bool, core_of(index).catalog.by_slot)) <= MAX_TOOL_SETS + 1


@pytest.fixture
def two_servers(raw):
    return [raw(name, [listed("search", f"Search the {name}.")]) for name in ("wiki", "mail")]


def test_it_finds_the_tools_of_our_mcp_client(mode, two_servers):
    index = ToolIndex()
    with MCPServers(connections(*two_servers), index=index) as servers:
        run = run_with(mode, index.as_retriever(k=1), servers.tools, "email", call("alt_1_search"))
    assert run.results[0].artifact == ["alt_1_search"]
    assert reached(run.results[1]) == ("mail", "search")


@on_sdk_1
def test_a_tool_that_the_index_has_under_an_alias_keeps_its_own_name(two_servers):
    client, index = (
        adapters_client(connections(*two_servers)),
        ToolIndex(hints={"mail/search": ["zebra"]}),
    )
    for name in ("wiki", "mail"):
        index.set_server(name, tools := asyncio.run(client.get_tools(server_name=name)))
    run = run_with("async", index.as_retriever(), tools, "zebra", call("search"))
    assert run.results[0].artifact == ["search"]
    assert reached(run.results[1]) == ("mail", "search")


@pytest.mark.parametrize("query", ["(", "", "a" * 30_000], ids=["pattern", "empty", "long"])
def test_a_bad_query_does_not_end_the_run(mode, query):
    run = run_with(mode, ToolIndex(strategy="regex").as_retriever(), everyday(), query)
    assert "No matching tools" in run.results[0].text


def test_it_searches_by_keyword_while_the_embedding_model_is_down():
    index = ToolIndex(everyday(), embeddings=(model := Watched()))
    model.down = True
    assert retrieved(index.as_retriever(), "email", everyday()) == ["send_email"]


def test_the_index_itself_is_no_retriever(mode):
    with pytest.raises(AttributeError, match=r"pass index\.as_retriever\(\)"):
        run_with(mode, ToolIndex(strategy="keyword"), everyday(), "email")


@pytest.mark.parametrize("k", [0, True, "5"])
def test_k_is_checked(k):
    with pytest.raises(ValueError, match="k is a number of tools"):
        ToolIndex(strategy="keyword").as_retriever(k=k)
