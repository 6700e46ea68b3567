import re

import pytest

from langchain_toolsearch import ToolIndex, ToolSearch, estimate_tokens

from ..agents import Driver, by_keyword, find
from ..samples import everyday, make


def searched(search, *calls):
    return Driver("agent", "sync", search, [*calls, "ok"]).run()


def search_tool(search):
    return search.tools_for({"messages": []})[0]


def test_the_description_names_at_most_ten_servers_or_topics():
    tools = [make(f"t{n}", server=f"server{n % 50}") for n in range(2_000)] + everyday()
    tool = search_tool(by_keyword(tools))
    assert len(re.findall(r"server\d+", tool.description)) == 10
    assert "topics" not in tool.description and estimate_tokens(tool) < 140


def test_local_tools_give_topics_and_the_strategy_gives_the_phrasing():
    index = ToolIndex([make("get_weather"), make("send_email")], strategy="regex")
    description = search_tool(ToolSearch(index)).description
    assert "such as email, weather." in description and "regular expression" in description


def test_the_reply_has_one_short_line_for_each_tool():
    tools = [make("ship", "Ship a parcel. " + "Details. " * 200), make("ship_all", "ship " * 200)]
    lines = searched(by_keyword(tools), find("ship")).results[0].text.splitlines()
    assert lines[1] == "- ship: Ship a parcel." and len(lines) == 3 and len(lines[2]) < 140


@pytest.mark.parametrize("strategy", ["hybrid", "vector"])
def test_weak_hits_are_left_out_and_nonsense_finds_nothing(strategy):
    index = ToolIndex(everyday(), strategy=strategy)
    nonsense = "photosynthesis in ferns"
    run = searched(ToolSearch(index), find("translate this into French"), find(nonsense))
    assert run.bound[1] == run.bound[2] == ["translate_text"]
    assert "No tool fits" in run.results[1].text
    assert len(index.search(nonsense)) == 5


@pytest.mark.parametrize(
    "arguments",
    [
        {"server": None},
        {"server": "made up"},
        {"max_results": None},
        {"max_results": "1"},
        {"max_results": -3},
    ],
)
def test_sloppy_arguments_still_search(arguments):
    assert searched(by_keyword(everyday()), find("email", **arguments)).bound[1] == ["send_email"]


@pytest.mark.parametrize(
    ("strategy", "arguments", "advice"),
    [
        ("keyword", {"query": " "}, "empty"),
        ("keyword", {"query": "x" * 30_000}, "shorter"),
        ("keyword", {"query": ["a"]}, "query"),
        ("keyword", {"query": "log", "server": "gti"}, "use one of: git"),
        ("regex", {"query": "get_["}, "not a valid regular expression"),
    ],
)
def test_the_models_mistakes_come_back_as_messages(strategy, arguments, advice):
    index = ToolIndex([make("log", server="git")], strategy=strategy)
    [result] = searched(ToolSearch(index), find(**arguments)).results
    assert result.status == "error" and advice in result.text


def test_hints_are_indexed_and_never_sent():
    tools = [make("q1", metadata={"search_hints": ["reimburse"]}), make("q2"), *everyday()]
    index = ToolIndex(tools, hints={"q2": ["my dog is ill"]})
    run = searched(ToolSearch(index), find("reimbursement"), find("sick puppy"))
    assert run.bound[2][0] == "q1" and "q2" in run.bound[2]
    sent = str(run.model.requests[2].tools) + run.results[0].text + run.results[1].text
    assert "reimburse" not in sent and "dog" not in sent
