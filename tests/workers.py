"""Runs functions in processes of their own, which share no memory of a run and may be killed.

Importing LangChain takes seconds. So one server imports it, builds nothing, and forks for each job.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import pytest

from .samples import ROOT

with_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


class Workers:
    """The server. Its workers load only the types that LangGraph's strict setting allows."""

    def __init__(self, folder):
        self._job, self._output = folder / "job", folder / "output"
        with self._output.open("ab") as output:
            self._server = subprocess.Popen(
                [sys.executable, "-m", __name__, self._job],
                cwd=ROOT,
                env=os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                bufsize=0,
                start_new_session=True,
            )

    def run(self, function, *arguments):
        """Return the function's result, or None if it was killed. It must warn of nothing."""
        self._job.write_bytes(pickle.dumps((function, arguments)))
        self._output.write_bytes(b"")
        self._server.stdin.write(f"{function.__module__}\n".encode())
        status = self._server.stdout.readline()
        assert not (output := self._output.read_text()), output
        return None if int(status) == -signal.SIGKILL else pickle.loads(self._job.read_bytes())

    def close(self):
        with self._server:
            # The group has a worker too, if a test has timed out.
            os.killpg(self._server.pid, signal.SIGKILL)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def _serve(job):
    # Python 3.12 warns of NumPy's idle threads.
    warnings.filterwarnings("ignore", ".*use of fork")
    import_module("langchain_toolsearch.code.sandbox")
    for module in sys.stdin:
        import_module(module.strip())
        if not (worker := os.fork()):
            _work(job)
        print(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]), flush=True)


def _work(job):
    try:
        os.dup2(2, 1)
        function, arguments = pickle.loads(job.read_bytes())
        job.write_bytes(pickle.dumps(function(*arguments)))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
