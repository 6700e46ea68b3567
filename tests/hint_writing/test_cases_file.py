import json

import pytest

from langchain_toolsearch import ConfigError
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.hint_writing.batches import BatchWriter
from langchain_toolsearch.hint_writing.cases_file import CasesFile
from langchain_toolsearch.hint_writing.hints_file import HintsFile
from langchain_toolsearch.hint_writing.writing import documents_of, fill_cases, fill_hints

from ..samples import make
from . import asked, scripted


@pytest.fixture(params=["jsonl", "json", "csv"])
def path(tmp_path, request):
    return tmp_path / f"cases.{request.param}"


def run(path, *tools, model=None):
    """Return the names that the model was asked to write cases for."""
    documents, hints, model = documents_of(tools), HintsFile(None), model or scripted()
    fill_hints(hints, documents, BatchWriter(scripted()))
    fill_cases(CasesFile(path), documents, BatchWriter(model), hints)
    return [name for batch in asked(model) for name in batch]


def cases(path):
    return {case.query: case.relevant for case in read_cases(path)}


def test_cases_are_labelled_and_written_only_for_what_changed(path):
    assert run(path, make("a", "Café"), make("b", "Two", server="s")) == ["a", "b"]
    assert run(path, make("a", "Café"), make("b", "New", server="s")) == ["b"]
    assert cases(path) == {
        "Café before noon on Friday": ["a"],
        "My aunt asks: Café in Paris": ["a"],
        "New before noon on Friday": ["s/b"],
        "My aunt asks: New in Paris": ["s/b"],
    }
    assert path.read_text("utf-8").count("model-labelled") == 4


def test_edited_and_deleted_cases_stay_so_when_their_tool_changes(path):
    run(path, make("a", "One"), make("b", "Two"))
    lines = path.read_text().replace("One before noon", "Reworded").split("\n")
    path.write_text("\n".join(line for line in lines if "Two" not in line))
    assert run(path, make("a", "New"), make("b", "Newer")) == ["a"]
    assert [query for query in cases(path) if "New" not in query] == ["Reworded on Friday"]


def test_a_case_that_got_another_label_or_field_is_the_persons(tmp_path):
    run(path := tmp_path / "cases.jsonl", make("a", "One"), make("b", "Two"))
    rows = list(map(json.loads, path.read_text().splitlines()))
    rows[0]["relevant"], rows[2]["note"] = ["a", "b"], "checked"
    path.write_text("\n".join(map(json.dumps, rows)))
    run(path, make("a", "New"), make("b", "Newer"))
    assert list(map(json.loads, path.read_text().splitlines()))[:2] == [rows[0], rows[2]]
    assert len(cases(path)) == 6


def test_a_spreadsheet_keeps_its_title_columns_and_cases(tmp_path):
    (path := tmp_path / "c.csv").write_text("Our cases\nOwner;Relevant;Query\nann;a;by hand, too\n")
    run(path, make("a", "One"))
    assert path.read_text().splitlines()[:4] == [
        "Our cases",
        "Owner;Relevant;Query;source",
        "ann;a;by hand, too",
        ";a;One before noon on Friday;model-labelled",
    ]


def test_no_case_repeats_a_hint_or_another_case(path):
    replies = {
        "a": {"requests": ["help me out, and ONE today!", "Two now"]},
        "b": {"requests": ["Help me out and two today then, Bob", "=a fresh wish"]},
    }
    again = {"a": {"requests": ["A fresh wish.", "something else"]}}
    model = scripted(json.dumps(replies), json.dumps(again))
    run(path, make("a", "One"), make("b", "Two"), model=model)
    assert cases(path) == {"a fresh wish": ["b"], "something else": ["a"]}


def test_no_hint_repeats_a_case():
    hints = HintsFile(None)
    fill_hints(hints, documents_of([make("a", "One")]), BatchWriter(scripted()), ["one, now"])
    assert len(hints.hints["a"]) == 4
    assert "One now" not in hints.hints["a"]


@pytest.mark.parametrize("text", ['{"query": "a"', '{"a": ["hint"]}', "notes\n", "[1]"])
def test_a_file_that_holds_no_cases_is_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(ConfigError):
        run(path, make("a"))
    assert path.read_text() == text


def test_replies_that_only_repeat_hints_are_not_taken_for_an_outage(tmp_path):
    tools = [make(f"t{number}", "One", server=f"s{number}") for number in range(9)]
    documents, hints = documents_of([*tools, make("last", "Two")]), HintsFile(None)
    fill_hints(hints, documents, BatchWriter(scripted()))
    writer = BatchWriter(scripted(*['{"requests": ["One now"]}'] * 9))
    report = fill_cases(CasesFile(tmp_path / "cases.csv"), documents, writer, hints)
    assert (report.written, report.stopped) == (1, "")
    assert set(report.failed.values()) == {"The reply only repeated hints or cases that exist."}
