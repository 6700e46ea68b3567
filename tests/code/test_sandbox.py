import json
import time

import psutil
import pytest

from langchain_toolsearch import ProgramLimits
from langchain_toolsearch.code.clock import Clock
from langchain_toolsearch.code.limits import MAX_OUTPUT
from langchain_toolsearch.code.sandbox import Sandbox
from langchain_toolsearch.code.steps import Ending, Result

from ..programs import programs_running

STUBS = """from typing import Any
async def echo(*, value: Any = ..., size: int | None = ...) -> Any: ..."""
NEW_YEAR = 1_798_761_600


class EchoRun:
    """Runs a program whose one function, `echo`, returns its argument, or fails on "fail"."""

    def __init__(self, code, stubs=STUBS, seed=1, **limits):
        self.clock, self.batches = Clock(NEW_YEAR), []
        sandbox = Sandbox(code, ProgramLimits(**limits))
        try:
            step = Ending(mistakes=sandbox.check(stubs, ["echo"]).result() if stubs else ())
            if not step.mistakes:
                step = sandbox.start(["echo"], seed, self.clock).result()
            while not isinstance(step, Ending):
                values = {each.id: each.arguments.get("value") for each in step}
                self.batches.append(list(values.values()))
                results = {id_: Result(json.dumps(v), v == "fail") for id_, v in values.items()}
                step = sandbox.resume(results).result()
        finally:
            sandbox.close().result()
        self.ending, self.printed = step, sandbox.printed.text


def test_a_call_runs_only_when_it_is_awaited():
    code = "a, b = echo(value=1), echo(value=2)\nawait b\nawait a"
    assert EchoRun(code).batches == [[2], [1]]


def test_a_program_that_never_awaits_a_call_has_failed():
    run = EchoRun("print('sent', len([echo(value=n) for n in range(3)]))")
    assert (run.batches, run.ending.error) == (
        [],
        "Calls of echo had no `await`, so those did not run.",
    )


def test_the_check_runs_nothing_of_the_program():
    sandbox = Sandbox("while True:\n    pass", ProgramLimits(max_seconds=10_000))
    assert sandbox.check(STUBS, ["echo"]).result() == []
    sandbox.close().result()


def test_the_calls_of_a_gather_form_one_batch_at_each_depth():
    code = """import asyncio
async def twice(n):
    return await echo(value=-await echo(value=n))
await asyncio.gather(twice(1), twice(2), twice(3))"""
    assert EchoRun(code).batches == [[1, 2, 3], [-1, -2, -3]]


def test_a_replay_makes_the_same_calls_in_the_same_order():
    code = """import asyncio, random, time
async def work(word):
    await echo(value=[word, hash(word), id(word), random.random(), random.Random().random()])
    await asyncio.sleep(random.random())
    await echo(value=time.time())
await asyncio.gather(*[work(word) for word in {str(n) for n in range(20)} - {"3"}])"""
    first, *replays = (EchoRun(code).batches for _ in range(5))
    assert replays == [first] * 4
    assert EchoRun(code, seed=2).batches != first


def test_the_clock_tells_the_date_and_moves_with_a_sleep():
    code = """import asyncio, datetime, time
time.sleep(60)
await asyncio.gather(asyncio.sleep(60), asyncio.sleep(120))
utc = datetime.datetime.now(datetime.timezone.utc)
[datetime.date.today(), utc.minute, datetime.datetime.now().hour]"""
    assert EchoRun(code).ending.value == '["2027-01-01", 3, 0]'


@pytest.mark.parametrize("sleep", ["time.sleep(200)", "await asyncio.sleep(200)"])
def test_a_program_cannot_sleep_for_ever(sleep):
    assert "at most 300" in EchoRun(f"import asyncio, time\nwhile True:\n    {sleep}").ending.error


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}).read()",
        "open({path!r}, 'w').write('changed')",
        "import pathlib\npathlib.Path({path!r}).read_text()",
        "import os\nos.listdir('/')",
        "import os\nos.environ['SANDBOX_SECRET']",
        "import os\nos.getenv('SANDBOX_SECRET')",
        "import socket",
        "import subprocess",
    ],
)
def test_it_has_no_files_environment_or_network(code, tmp_path, monkeypatch):
    monkeypatch.setenv("SANDBOX_SECRET", "hunter2")
    (path := tmp_path / "secret").write_text("hunter2")
    ending = EchoRun(code.format(path=str(path)), stubs=None).ending
    assert ending.error
    assert "hunter2" not in str(ending)
    assert path.read_text() == "hunter2"


@pytest.mark.parametrize(
    "failing", ["await echo(value='fail')", "await asyncio.gather(echo(value='fail'))", "[][0]"]
)
def test_an_error_has_the_line_in_the_program(failing):
    assert EchoRun(f"import asyncio\nawait echo(value='é')\n{failing}\n1").ending.line == 3


@pytest.mark.parametrize("call", ["echo(1)", "echo(value={1, 2})", "echo(value=print)"])
def test_arguments_that_are_not_json_raise_in_the_program(call):
    run = EchoRun(f"await {call}", stubs=None)
    assert (run.batches, run.ending.error[:9]) == ([], "TypeError")


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("'a\\nb'", "a\nb"),
        ("None", ""),
        ("{'é': (1, 2.5, True, None), 3: {4}}", '{"é": [1, 2.5, true, null], "3": [4]}'),
        ("{(1, 'a'): 2}", '{"[1, \\"a\\"]": 2}'),
        ("class Row:\n    def __init__(self):\n        self.id = 1\nRow()", '{"id": 1}'),
    ],
)
def test_the_last_value_is_shown_as_text_or_json(code, shown):
    assert EchoRun(code).ending.value == shown


@pytest.mark.parametrize(
    "code",
    [
        "x = [1]\nfor _ in range(80):\n    x = [x, x]\nx",
        "['x' * 500_000] * 500_000",
        "x = [1]\nfor _ in range(5000):\n    x = [x]\nx",
        "10 ** 5000",
    ],
)
def test_a_last_value_that_is_too_large_to_show_is_bounded(code):
    ending = EchoRun(code, stubs=None).ending
    assert 0 < len(ending.value) < MAX_OUTPUT + 200


def test_prints_past_the_limit_are_dropped_and_the_program_goes_on():
    run = EchoRun("for _ in range(3000):\n    print('x' * 1000)\n'done'")
    assert run.printed.endswith("1,000,000 characters.]")
    assert run.ending.value == "done"


def test_a_sandbox_that_crashes_ends_its_program_with_an_error():
    sandbox = Sandbox("await echo()", ProgramLimits())
    [request] = sandbox.start(["echo"], 1, Clock(NEW_YEAR)).result()
    [process] = programs_running()
    process.kill()
    ending = sandbox.resume({request.id: Result("1")}).result()
    sandbox.close().result()
    assert ending.error.startswith("The sandbox stopped")


@pytest.mark.parametrize("delay", [0, 0.005, 0.3])
def test_closing_ends_a_program_at_any_moment(delay):
    sandbox = Sandbox("while True:\n    pass", ProgramLimits(max_seconds=10_000))
    sandbox.start([], 1, Clock(NEW_YEAR))
    time.sleep(delay)
    sandbox.close().result()
    assert [each for each in programs_running() if each.status() != psutil.STATUS_ZOMBIE] == []
