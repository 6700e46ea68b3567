"""Programs that a release stored while they were paused."""

import lzma

import pytest

from ..agents import Driver
from ..on_disk import OnDisk
from ..samples import ROOT
from ..stored.programs import THREADS, agent


@pytest.mark.parametrize("thread", THREADS)
def test_a_stored_program_resumes_and_repeats_no_call(tmp_path, thread, mode, ran):
    file = tmp_path / "programs.sqlite"
    file.write_bytes(lzma.decompress((ROOT / "tests/stored/programs-1.sqlite.xz").read_bytes()))
    run = OnDisk(Driver("agent", mode, [], ["ok"]), file, thread)
    run.graph = agent(thread, run.model, None, ran)
    [request] = run.snapshot.interrupts
    [action] = request.value["action_requests"]
    run.decide("approve")
    assert ran == [("refund", action["args"]["order"]), ("look", 6)]
    [result] = [each for each in run.results if each.name == "run_code"]
    assert result.text.splitlines()[-5:] == [
        "[{'look': 1}, {'look': 2}]",
        "3 failed",
        "{'refund': 4}",
        "5 was rejected",
        '{"look": 6}',
    ]
