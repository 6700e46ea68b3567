import re
import shutil

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, create_search_agent
from langchain_toolsearch.cli.transcript import show_run
from langchain_toolsearch.scripted import ScriptedModel, call

from ..servers import from_a_registry
from . import command


def test_the_demos_flow_runs_over_two_time_servers(capsys):
    """This needs no git, which has no Windows build that CI can install."""
    clock, index = from_a_registry("uvx", "mcp-server-time"), ToolIndex()
    replies = [
        call("search_tools", query="what time is it now", server="office"),
        lambda request: call(request.names[1], timezone="Europe/Amsterdam"),
        "ok",
    ]
    with MCPServers({"home": clock, "office": clock}, index=index, start_timeout=300) as servers:
        assert servers.errors == {}
        agent = create_search_agent(ScriptedModel(replies=replies), index)
        show_run(agent, {"messages": [("user", "What time is it at the office?")]}, {})
    shown = capsys.readouterr().out
    assert "call     alt_1_get_current_time" in shown
    assert "datetime" in shown


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_demo_reaches_the_second_git_server_and_labels_its_stand_in():
    done = command("demo")
    assert done.returncode == 0, done.stderr
    steps = [line.split()[0] for line in done.stdout.splitlines() if line[:1].isalpha()]
    assert steps[3:] == [
        "prefetch",
        "user",
        "bound",
        "search",
        "found",
        "bound",
        "call",
        "result",
        "bound",
        "answer",
        "saved",
    ]
    assert "call     alt_1_git_log" in done.stdout and "post about tulips" in done.stdout
    assert "scripted stand-in" in done.stdout.splitlines()[0]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_demos_program_finds_three_commits_for_a_tenth_of_the_tokens():
    done = command("demo", "--code")
    assert done.returncode == 0, done.stderr
    assert "scripted stand-in" in done.stdout.splitlines()[0]
    assert "git_show 61 times" in done.stdout
    prices = re.findall(r"^(?:output)? +[0-9a-f]{7} (.*)", done.stdout, re.MULTILINE)
    assert prices == ["5.70 -> 6.60", "4.55 -> 5.70", "4.55"]
    ours, direct = re.findall(r"([\d,]+) in \d", done.stdout.partition("\ncost")[2])
    assert 10 * int(ours.replace(",", "")) < int(direct.replace(",", ""))
