"""The benchmark for a live model counts what happened. Here the model's replies are scripted."""

import json

import pytest

from benchmarks import live
from langchain_toolsearch.scripted import call

from .agents import find
from .providers.loopback import Loopback
from .samples import EVERYDAY


@pytest.fixture
def measure(tmp_path, monkeypatch, capsys):
    def run(replies, relevant, *flags, tools=tmp_path / "tools.json"):
        catalog = EVERYDAY | {"tool_search": "Find a spanner.", "rooms.count": "Count the rooms."}
        definitions = [{"name": name, "description": text} for name, text in catalog.items()]
        (tmp_path / "tools.json").write_text(json.dumps(definitions))
        case = {"query": "Reserve a hotel room.", "relevant": relevant}
        (tmp_path / "cases.jsonl").write_text(json.dumps(case))
        with Loopback("openai", replies) as api:
            monkeypatch.setenv("OPENAI_BASE_URL", api.url)
            monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
            live.main(["openai:scripted", str(tools), str(tmp_path / "cases.jsonl"), *flags])
        table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
        cells = [line.strip("| ").split(" | ") for line in table[2:]]
        return {row[0]: [cell.split()[0] for cell in row[1:-1]] for row in cells}

    return run


def test_each_agent_is_scored_by_what_ran(measure):
    replies = [
        call("book_hotel"),
        *[find("play a song"), call("play_music"), "Enjoy."],
        *[call("tool_search", query="hotel"), ""],
    ]
    assert measure(replies, ["book_hotel"]) == {
        # Right first, all ran, another ran, searched, silent, failed, and model calls.
        "ours": ["1", "1", "0", "0", "0", "0", "1.00"],
        "ours-no-prefetch": ["0", "0", "1", "1", "0", "0", "3.00"],
        "langchain": ["0", "0", "0", "1", "1", "0", "2.00"],
    }


def test_a_task_of_two_tools_is_whole_only_when_both_have_run(measure):
    wanted = ["book_hotel", "send_email"]
    half = measure([call("book_hotel"), "Done."], wanted, "--agents", "ours")
    replies = [call("book_hotel"), find("send_email"), call("send_email")]
    whole = measure(replies, wanted, "--agents", "ours")
    assert (half["ours"][:2], whole["ours"][:2]) == (["1", "0"], ["1", "1"])


def test_a_model_that_only_searches_is_stopped(measure):
    flags = "--agents", "ours", "--model-calls", "3"
    assert measure([find("song")] * 3, ["book_hotel"], *flags)["ours"][-2:] == ["0", "3.00"]


def test_a_bad_key_stops_the_benchmark_at_once(measure):
    with pytest.raises(SystemExit, match="openai:scripted does not answer"):
        measure([401], ["book_hotel"])


def test_an_unknown_label_is_refused_before_the_model_is_called(measure):
    with pytest.raises(SystemExit, match="expects 'book_hotle'"):
        measure([], ["book_hotle"])
