"""What a search finds beyond its hits: suppliers of ids, and the runners-up."""

import pytest

from langchain_toolsearch import ToolIndex, ToolSearch, estimate_tokens
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword, find, load, use
from ..samples import everyday, make


def taking(name):
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


def helpdesk():
    return [
        make("escalate", "Escalate a complaint to a manager.", schema=taking("ticket_id")),
        make("search_tickets", "Search tickets by their text.", schema=taking("query")),
        *everyday()[:10],
    ]


ESCALATE = find("escalate complaint")


def searched(search, *replies):
    return Driver("agent", "sync", search, [*replies, "ok"]).run()


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_a_hit_brings_the_tool_that_supplies_its_id(drive, loading):
    replies = [ESCALATE, use(loading, "search_tickets", query="late"), "ok"]
    reply, result = drive(by_keyword(helpdesk(), loading=loading), replies).run().results
    assert "escalate needs ticket_id. If you do not know it, search_tickets can" in reply.text
    assert result.text == "search_tickets ran"


def test_a_prefetch_brings_it_too(drive):
    run = drive(by_keyword(helpdesk()), ["ok"]).run({"messages": "Escalate my complaint."})
    assert run.bound == [["escalate", "search_tickets"]]


def test_the_report_says_why_a_supplier_was_loaded():
    [supplier] = searched(by_keyword(helpdesk()), ESCALATE).results[0].artifact["suppliers"]
    facts = supplier["name"], supplier["supplies"], supplier["needed_by"]
    assert facts == ("search_tickets", "ticket_id", "escalate")


@pytest.mark.parametrize(
    "options",
    [
        {"max_loaded": 1},
        {"max_tokens": estimate_tokens(helpdesk()[0]) + 10},
        {"allow": lambda tool, _: tool.name != "search_tickets"},
    ],
)
def test_a_supplier_obeys_the_limits_and_allow(options):
    run = searched(by_keyword(helpdesk(), **options), ESCALATE)
    assert run.bound[1] == ["escalate"]
    assert "search_tickets" not in f"{run.results[0].text} {run.results[0].artifact}"


def test_a_supplier_is_not_learned_as_the_answer_to_the_query():
    index = ToolIndex(helpdesk())
    search = ToolSearch(index, learn=True)
    run = searched(search, find("escalate", max_results=1), call("search_tickets", query="late"))
    assert run.results[1].text == "search_tickets ran"
    assert index.forget("search_tickets") == 0


def runners_up(result):
    return [each["name"] for each in result.artifact.get("runners_up", ())]


def printers():
    return [make(f"print_{n}", f"Print a page on floor {n}.") for n in range(8)]


def test_the_runners_up_are_in_the_report_and_not_shown_to_the_model():
    run = searched(by_keyword(printers()), find("print page", max_results=2))
    assert runners_up(run.results[0]) == ["print_2", "print_3", "print_4"]
    assert run.bound[1] == ["print_0", "print_1"]
    assert "print_2" not in run.results[0].text


def test_a_search_by_name_has_no_runners_up():
    assert runners_up(searched(by_keyword(printers()), load("print_3")).results[0]) == []


def test_hidden_and_loaded_tools_are_no_runners_up():
    search = by_keyword(printers(), always=["print_3"], allow=lambda t, _: t.name != "print_2")
    run = searched(search, find("print page", max_results=2))
    assert runners_up(run.results[0]) == ["print_4", "print_5"]
