import re

import psutil
import pytest

from langchain_toolsearch import ProgramLimits
from langchain_toolsearch.code import checker
from langchain_toolsearch.code.sandbox import Sandbox

from ..programs import sandboxes
from ..servers import eventually


@pytest.fixture(autouse=True)
def no_kept_checker():
    checker.close_kept()


def mistakes(code, stubs=""):
    sandbox = Sandbox(code, ProgramLimits())
    try:
        return sandbox.check(stubs, []).result()
    finally:
        sandbox.close().result()


def test_one_checker_serves_the_next_program():
    mistakes("1")
    [first] = sandboxes()
    mistakes("2")
    assert sandboxes() == [first]


def test_no_program_sees_the_names_or_the_tools_of_an_earlier_one():
    assert mistakes("import json\nsecret = 1\nawait wipe()", "async def wipe(): ...") == []
    assert [line for line, _ in mistakes("json\nsecret\nawait wipe()")] == [1, 2, 3]


def test_a_checker_that_nobody_uses_ends(monkeypatch):
    monkeypatch.setattr(checker, "_SECONDS_KEPT", 0.01)
    mistakes("1")
    eventually(lambda: not sandboxes())


def test_a_worn_checker_is_not_kept(monkeypatch):
    monkeypatch.setattr(checker, "_MOST_CHECKS", 1)
    mistakes("1")
    assert sandboxes() == []


def test_a_checker_that_has_died_is_replaced():
    mistakes("1")
    sandboxes()[0].kill()
    assert "no `typo`" in mistakes("typo")[0][1]


def test_a_program_that_cannot_be_checked_does_not_run(monkeypatch):
    def killed(self, code, stubs):
        psutil.Process(self.pid).kill()
        return findings(self, code, stubs)

    findings = checker.TypeChecker.findings
    monkeypatch.setattr(checker.TypeChecker, "findings", killed)
    assert "could not read it" in mistakes("1")[0][1]


def test_findings_in_a_form_that_we_do_not_know_stop_every_program(monkeypatch):
    monkeypatch.setattr(checker, "_FINDING", re.compile("another form"))
    with pytest.raises(RuntimeError, match="Upgrade"):
        mistakes("1")
