import json

import pytest

from langchain_toolsearch.files.cases import read_cases


@pytest.fixture
def explain(run, catalog):
    def explained(query, tool, *options, file=catalog):
        code, out, _ = run("explain", file, query, tool, "--json", *options)
        assert code == 0
        return json.loads(out)

    return explained


@pytest.fixture
def films(tmp_path):
    def tool(server, name, description, argument):
        schema = {"properties": {argument: {"type": "string"}}, "required": [argument]}
        return {"server": server, "name": name, "description": description, "inputSchema": schema}

    tools = [
        tool("films", "get_credits", "List the cast and crew.", "movie_id"),
        tool("films", "search_movies", "Search for movies by title.", "query"),
        tool("films", "ping", "Check the service.", "text"),
        tool("wiki", "ping", "Check the service.", "text"),
    ]
    (tmp_path / "films.json").write_text(json.dumps(tools))
    return tmp_path / "films.json"


def test_the_best_hit_needs_no_hint(explain):
    report = explain("email my boss", "send_email")
    assert (report["rank"], report["loaded"], report["prefetched"]) == (1, True, True)
    assert (report["matches"], report["lacks"]) == (["email"], ["boss"])
    assert (report["above"], report["hint"]) == ([], None)


def test_a_tool_far_down_has_a_rank_and_what_beat_it_is_what_search_shows(explain, run, catalog):
    report = explain("book a hotel room", "run_sql")
    hits = json.loads(run("search", catalog, "book a hotel room", "--json")[1])["hits"]
    assert report["above"][: len(hits)] == hits
    assert report["rank"] == len(report["above"]) + report["more_above"] + 1 > 5
    assert report["tool"]["score"] <= report["above"][-1]["score"]
    assert (report["loaded"], report["prefetched"]) == (False, False)


@pytest.mark.parametrize(
    ("query", "tool", "options", "reason"),
    [
        ("file", "write_file", ["-k1", "--strategy=keyword"], "past the first 1"),
        ("reserve a hotel room", "book_flight", ["--strategy=keyword"], "under the cut"),
        ("hail a cab", "order_taxi", ["--strategy=keyword"], "does not match"),
        ("^send_", "order_taxi", ["--strategy=regex"], "does not match"),
        ("grey pebbles by an old wall", "run_sql", ["--strategy=vector"], "Even the best score"),
    ],
)
def test_the_reason_for_not_loading_is_named(explain, query, tool, options, reason):
    report = explain(query, tool, *options)
    assert not report["loaded"]
    assert reason in report["reason"]


def test_a_doubtful_hit_is_not_prefetched(explain):
    first = explain("defragment the quantum flux", "run_sql")
    report = explain(first["query"], [*first["above"], first["tool"]][0]["name"])
    assert (report["rank"], report["doubtful"], report["prefetched"]) == (1, True, False)
    assert "doubtful" in report["prefetch_reason"]


def test_the_printed_hint_and_case_work_as_they_stand(run, explain, catalog, tmp_path):
    _, out, _ = run("explain", catalog, 'hail a "cab"', "order_taxi", "--strategy=keyword")
    hint, case = (line for line in out.splitlines() if line.startswith("  {"))
    (tmp_path / "hints.json").write_text(hint)
    (tmp_path / "cases.jsonl").write_text(case)
    [case] = read_cases(tmp_path / "cases.jsonl")
    assert (case.query, case.relevant) == ('hail a "cab"', ["order_taxi"])
    options = ["--strategy=keyword", "--hints", tmp_path / "hints.json"]
    assert explain(case.query, "order_taxi", *options)["rank"] == 1


def test_a_supplier_is_shown_by_search_and_explained(run, explain, films):
    report = explain("cast and crew", "films/search_movies", "--strategy=keyword", file=films)
    assert report["loaded"]
    assert "supplies movie_id for get_credits" in report["reason"]
    assert "supplies movie_id" in run("search", films, "cast and crew", "--strategy=keyword")[1]


def test_a_tool_of_another_server_was_not_searched(explain, films):
    report = explain("check", "wiki/ping", "--strategy=keyword", "--server=films", file=films)
    assert report["reason"] == "Only the server films was searched."
    assert report["hint"] is None


@pytest.mark.parametrize(
    ("name", "says"),
    [("get_credit", "mean get_credits"), ("wiki/pnig", "mean wiki/ping"), ("qqq", "`tools` lists")],
)
def test_an_unknown_tool_gets_near_names(run, films, name, says):
    code, _, err = run("explain", films, "check", name, "--strategy=keyword")
    assert code == 2
    assert says in err
