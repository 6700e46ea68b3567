import json
import sys
from pathlib import Path

import pytest

from langchain_toolsearch.cli.python_tools import names_python
from langchain_toolsearch.cli.sources import open_index, strategy_of
from langchain_toolsearch.scripted import call

from ..agents import load
from ..providers.loopback import Loopback
from ..samples import found
from . import command

SHOP = """
import asyncio
from pathlib import Path
from langchain_core.tools import BaseToolkit, tool
from langchain_toolsearch import Strategy, ToolIndex, ToolSearch

print("starting up")

def refund(order: int):
    "Give a customer the money back."
    Path("refunded").write_text(str(order))
    return "refunded"

@tool
async def track(order: int):
    "Say where a parcel is."
    await asyncio.sleep(0)
    return f"parcel {order} is in Lyon"

class Kit(BaseToolkit):
    def get_tools(self):
        return [tool(refund), track]

class Everything(Strategy):
    def rank(self, query, scope, k):
        return [(document, 1.0) for document in scope]

async def build():
    return tools

tools, registry, kit = [refund, track], {"x": refund, "y": track}, Kit()
index = ToolIndex(tools, strategy="keyword", hints={"refund": ["zorblax"]})
search = ToolSearch(index, always=["track"], needs_approval=lambda t, _: t.name == "refund")
custom = ToolIndex(tools, strategy=Everything())
number, nothing = 3, []
"""


@pytest.fixture
def shop(project):
    project("shop.py", SHOP)


def names(run, source):
    code, out, _ = run("tools", source, "--json")
    assert code == 0
    return [tool["name"] for tool in json.loads(out)["tools"]]


@pytest.mark.parametrize(
    "attribute", ["tools", "registry", "kit", "index", "search", "search.index", "build()"]
)
def test_each_kind_of_object_gives_its_tools(shop, run, attribute):
    assert names(run, f"shop:{attribute}") == ["refund", "track"]


@pytest.mark.parametrize("name", ["refund", "track"])
def test_a_single_tool_or_function_is_a_source(shop, run, name):
    assert names(run, f"shop:{name}") == [name]


@pytest.mark.parametrize(
    "source", ["src/app/main.py:tools", "scripts/my-run.py:tools", "scripts/json.py:tools"]
)
def test_a_file_can_import_its_neighbours(project, run, source):
    project("src/app/__init__.py", "")
    project("src/app/parts.py", SHOP)
    project("src/app/main.py", "from .parts import tools")
    project("scripts/beside.py", SHOP)
    for name in ("my-run", "json"):
        project(f"scripts/{name}.py", "import json\njson.dumps\nfrom beside import tools")
    assert names(run, source) == ["refund", "track"]


@pytest.mark.parametrize(
    ("text", "is_python"),
    [
        (r"C:\tools.json", False),
        (r"C:\tools", False),
        ("C:/mcp/config", False),
        ("C:tools.json", False),
        ("tools.json", False),
        (r"C:\app\main.py:tools", True),
        ("app.main:agent.tools", True),
    ],
)
def test_windows_paths_stay_paths(text, is_python):
    assert names_python(text) == is_python


def test_an_existing_file_with_a_colon_stays_a_file(shop, project, run):
    project("shop:tools", '{"name": "from_file", "description": "A definition."}')
    assert names(run, "shop:tools") == ["from_file"]


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("shoop:tools", "There is no module 'shoop'"),
        ("shop.deep:tools", "There is no module 'shop.deep'"),
        ("absent.py:tools", "There is no file absent.py"),
        ("shop.py", "as in shop.py:tools"),
        ("shop:tols", "has no attribute 'tols'. Its names include: tools"),
        ("shop:number", "must be a tool, a list"),
        ("shop:nothing", "has no tools"),
        ("raises:tools", "raises.py, line 2: JSONDecodeError"),
        ("raises.py:tools", "raises.py, line 2: JSONDecodeError"),
        ("lacks:tools", "lacks.py, line 1: ModuleNotFoundError: No module named 'not_installed'"),
        ("typo:tools", "typo.py, line 2: SyntaxError"),
        ("exits:tools", "exits.py, line 1. Put its script under"),
        ("leaks:tools", "ValueError: bad ***"),
    ],
)
def test_an_error_names_the_cause_and_the_place(shop, project, run, monkeypatch, source, says):
    monkeypatch.setenv("SHOP_TOKEN", "hunter22")
    project("raises.py", "import json\njson.loads('')")
    project("lacks.py", "import not_installed")
    project("typo.py", "\ndef (")
    project("exits.py", "raise SystemExit(0)")
    project("leaks.py", "import os\nraise ValueError('bad ' + os.environ['SHOP_TOKEN'])")
    code, out, err = run("tools", source)
    assert (code, out) == (2, "")
    assert says in err.splitlines()[-1]


