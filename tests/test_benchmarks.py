"""The benchmarks of programs run, and their checks tell a right run from a wrong one."""

import asyncio
import shutil

import pytest

from benchmarks import live_programs, programs
from langchain_toolsearch.scripted import ScriptedModel, call

LIVE_PROGRAMS = [
    "len(await list_orders())",
    "await get_price(item='apple') + await get_price(item='pear')",
    "sum(o['quantity'] for o in await list_orders())",
    "len([o for o in await list_orders() if o['quantity'] > 15])",
    "sum(o['quantity'] for o in await list_orders() if o['customer'] == 'Ada')",
    "sum([o['quantity'] * await get_price(item=o['item']) for o in await list_orders()])",
    "len((await read_note(name='plan')).split())",
    "len({o['customer'] for o in await list_orders()})",
    "p = [await get_price(item=o['item']) for o in await list_orders()]\nmax(p) - min(p)",
    "total = 0\nfor item in ['apple', 'kiwi', 'plum']:\n"
    "    try:\n        total += await get_price(item=item)\n    except Exception:\n        pass\n"
    "print(total)",
]


def program(code):
    return call("run_code", code=code)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_only_the_arms_that_skip_approval_are_wrong_in_small_bulk_tasks(tmp_path, monkeypatch):
    # The real count would download a tokenizer.
    monkeypatch.setattr("benchmarks.tokens.count", len)
    results = asyncio.run(programs.compare(tmp_path, scale=0.1, runs=1))
    faults = {
        (task, arm): figures.faults
        for task, arms in results.items()
        for arm, figures in arms.items()
        if figures.faults
    }
    assert [task for task, arms in results.items() if arms["ours"].kb > 0] == [
        "filter",
        "join",
        "fan-out",
        "paging",
        "guarded write",
    ]
    assert faults == {
        ("guarded write", "quickjs"): ["4 writes ran unasked"],
        ("guarded write", "quickjs, no snapshot"): ["4 writes ran unasked"],
    }


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_wrong_answer_and_a_repeated_or_missing_write_are_faults(tmp_path):
    reading, *_, writing = programs.generate(tmp_path, scale=0.1)
    first, second, _ = writing.truth
    assert programs.faults(reading, programs.Run(reading.truth[:1]), []) == ["found 1 of 3"]
    claimed = programs.Run(writing.truth, approved=writing.truth)
    assert programs.faults(writing, claimed, [first, first, second]) == [
        "1 writes ran twice",
        "1 writes did not run",
    ]


def test_a_program_can_answer_each_live_task(capsys):
    live_programs.run(ScriptedModel(replies=list(map(program, LIVE_PROGRAMS))), "scripted")
    assert "| all | 10 of 10 | 10 of 10 | 10 of 10 | 10 of 10 |" in capsys.readouterr().out


def test_the_live_test_counts_and_shows_what_went_wrong(capsys):
    replies = [
        *['{"arguments": {"code": "len(await list_ordres())"}}', program(LIVE_PROGRAMS[0])],
        "It is 55.",
        *[program("await list_orders()")] * live_programs.TRIES,
        *[call("list_orders")] * live_programs.MODEL_CALLS,
    ]
    live_programs.run(ScriptedModel(replies=replies), "scripted", tasks=4)
    printed = capsys.readouterr().out
    assert "| all | 2 of 4 | 1 of 4 | 1 of 4 | 1 of 4 |" in printed
    assert "len(await list_ordres())\n```\nThe model read:" in printed
    assert "The model wrote no program. It said: 'It is 55.'" in printed
