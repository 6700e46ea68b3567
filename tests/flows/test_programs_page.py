"""What docs/programs.md says of the sandbox is true of the one that is installed."""

import functools
import importlib
import re
import sys
from dataclasses import asdict

import pytest

from langchain_toolsearch import ProgramLimits, create_search_agent
from langchain_toolsearch.code import limits
from langchain_toolsearch.scripted import ScriptedModel

from ..agents import load
from ..pages import blocks, last_text, run_blocks
from ..programs import program, shop
from ..samples import ROOT

PAGE = ROOT / "docs/programs.md"
TEXT = PAGE.read_text("utf-8")
METHOD = "class A:\n    @{}\n    def f(x=1): return 1"
# By the start of each row under "Language": programs that need what is missing, and the way round.
LANGUAGE = {
    "`yield`": (["def f():\n    yield 1"], "def f():\n    return [1]"),
    "`del`": (["d = {1: 2}\ndel d[1]"], "d = {1: 2}\nd.pop(1)"),
    "`async for`": (
        ["async def f(a):\n    async for x in a: pass", "async def f(a):\n    async with a: pass"],
        "for x in [1]:\n    await look(order=x)",
    ),
    "`@property`": (
        [METHOD.format(each) for each in ("property", "staticmethod", "classmethod")],
        "class A:\n    def f(self): return 1\nA().f()",
    ),
    "a subclass": (["class E(Exception): pass", "class D(dict): pass"], "ValueError('a')"),
    "`except*`": (["try: pass\nexcept* ValueError: pass", "type X = int", "t'a'"], "X = f'{1}'"),
    "a built-in method": (
        ["totals = {'a': 1}\nmax(totals, key=totals.get)", "sorted(['a'], key=str.lower)"],
        "totals = {'a': 1}\nmax(totals, key=lambda name: totals[name])",
    ),
    "lazy generator": (["any(1 / x for x in [1, 0])"], "for x in [1, 0]:\n    if 1 / x: break"),
    "`gather(": (
        ["import asyncio\nawait asyncio.gather(look(order=1), return_exceptions=True)"],
        """
        import asyncio
        async def attempt():
            try:
                await fail(order=1)
            except RuntimeError:
                pass
        await asyncio.gather(attempt())
        """,
    ),
    "a function as": (
        ["import re\nre.sub('a', lambda match: 'b', 'a')"],
        "import re\n[match.start() for match in re.finditer('a', 'a')]",
    ),
}


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", TEXT, re.DOTALL | re.MULTILINE)[1]


def rows(heading):
    lines = [line for line in section(heading).splitlines() if line.startswith("| ")]
    return [line.strip("| ").split(" | ") for line in lines[1:]]


def names(text):
    return re.findall(r"`([\w.]+)`", text)


def result_of(code):
    agent = create_search_agent(ScriptedModel(replies=[program(code), "ok"]), shop([]))
    return agent.invoke({"messages": [("user", "Go.")]})["messages"][-2]


def test_the_first_program_runs_on_the_pages_tools(tmp_path):
    code = re.search(r"```py\n(.*?)```", TEXT, re.DOTALL)[1]
    replies = [[load("list_orders"), load("refund")], program(code), "ok"]
    api, _ = run_blocks(blocks(PAGE), tmp_path, replies)
    assert last_text(api.bodies[-1]) == "Refunded order 699.\nRefunded order 1399."


def test_the_limits_are_those_of_the_code():
    shown = {name.strip("`"): int(value.replace(",", "")) for name, value, _ in rows("Limits")}
    assert shown == asdict(ProgramLimits())
    fixed = re.findall(r"\d[\d,]*", section("Limits").partition("are fixed")[2])
    assert fixed == [f"{n:,}" for n in (limits.MAX_CODE, limits.MAX_SLEEP, limits.MAX_OUTPUT)]


def test_each_listed_module_can_be_imported():
    assert result_of(f"import {', '.join(names(section('Modules')))}\n1").text == "1"


def test_no_other_module_can_be_imported():
    public = sorted(name for name in sys.stdlib_module_names if not name.startswith("_"))
    code = f"""
        for name in {public}:
            try:
                exec("import " + name)
                print(name)
            except Exception:
                pass
    """
    assert result_of(code).text.split() == names(section("Modules"))


@pytest.mark.parametrize(
    ("module", "name"),
    [(names(module)[0], name) for module, lacks in rows("Missing names") for name in names(lacks)],
)
def test_a_missing_name_is_in_python_and_not_in_the_sandbox(module, name):
    assert functools.reduce(getattr, name.split("."), importlib.import_module(module))
    # `eval` hides the name from the type check, whose idea of the sandbox is not exact.
    code = (
        f"eval('{name}')" if module == "builtins" else f"import {module}\neval('{module}.{name}()')"
    )
    last = name.rpartition(".")[2]
    assert re.search(rf"(NameError|AttributeError): .*'{last}'", result_of(code).text)


@pytest.mark.parametrize("row", [missing for missing, _ in rows("Language")])
def test_a_missing_feature_fails_and_the_way_round_it_works(row):
    [(failing, working)] = [each for start, each in LANGUAGE.items() if row.startswith(start)]
    assert [result_of(code).status for code in failing] == ["error"] * len(failing)
    assert result_of(working).status == "success"