def test_an_index_is_searched_as_it_is_with_its_lessons(project, run):
    project("taught.py", f"{SHOP}\nindex = ToolIndex(tools)\nindex.learn('quuxify it', 'track')")
    report = json.loads(run("search", "taught:index", "quuxify it", "--json")[1])
    assert (report["hits"][0]["name"], report["doubtful"]) == ("track", False)
    assert json.loads(run("explain", "taught:index", "a", "track", "--json")[1])["lessons"] == 1
    assert "without your lessons" in run("search", "taught:index", "a", "--strategy=vector")[2]


def test_an_option_changes_only_that_part_of_an_index(shop):
    with open_index("shop:search", hints={"track": ["quux"]}) as (index, source):
        assert strategy_of(index) == "keyword"
        assert (found(index, "zorblax"), found(index, "quux")) == (["refund"], ["track"])
        assert found(source.own_index, "quux") == []
    with open_index("shop:index", strategy="hybrid") as (index, _):
        assert (strategy_of(index), found(index, "zorblax")[0]) == ("hybrid", "refund")


def test_another_strategy_keeps_the_embedding_model(project):
    model = "from tests.samples import Watched\nmodel = Watched()"
    project("own.py", f"{SHOP}\n{model}\nindex = ToolIndex(tools, embeddings=model)")
    with open_index("own:index", strategy="vector") as (index, _):
        assert found(index, "money back")[0] == "refund"
    assert "money back" in sys.modules["own"].model.queries


def test_a_custom_strategy_is_used_and_never_silently_replaced(shop, project, run):
    project("hints.json", '{"track": ["quux"]}')
    assert "ranked by Everything" in run("search", "shop:custom", "zzz")[1]
    assert "add --strategy" in run("search", "shop:custom", "zzz", "--hints", "hints.json")[2]


@pytest.mark.parametrize(
    ("arguments", "recalls"),
    [
        (["shop:search"], {"keyword": 1}),
        (["shop:custom"], {"Everything": 1}),
        (["shop:index", "--strategy=hybrid"], {"hybrid": 1}),
        (["shop:tools", "--strategy=keyword"], {"keyword": 0}),
    ],
)
def test_eval_scores_an_index_with_its_strategy_and_hints(shop, project, run, arguments, recalls):
    project("cases.csv", "query,relevant\nzorblax,refund")
    scores = json.loads(run("eval", *arguments, "cases.csv", "--json")[1])["strategies"]
    assert {name: each["recall_at_k"] for name, each in scores.items()} == recalls


def chat(source, replies, typed, *flags):
    with Loopback("openai", replies) as api:
        environment = {"OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": "not-a-key"}
        return command("chat", source, "--model=openai:any", *flags, typed=typed, **environment)


def test_chat_runs_sync_and_async_tools(shop):
    calls = [call("refund", order=7), call("track", order=8)]
    replies = [load("refund", "track"), calls, "Finished."]
    done = chat("shop:tools", replies, "Do it.\ny\ny\n", "--strategy=keyword")
    assert Path("refunded").read_text() == "7"
    assert "parcel 8 is in Lyon" in done.stdout


def test_chat_keeps_the_options_and_the_approval_rule_of_a_tool_search(shop):
    replies = [call("track", order=8), load("refund"), call("refund", order=7), "Finished."]
    done = chat("shop:search", replies, "Do it.\nn\n", "--yes")
    assert "parcel 8 is in Lyon" in done.stdout
    assert done.stdout.count("Run it?") == 1
    assert not Path("refunded").exists()
