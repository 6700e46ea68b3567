"""Monty's type checker, in a subprocess that reads programs and never runs one.

A new checker takes some 20 ms to read Python's own types, and then 1 ms for each program. So one
is kept for a while after its last use.
"""

import re
import threading
from collections.abc import Collection
from contextlib import ExitStack
from functools import cache

import pydantic_monty as monty

from ..forks import never_free, new_lock, repaired_in_child
from .mistakes import Finding, Mistake, missing_features, type_errors

_SECONDS_KEPT = 30
_SECONDS_TO_CHECK = 10
_MAX_MEMORY = 500_000_000
# A checker's memory grows with the programs that it has read.
_MOST_CHECKS = 200
# Monty checks a program only on the way to running it. This certain error keeps it from the run.
_FIRST_LINE = "None()"
_FINDING = re.compile(r"^main\.py:(\d+):\d+: \w+\[([\w-]+)\] (.*)$", re.MULTILINE)

_lock = new_lock()
_kept: tuple["TypeChecker", threading.Timer] | None = None


class TypeChecker:
    """One subprocess, for one thread at a time. Each method may raise `monty.MontyError`."""

    def __init__(self) -> None:
        self._resources, self.checks = ExitStack(), 0
        pool = monty.Monty(min_processes=0, request_timeout=_SECONDS_TO_CHECK)
        checkout = self._resources.enter_context(pool).checkout(
            limits={"max_memory": _MAX_MEMORY, "max_suspensions": 10**9},
            type_check=True,
            type_check_format="concise",
        )
        self._session = self._resources.enter_context(checkout)
        self.pid = self._session.worker_pid
        repaired_in_child(self, never_free)

    def mistakes(self, code: str, stubs: str, functions: Collection[str]) -> list[Mistake]:
        works = cache(self._works)
        found = type_errors(self.findings(code, stubs), functions, works)
        return sorted({*found, *missing_features(code, works)})

    def findings(self, code: str, stubs: str) -> list[Finding]:
        """Return all that the type checker objects to in the program."""
        self.checks += 1
        before, report = f"{_FIRST_LINE}\n{stubs}\n", ""
        try:
            self._session.feed_run(before + code)
        except monty.MontyTypingError as error:
            report = error.display()
        if not (found := _FINDING.findall(report)):
            raise RuntimeError(
                "langchain-toolsearch cannot read the type checker of this pydantic-monty, so it "
                "runs no program. Upgrade langchain-toolsearch, or go back to the version you had."
            )
        skipped = before.count("\n")
        return [(int(at) - skipped, rule, text) for at, rule, text in found if int(at) > skipped]

    def close(self) -> None:
        self._resources.close()

    def _works(self, statement: str) -> bool:
        try:
            self._session.feed_run(statement, skip_type_check=True)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            return not isinstance(error.exception(), NameError | ImportError | SyntaxError)
        return True


def take_kept() -> TypeChecker | None:
    """Return the checker that was kept, if there is one. The caller must keep it or close it."""
    global _kept
    with _lock:
        kept, _kept = _kept, None
    if kept:
        kept[1].cancel()
    return kept[0] if kept else None


def keep(checker: TypeChecker) -> None:
    """Keep a checker for the next program. It is closed if it is worn or another one is kept."""
    global _kept
    with _lock:
        if _kept is None and checker.checks < _MOST_CHECKS:
            timer = threading.Timer(_SECONDS_KEPT, close_kept)
            timer.daemon, _kept = True, (checker, timer)
            timer.start()
            return
    checker.close()


def close_kept() -> None:
    if checker := take_kept():
        checker.close()
