import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from ..hint_writing import answer
from ..providers.loopback import Loopback
from ..servers import free_port
from . import command
from .test_reports import config

MODEL = ["--model", "openai:scripted"]


class Writer(Loopback):
    """A provider whose scripted replies depend on the tools in the request."""

    def __init__(self, reply=answer):
        super().__init__("openai", [])
        self.reply = reply
        self.environment = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "sk-secret-123"}

    def _answer(self, body):
        reply = self.reply(body["messages"][-1]["content"])
        if isinstance(reply, tuple):
            return reply[0], {"error": {"message": reply[1]}}
        self.script([reply])
        return super()._answer(body)


def test_hints_and_cases_are_written_once_and_eval_reads_them(catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Writer() as api:
        first = command("describe", catalog, *MODEL, "--cases", "cases.csv", **api.environment)
        second = command("describe", catalog, *MODEL, "--cases", "cases.csv", **api.environment)
    assert (first.returncode, second.returncode, len(api.bodies)) == (0, 0, 6)
    assert "Wrote model-labelled cases to cases.csv for 25 of 25 tools." in first.stdout
    assert "Writing hints: 25 of 25 tools\n" in first.stderr
    assert "for 0 of 25 tools (25 up to date" in second.stdout
    options = ["--hints", "hints.json", "--strategy", "keyword", "--json"]
    done = command("eval", catalog, "cases.csv", *options)
    assert json.loads(done.stdout)["strategies"]["keyword"]["cases"] == 50
    assert "has model-labelled cases" in done.stderr


def test_a_failed_tool_is_named_with_no_secret_and_the_rest_are_saved(catalog, tmp_path):
    with Writer(lambda text: (400, "sk-secret-123?") if "run_sql" in text else answer(text)) as api:
        done = command("describe", catalog, *MODEL, "-o", tmp_path / "h.json", **api.environment)
    assert done.returncode == 4
    assert "No hints were written for run_sql." in done.stderr
    assert "***?" in done.stderr
    assert len(json.loads((tmp_path / "h.json").read_text())) == 24


def test_an_unreachable_model_leaves_no_hints_file(catalog, tmp_path):
    arguments = ["--model", "ollama:any", "-o", tmp_path / "h.json"]
    done = command("describe", catalog, *arguments, OLLAMA_HOST=f"127.0.0.1:{free_port()}")
    assert done.returncode == 4
    assert done.stderr.count("error:") == 1
    assert not (tmp_path / "h.json").exists()


def test_the_hints_of_a_server_that_is_down_stay(tmp_path, raw):
    output = tmp_path / "h.json"
    with Writer() as api:
        for failure in ({}, {"last_words": "no disk"}):
            file = config(tmp_path, raw("a", ["find"]), raw("b", ["find"], **failure))
            done = command("describe", file, *MODEL, "-o", output, **api.environment)
    assert (done.returncode, len(api.bodies)) == (3, 2)
    assert list(json.loads(output.read_text())) == ["a/find", "b/find"]


def test_cases_of_a_tool_that_is_gone_stay_with_a_warning(catalog, project, run, monkeypatch):
    with Writer() as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        run("describe", catalog, *MODEL, "--cases", "cases.jsonl")
        catalog.write_text(catalog.read_text().partition("\n")[2])
        code, _, errors = run("describe", catalog, *MODEL, "--cases", "cases.jsonl")
    assert code == 0
    assert "tools that are gone: send_email." in errors
    assert catalog.with_name("cases.jsonl").read_text().count("send_email") == 2


def test_the_two_outputs_must_differ(catalog):
    done = command("describe", catalog, *MODEL, "-o", "same.json", "--cases", "./same.json")
    assert done.returncode == 2
    assert "different files" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_says_that_finished_batches_are_saved(catalog, tmp_path, ctrl_c):
    ended, output = threading.Event(), tmp_path / "h.json"

    def reply(text):
        if output.exists():
            process.send_signal(signal.SIGINT)
            ended.wait()
        return answer(text)

    with Writer(reply) as api:
        start = [sys.executable, "-m", "langchain_toolsearch", "describe", catalog, "-o", output]
        process = subprocess.Popen(
            [*start, *MODEL], env=os.environ | api.environment, stderr=subprocess.PIPE, text=True
        )
        _, errors = process.communicate()
        ended.set()
    assert process.returncode == 130
    assert "finished batches are saved" in errors
    assert len(json.loads(output.read_text())) == 10
