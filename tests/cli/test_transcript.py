"""How a program and its outcome are printed."""

import pytest

from langchain_toolsearch import create_search_agent
from langchain_toolsearch.cli.transcript import show_run
from langchain_toolsearch.scripted import ScriptedModel, call

from ..agents import use
from ..programs import program, shop


@pytest.fixture
def shown(capsys, ran):
    def run(reply, **options):
        agent = create_search_agent(ScriptedModel(replies=[reply, "ok"]), shop(ran, **options))
        show_run(agent, {"messages": [("user", "Go.")]}, {})
        return capsys.readouterr().out.splitlines()

    return run


def test_a_program_and_its_output_keep_their_layout(shown):
    code = "for at in (1, 10):\n\tprint(f'{at:>3}', await look(order=at))\n\nawait refund(order=1)"
    assert shown(program(code)) == [
        "call     run_code",
        "           1  for at in (1, 10):",
        "           2      print(f'{at:>3}', await look(order=at))",
        "           3",
        "           4  await refund(order=1)",
        "called   look 2 times",
        "         refund once",
        "output     1 {'id': 1}",
        "          10 {'id': 10}",
        '         {"refunded": 1}',
        "answer   ok",
    ]


def test_a_program_that_comes_through_call_tool_is_listed_too(shown):
    lines = shown(use("dispatch", "run_code", code="1 + 1"), loading="dispatch")
    assert lines[:3] == ["call     run_code", "           1  1 + 1", "output   2"]


def test_a_failed_program_shows_its_calls_and_its_error(shown):
    lines = shown(program("await fail(order=1)"))
    assert lines[2] == "called   fail once (1 failed or rejected)"
    assert lines[3].startswith("error    The program failed. Line 1")


@pytest.mark.parametrize("arguments", [{}, {"code": None}, {"code": ["1"]}])
def test_a_call_that_holds_no_program_is_shown_with_its_error(shown, arguments):
    assert any(line.startswith("error") for line in shown(call("run_code", **arguments)))


def test_neither_a_program_nor_its_output_can_drive_the_terminal_or_imitate_a_label(shown):
    text = "[red]a[/red] \x1b[2J \x9b \u202e \x08\rapprove  b\napprove  c"
    lines = shown(program(f'print("""{text}""")'))
    assert all(line.isprintable() for line in lines)
    assert sum("[red]a[/red]" in line for line in lines) == 2
    assert [line.split()[0] for line in lines if line[0] != " "] == ["call", "output", "answer"]
