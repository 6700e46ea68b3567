import pytest

from langchain_toolsearch import QueryError, ToolIndex, ToolSearch

from ..agents import by_keyword, find
from ..recording import SWITCH, scores
from ..samples import everyday, make

SEARCHES = "gen_ai.client.operation.duration"


def saying(text):
    return {"messages": [("user", text)]}


async def test_a_direct_search_has_its_hits_and_scores(otel, mode):
    index = ToolIndex(everyday(), strategy="keyword")
    with otel.span("request"):
        hits = index.search("reserve", 2) if mode == "sync" else await index.asearch("reserve", 2)
    span = otel.one("retrieval tools")
    assert scores(span) == {hit.tool.name: round(hit.score, 4) for hit in hits}
    assert len(hits) == span.attributes["gen_ai.retrieval.top_k"] == 2
    assert otel.parent_of(span) == "request"
    assert otel.counts(SEARCHES, "gen_ai.operation.name") == {"retrieval": 1}


def test_a_search_call_says_what_it_found_and_loaded(otel, drive):
    with otel.span("request"):
        drive(by_keyword(everyday(), max_loaded=1), [find("reserve", max_results=1), "ok"]).run()
    call, search = otel.one("execute_tool search_tools"), otel.one("retrieval")
    assert list(call.attributes["toolsearch.loaded"]) == list(scores(search)) != []
    assert search.attributes["toolsearch.doubtful"] is False
    assert otel.parent_of(search) == call.name
    assert otel.parent_of(call) == "request"


def test_hits_that_did_not_fit_are_named(otel, drive):
    drive(by_keyword(everyday(), max_loaded=1), [find("book_hotel, book_flight"), "ok"]).run()
    attributes = otel.one("execute_tool").attributes
    assert attributes["toolsearch.loaded"] == ("book_hotel",)
    assert attributes["toolsearch.no_room"] == ("book_flight",)


def test_a_bad_search_shows_the_hits_that_were_too_weak(otel, drive):
    drive(ToolSearch(everyday(), prefetch=0), [find("photosynthesis in ferns"), "ok"]).run()
    search = otel.one("retrieval")
    assert search.attributes["toolsearch.doubtful"] is True
    assert len(scores(search) | scores(search, "toolsearch.weak_hits")) == 5
    assert otel.counts(SEARCHES, "toolsearch.doubtful") == {True: 1}


def test_a_search_that_a_later_one_repeats_counts_once(otel, drive):
    searches = [find("reserve hotel"), find("send email")]
    drive(by_keyword(everyday(), loading="dispatch"), [searches, "ok"]).run()
    assert len(otel.spans("retrieval")) == 2


def test_a_prefetch_says_what_it_loaded(otel, drive):
    with otel.span("request"):
        drive(by_keyword(everyday(), prefetch=1), ["ok"]).run(saying("Reserve a hotel room"))
    prefetch = otel.one("prefetch_tools")
    assert prefetch.attributes["toolsearch.loaded"] == ("book_hotel",)
    assert otel.parent_of(prefetch) == "request"
    assert otel.parent_of(otel.one("retrieval")) == "prefetch_tools"
    assert otel.counts("toolsearch.prefetch.duration", "toolsearch.loaded_any") == {True: 1}


def test_the_users_words_are_left_out(otel, drive):
    search = by_keyword(everyday(), prefetch=1)
    drive(search, [find("hotel in Zanzibar"), "ok"]).run(saying("A room in Zanzibar"))
    assert len(otel.spans("retrieval")) == 2
    assert "Zanzibar" not in otel.everything


@pytest.mark.parametrize(
    ("value", "is_shown"),
    [(each, True) for each in ("SPAN_ONLY", "span_and_event", "true", " True ")]
    + [(each, False) for each in ("NO_CONTENT", "EVENT_ONLY", "false", "", "yes")],
)
def test_the_switch_asks_for_the_query(otel, monkeypatch, value, is_shown):
    monkeypatch.setenv(SWITCH, value)
    ToolIndex(everyday(), strategy="keyword").search("hotel")
    query = otel.one("retrieval").attributes.get("gen_ai.retrieval.query.text")
    assert query == ("hotel" if is_shown else None)


def test_a_query_that_is_not_valid_unicode_can_still_be_exported(otel, monkeypatch):
    monkeypatch.setenv(SWITCH, "SPAN_ONLY")
    ToolIndex(everyday(), strategy="keyword").search("h\u00f4tel \ud83d")
    assert otel.one("retrieval").attributes["gen_ai.retrieval.query.text"] == "h\u00f4tel ?"


def test_a_failed_search_has_the_errors_type_and_not_its_message(otel):
    with pytest.raises(QueryError):
        ToolIndex(everyday(), strategy="regex").search("(Zanzibar")
    assert otel.errors("retrieval") == ["QueryError"]
    assert not otel.one("retrieval").status.is_ok
    assert "Zanzibar" not in otel.everything


def test_each_change_of_an_index_has_a_span(otel):
    index = ToolIndex(everyday(), strategy="keyword")
    index.update(add=[make("paint")], remove="run_sql")
    first, second = (each.attributes for each in otel.spans("index_tools"))
    assert first["toolsearch.index.added"] == len(everyday())
    assert second["toolsearch.index.added_names"] == ("paint",)
    assert second["toolsearch.index.removed_names"] == ("run_sql",)
    assert otel.counts("toolsearch.index.duration", "error.type") == {None: 2}


def test_a_listing_that_changes_nothing_has_no_span(otel):
    index, tools = ToolIndex(strategy="keyword"), [make("paint")]
    index.set_server("art", tools)
    index.set_server("art", tools)
    assert len(otel.spans()) == 1
