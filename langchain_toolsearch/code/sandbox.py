"""Runs one program in a Monty subprocess, which has no files, network or environment.

Given the same seed, clock and results, a program makes the same calls in the same order. A paused
program is therefore stored as its calls' results, and resumes by being replayed.
"""

import json
import os
import signal
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import pydantic_monty as monty

from .checker import TypeChecker, close_kept, keep, take_kept
from .clock import Clock
from .limits import ProgramLimits
from .mistakes import Mistake
from .output import Printed, shown
from .reports import could_not_check, too_many_calls
from .steps import Ending, PendingCall, ProgramStopped, Result

# Monty starts a host function as soon as it is called. Behind a coroutine, a call runs only when it
# is awaited, as in Python. `next` is mended, since Monty makes a list of a generator expression.
_PRELUDE = """\
import json as __json__
__idle__, __next__ = {}, next
def next(items, *default):
    return __next__(iter(items), *default)
def __prepare__(name, unnamed, named):
    if unnamed:
        raise TypeError(name + "() takes only keyword arguments")
    arguments = __json__.dumps(named)
    __idle__[name] = __idle__.get(name, 0) + 1
    return __run__(name, arguments)
async def __run__(name, arguments):
    __idle__[name] -= 1
    return __json__.loads(await __host__(name, arguments))
"""
_FUNCTION = "def {0}(*unnamed, **named): return __prepare__('{0}', unnamed, named)\n"
_PROGRAM_FILE = "<python-input-1>"
_MOST_HOST_CALLS = 100_000
# Monty's time limit does not cover the parsing of a program, or the sending of its values.
_SECONDS_TO_SPARE = 10

Step = list[PendingCall] | Ending
"""The calls for which the program now waits, or else how it ended."""


@cache
def _first_process() -> int:
    """Return the id of the process that first ran a program. Only it has Monty's threads."""
    return os.getpid()


