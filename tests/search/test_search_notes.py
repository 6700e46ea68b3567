"""What a search says besides its tools."""

from enum import Enum

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel

from langchain_toolsearch import IndexUnavailableError, MCPServers, ToolIndex, ToolSearch, evaluate
from langchain_toolsearch.index.language import language_of
from langchain_toolsearch.index.relevance import server_meant
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, find, load
from ..samples import EVERYDAY, Watched, everyday, found, make
from ..servers import connections, eventually, listed

GIT = {
    "git_commit": "Records changes to the repository",
    "git_status": "Shows the working tree status",
    "git_log": "Shows the commit logs",
}


def asked(search, query, **arguments):
    [result] = Driver("agent", "sync", search, [find(query, **arguments), "ok"]).run().results
    return result


def loaded(result):
    return [hit["name"] for hit in result.artifact["hits"] if hit["loaded"]]


@pytest.fixture(scope="module")
def index():
    index = ToolIndex([*everyday(), make("fetch")])
    for server in ("wiki", "tracker"):
        index.set_server(server, [make("create_issue"), make(f"{server}_home")])
    return index


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("select:fetch,run_sql", ["fetch", "run_sql"]),
        ("tracker.create_issue", ["alt_1_create_issue"]),
        ("mcp__tracker__create_issue", ["alt_1_create_issue"]),
        (" ".join(["create_issue", *EVERYDAY][:7]), ["create_issue", *EVERYDAY][:7]),
    ],
)
def test_named_tools_load_first(index, query, names):
    assert loaded(asked(index, query))[: len(names)] == names


def test_the_reply_says_why_a_named_tool_did_not_load(index):
    search = ToolSearch(index, max_loaded=1, allow=lambda tool, runtime: tool.name != "lights_on")
    text = asked(search, "select:fetch,run_sql,lights_on,nope").text
    assert "No tool named lights_on, nope" in text and "No room to load run_sql" in text


def test_a_server_matches_if_only_one_can_be_meant(index):
    assert loaded(asked(index, "issue", server="Tracker"))[0] == "alt_1_create_issue"
    twins = by_keyword([make("a", server="slack"), make("b", server="SLACK")])
    assert "There is no server Slack" in asked(twins, "a", server="Slack").text


def test_listings_are_bounded_keep_to_allow_and_load_nothing():
    tools = [make(f"t{n}", server="big") for n in range(80)] + [make("x", server="secret")]
    search = by_keyword(tools, allow=lambda tool, runtime: tool.name not in ("x", "t1"))
    assert asked(search, "*").text.startswith("Servers: big.\n")
    result = asked(search, "", server="big")
    assert "t0, t2," in result.text and "t50, and more" in result.text and not loaded(result)


def test_a_tool_that_the_agent_has_is_called_ready(agent):
    weather = make("get_weather", "Get the forecast for a city.")
    replies = [find("weather forecast"), "ok"]
    for run in (
        agent(by_keyword(everyday()), replies, tools=[weather]),
        agent(by_keyword(everyday(), always=[weather]), replies),
    ):
        assert run.run().results[0].text == "Already loaded and ready to call: get_weather."


def test_a_server_that_is_down_is_called_so(raw):
    billing, crm = raw("billing", last_words="no disk"), raw("crm", ["list_contacts"])
    index = ToolIndex(everyday(), strategy="keyword")
    with MCPServers(connections(billing, crm), index=index) as servers:
        for arguments in ({}, {"server": "Billing"}):
            assert "be used yet: billing" in asked(index, "billing invoices", **arguments).text
        assert "down" not in asked(index, "list contacts").text
        guarded = asked(ToolSearch(index, allow=lambda tool, runtime: False), "billing").text
        assert "A server is down" in guarded and "billing" not in guarded
        crm.set(last_words="gone")
        crm.kill()
        eventually(lambda: "crm" in servers.errors)
        assert "be used yet: crm" in asked(index, "list contacts").text


def test_a_weak_result_is_doubtful_and_not_prefetched():
    index = ToolIndex([make(name, text) for name, text in GIT.items()])
    weak, good = asked(index, "send a slack message"), asked(index, "show the commit logs")
    assert weak.artifact["doubtful"] and ("may not fit" in weak.text or not loaded(weak))
    assert not good.artifact["doubtful"] and "may not fit" not in good.text
    near = asked(index, "save my work")
    assert near.artifact["doubtful"] and loaded(near) and "may not fit" in near.text
    run = Driver("agent", "sync", ToolSearch(index, prefetch=5), ["ok"])
    assert run.run({"messages": [("user", "save my work")]}).bound == [[]]


@pytest.mark.parametrize("query", ["remember that Anna likes tea", "email my boss", "run_sql"])
def test_evaluate_reports_what_the_agent_gets(index, query):
    [miss] = evaluate(index, [(query, "scan_barcode")]).misses
    assert miss.found == loaded(asked(index, query)) != found(index, query)


class Finish(Enum):
    ANODIZED = "anodized"


class Sender(BaseModel):
    postcode: str


