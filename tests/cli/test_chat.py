import json
import subprocess
import sys

import pytest

from langchain_toolsearch.scripted import call

from ..agents import load
from ..programs import program
from ..providers.loopback import Loopback
from ..servers import free_port, on_sdk_2
from . import command
from .test_reports import config


def chat(file, url, typed, *flags):
    arguments = ["chat", file, "--model", "openai:scripted", "--strategy", "keyword", *flags]
    return command(*arguments, typed=typed, OPENAI_BASE_URL=url, OPENAI_API_KEY="not-a-key")


@pytest.mark.parametrize(
    ("answer", "flags", "calls"), [("y\n", [], 1), ("\n", [], 0), ("", [], 0), ("", ["--yes"], 1)]
)
def test_a_call_runs_only_with_consent(tmp_path, raw, answer, flags, calls):
    server = raw("disk", ["wipe"])
    with Loopback("openai", [load("wipe"), call("wipe", path="/x"), "Finished."]) as api:
        done = chat(config(tmp_path, server), api.url, f"Wipe it.\n{answer}", *flags)
    assert done.returncode == 0 and len(server.calls) == calls
    assert all(
        text in done.stdout for text in ('"query":"wipe"', 'wipe {"path":"/x"}', "Finished.")
    )
    assert ("Run it?" in done.stdout) == (not flags)


def test_what_a_request_prefetches_is_shown_and_needs_no_search(tmp_path, raw):
    server = raw("disk", ["wipe"])
    with Loopback("openai", [call("wipe"), "Finished."]) as api:
        done = chat(config(tmp_path, server), api.url, "Wipe it.\n", "--yes")
    assert "prefetch wipe\n" in done.stdout
    assert len(server.calls) == 1


def test_each_call_of_a_program_needs_consent(tmp_path, raw):
    server = raw("disk", ["wipe"])
    code = """
        for path in ("/x", "/y", "/z"):
            try:
                await wipe(path=path)
            except RuntimeError:
                print("kept", path)
    """
    with Loopback("openai", [load("wipe"), program(code), "Finished."]) as api:
        done = chat(config(tmp_path, server), api.url, "Wipe them.\ny\nn\ny\n", "--code")
    assert len(server.calls) == 2
    assert done.stdout.count("Run wipe on server disk") == 3
    assert done.stdout.count("3          await wipe(path=path)") == 1
    assert "called   wipe 3 times (1 failed or rejected)\n" in done.stdout
    assert "kept /y\n" in done.stdout


@pytest.mark.parametrize("arguments", [["demo"], ["chat", "absent.json", "--model", "openai:any"]])
def test_code_without_its_extra_says_what_to_install(arguments):
    without_monty = "import sys; sys.modules['pydantic_monty'] = None"
    start = f"{without_monty}; from langchain_toolsearch.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", start, *arguments, "--code"], capture_output=True, text=True
    )
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert line.startswith("error: --code needs")
    assert 'pip install "langchain-toolsearch[code]"' in line


def test_an_unreachable_model_gets_one_line(tmp_path, raw):
    done = chat(config(tmp_path, raw("s", ["a"])), f"http://127.0.0.1:{free_port()}", "Hi.\n")
    assert done.returncode == 4 and len(done.stderr.splitlines()) == 1


@on_sdk_2
def test_a_servers_elicitations_are_asked_at_the_terminal(tmp_path, team):
    entry = {"url": team.connection["url"], "headers": {"Authorization": "Bearer token-bob-1"}}
    (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"hr": entry}}))
    with Loopback("openai", [load("book"), call("book", rounds=2), "Finished."]) as api:
        done = chat(file, api.url, "Book it.\ny\ny\nseven\ny\n7\nn\n")
    assert "booked [7, 'decline']" in done.stdout and "not of type 'integer'" in done.stderr