class Sandbox:
    """One program's subprocess. Its steps run in a thread, so that a wait can be cancelled."""

    def __init__(self, code: str, limits: ProgramLimits) -> None:
        if _first_process() != os.getpid():
            raise RuntimeError(
                "A program ran before this process was forked, and the sandbox cannot start after "
                "that. Run the first program after the fork, or start workers with 'spawn'."
            )
        self._code, self._limits = code, limits
        self.printed = Printed()
        self._thread = ThreadPoolExecutor(1, "program")
        self._resources = ExitStack()
        self._step: Future[Any] | None = None
        self._pid: int | None = None
        self._is_closed = False
        self._snapshot: Any = None
        self._waiting_at = 0
        self._requests: list[PendingCall] = []
        self._sleeping: dict[int, float] = {}

    def check(self, stubs: str, functions: Collection[str]) -> Future[list[Mistake]]:
        """Find the program's certain mistakes. None of it runs."""
        self._step = self._thread.submit(self._check, stubs, functions)
        return self._step

    def start(self, functions: Collection[str], seed: int, clock: Clock) -> Future[Step]:
        """Run the program until it waits."""
        self._functions, self._clock = functions, clock
        return self._run(lambda: self._start(seed))

    def resume(self, results: Mapping[int, Result]) -> Future[Step]:
        """Give the program the results of its calls, by id, and run it until it waits again."""
        answers = {
            id_: {"exception": RuntimeError(text)} if is_error else {"return_value": text}
            for id_, (text, is_error) in results.items()
        }
        return self._run(lambda: self._snapshot.resume(answers))

    def close(self, *, is_cancelled: bool = False) -> Future[None]:
        """End the subprocess, even if the program is running. A cancelled run keeps no checker."""
        self._is_closed = True
        if self._pid and self._step and not self._step.done():
            with suppress(OSError):
                os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        if is_cancelled:
            self._thread.submit(close_kept)
        closed = self._thread.submit(self._resources.close)
        self._thread.shutdown(wait=False)
        return closed

    def _run(self, begin: Callable[[], Any]) -> Future[Step]:
        self._step = self._thread.submit(self._until_it_waits, begin)
        return self._step

    def _check(self, stubs: str, functions: Collection[str]) -> list[Mistake]:
        kept = take_kept()
        checker = kept or TypeChecker()
        try:
            self._attach(checker.pid)
            mistakes = checker.mistakes(self._code, stubs, functions)
        except BaseException as error:
            checker.close()
            if not isinstance(error, monty.MontyError):
                raise
            # The one that was kept may have died meanwhile.
            return self._check(stubs, functions) if kept else [(0, could_not_check(error))]
        self._pid = None
        keep(checker)
        return mistakes

    def _attach(self, pid: int | None) -> None:
        """Note the subprocess that `close` must kill."""
        self._pid = pid
        if self._is_closed:
            raise ProgramStopped("The run was cancelled.")

    def _start(self, seed: int) -> Any:
        limits, enter = self._limits, self._resources.enter_context
        pool = monty.Monty(min_processes=0, request_timeout=limits.max_seconds + _SECONDS_TO_SPARE)
        checkout = enter(pool).checkout(
            limits={
                "max_feed_duration_secs": limits.max_seconds,
                "max_memory": limits.max_memory,
                "max_suspensions": _MOST_HOST_CALLS + 2 * limits.max_calls,
            },
            os_policy={
                "datetime": "call_host",
                "sleep": "call_host",
                "random_start": {"seed": seed},
            },
        )
        self._session = enter(checkout)
        self._attach(self._session.worker_pid)
        self._session.feed_run(_PRELUDE + "".join(map(_FUNCTION.format, self._functions)))
        return self._session.feed_start(self._code, print_callback=self.printed)

    def _ending(self, value: Any) -> Ending:
        if forgotten := self._session.feed_run("[n for n in __idle__ if __idle__[n]]"):
            names = ", ".join(map(str, forgotten))
            return Ending(error=f"Calls of {names} had no `await`, so those did not run.")
        return Ending(value=shown(value))

    def _until_it_waits(self, begin: Callable[[], Any]) -> Step:
        try:
            snapshot = begin()
            while not isinstance(snapshot, monty.MontyComplete):
                if not isinstance(snapshot, monty.FutureSnapshot):
                    snapshot = self._answer(snapshot)
                    continue
                self._waiting_at = snapshot.position.start
                if woken := self._wake(snapshot.pending_call_ids):
                    snapshot = snapshot.resume({id_: {"return_value": None} for id_ in woken})
                    continue
                requests, self._requests, self._snapshot = self._requests, [], snapshot
                return requests
            return self._ending(snapshot.output)
        except ProgramStopped as stop:
            return Ending(error=stop.reason)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            return Ending(error=error.display("type-msg"), line=self._line_of(error.traceback()))
        except monty.MontyError as error:
            return Ending(error=f"The sandbox stopped: {error}")

    def _answer(self, snapshot: Any) -> Any:
        """Answer a call of the host. By default, Monty denies whatever we do not answer."""
        if isinstance(snapshot, monty.NameLookupSnapshot):
            return snapshot.resume()
        function, arguments = snapshot.function_name, snapshot.args
        if not snapshot.is_os_function:
            return self._request(snapshot) if function == "__host__" else snapshot.resume_auto()
        if function == "asyncio.sleep":
            self._sleeping[snapshot.call_id] = self._clock.now + arguments[0]
            return snapshot.resume({"future": ...})
        if function == "time.sleep":
            self._clock.sleep_until(self._clock.now + arguments[0])
            return snapshot.resume({"return_value": None})
        reading = self._clock.read(function, arguments)
        return snapshot.resume({"return_value": reading}) if reading else snapshot.resume_auto()

    def _request(self, snapshot: Any) -> Any:
        # The program can reach `__host__` too, so nothing about the arguments is taken on trust.
        try:
            name, text = snapshot.args
            arguments = dict(json.loads(text))
            if not isinstance(name, str) or name not in self._functions:
                raise TypeError("There is no such function.")
        except (TypeError, ValueError, RecursionError) as error:
            return snapshot.resume({"exception": TypeError(str(error))})
        if len(self._requests) > self._limits.max_calls:
            raise ProgramStopped(too_many_calls(self._limits))
        self._requests.append(PendingCall(snapshot.call_id, name, arguments))
        return snapshot.resume({"future": ...})

    def _wake(self, pending: Collection[int]) -> list[int]:
        """Return the sleeps that are over. If no call waits, the clock first moves to the next."""
        sleeping = {id_: end for id_, end in self._sleeping.items() if id_ in pending}
        if sleeping and not self._requests:
            self._clock.sleep_until(min(sleeping.values()))
        self._sleeping = {id_: end for id_, end in sleeping.items() if end > self._clock.now}
        return [id_ for id_ in sleeping if id_ not in self._sleeping]

    def _line_of(self, frames: Sequence[monty.Frame]) -> int:
        """An error inside `gather` has no frame of the program, so its line is the `await`'s."""
        if lines := [frame.line for frame in frames if frame.filename == _PROGRAM_FILE]:
            return lines[-1]
        before = self._code.encode(errors="replace")[: self._waiting_at]
        return before.count(b"\n") + 1 if frames else 0