@pytest.mark.parametrize("strategy", ["hybrid", "keyword"])
def test_words_in_enums_nested_models_titles_and_instructions(raw, strategy):
    @tool(description="Place it.")
    def first(kind: Finish | None = None): ...

    @tool(description="Place it.")
    def second(who: list[Sender]): ...

    titled = raw("a", [listed("third", title="Kerning adjuster")])
    told = raw("b", ["fourth"], instructions="Use these for any matter of beekeeping.")
    index = ToolIndex([*everyday(), first, second], strategy=strategy)
    with MCPServers(connections(titled, told), index=index):
        words = ["anodized", "postcode", "kerning", "beekeeping"]
        best = [loaded(asked(index, word))[0] for word in words]
    assert best == ["first", "second", "third", "fourth"]


def test_instructions_come_once_and_bounded(raw, drive):
    server = raw("s", ["one", "two"], instructions="Be gentle. " + "x" * 9_000)
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        replies = [[find("one"), find("two")], find("one"), call("one"), "ok"]
        searched = drive(ToolSearch(index), replies).run()
        replies = [[call("one"), call("two")], call("one"), "ok"]
        prefetched = drive(ToolSearch(index, prefetch=2), replies)
        prefetched.run({"messages": [("user", "one, two")]})
    for run in (searched, prefetched):
        first, *others = (each.text for each in run.results)
        assert "Be gentle" in first and len(first) < 2_300 and "Be gentle" not in "".join(others)


def test_hybrid_goes_on_by_keyword_while_the_model_is_down(drive, caplog):
    index = ToolIndex(everyday(), embeddings=(model := Watched()))
    model.down = True
    replies = [find("hotel room"), call("book_hotel"), "ok"]
    search, result = drive(ToolSearch(index), replies).run().results
    assert search.artifact["keyword_only"] and result.text == "book_hotel ran"
    assert "by keyword" in caplog.text and "sk-not" not in caplog.text
    with pytest.raises(IndexUnavailableError):
        evaluate(index, [("hotel room", "book_hotel")])


def test_the_search_tool_names_its_language_and_takes_a_description(index):
    [searcher] = ToolSearch(index, description="Prefer the wiki.").tools_for({})
    assert searcher.description.endswith("Query in English. Prefer the wiki.")
    for query in ("给老板发一封email", "забронировать отель"):
        result = asked(index, query)
        assert "Search again in English" in result.text and result.artifact["doubtful"]
    assert "English" not in asked(index, "translate the text 你好").text


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("List files", "English"),
        ("Get current time in a specific timezone", "English"),
        ("Envía un correo electrónico a un destinatario", None),
        ("Eine Datei lesen und ihren Inhalt zeigen", None),
        ("查询城市的天气 (API)", "Chinese"),
        ("メールを送信します", "Japanese"),
    ],
)
def test_a_catalogs_language_is_named_only_if_it_can_be_told(text, name):
    assert language_of([text] * 3).name == name


@pytest.mark.parametrize("given", ["wiki-mcp", "mcp-server-wiki", "Wiki MCP Server", "wikiMcp"])
def test_a_server_is_known_with_the_words_mcp_and_server(index, given):
    assert loaded(asked(ToolSearch(index), "home", server=given)) == ["wiki_home"]


@pytest.mark.parametrize(
    ("given", "servers", "meant"),
    [
        ("slack", ["slack-mcp", "jira"], "slack-mcp"),
        ("Slack_MCP", ["slack", "slack-mcp"], "slack-mcp"),
        ("slack", ["slack-mcp", "mcp-slack"], None),
        ("staging-db", ["db"], None),
        ("mcp", ["server"], None),
    ],
)
def test_a_server_is_never_guessed(given, servers, meant):
    assert server_meant(given, servers) == meant


@pytest.mark.parametrize(
    "query", ["what tools do you have", "List all available tools.", "What can you do?", "tools"]
)
def test_a_question_about_the_tools_gets_the_listing(index, query):
    assert asked(ToolSearch(index), query).text == asked(ToolSearch(index), "*").text


@pytest.mark.parametrize("query", ["list tools", "list_tools", "what tools are in the shed"])
def test_a_task_about_tools_is_still_a_search(query):
    shed = [make("list_tools", "List the tools in the shed."), *everyday()]
    assert loaded(asked(by_keyword(shed), query))[0] == "list_tools"


def test_a_users_question_about_the_tools_prefetches_nothing():
    run = Driver("agent", "sync", by_keyword([make("grind", "A tool that grinds.")]), ["ok"])
    assert run.run({"messages": "What tools do you have?"}).bound == [[]]


def warned(run):
    return ["or answer the user" in result.text for result in run.results]


@pytest.mark.parametrize("arguments", [{}, {"server": "nowhere"}])
def test_the_third_identical_search_says_to_call_a_tool_or_answer(drive, index, arguments):
    queries = ["play a song", "book a flight", "Play a song", "play a  song"]
    run = drive(ToolSearch(index), [*(find(query, **arguments) for query in queries), "ok"]).run()
    assert warned(run) == [False, False, False, True]


def test_identical_searches_count_within_a_turn_and_not_across_messages(drive, index):
    song = find("play a song")
    run = drive(ToolSearch(index), [song, song, "ok", [song, song, song], "ok"]).run().run()
    assert warned(run) == [False, False, False, False, True]


def test_a_repeated_search_still_loads_a_tool_that_was_evicted(index):
    song, flight = load("play_music"), load("book_flight")
    replies = [song, flight, song, flight, song, call("play_music"), "ok"]
    run = Driver("agent", "sync", ToolSearch(index, max_loaded=1), replies).run()
    assert run.results[-1].text == "play_music ran"
