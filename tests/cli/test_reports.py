import json
import subprocess
import sys

import pytest

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.cli.reports import report_evaluation
from langchain_toolsearch.files.definitions import read_definitions

from ..samples import EVERYDAY, Watched
from ..servers import connections, listed
from . import command


@pytest.fixture
def tools(tmp_path):
    lines = [json.dumps(listed(name, description)) for name, description in EVERYDAY.items()]
    (tmp_path / "tools.jsonl").write_text("\n".join(lines))
    return tmp_path / "tools.jsonl"


def config(tmp_path, *servers):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": connections(*servers)}))
    return tmp_path / "mcp.json"


def test_help_imports_nothing_heavy():
    code = "import sys, langchain_toolsearch.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"langchain_core", "numpy", "chromadb", "mcp", "pydantic"} & set(modules)
    assert "Exit codes" in command("--help").stdout


def test_a_file_of_definitions_imports_neither_the_mcp_sdk_nor_langgraph(tools):
    done = command("search", tools, "email", "--strategy=keyword", PYTHONPROFILEIMPORTTIME="1")
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in modules
    assert not {"mcp", "langgraph", "chromadb"} & modules


def test_tools_shows_names_clashes_and_failed_servers(tmp_path, raw):
    file = config(tmp_path, raw("a", ["find"]), raw("b", ["find"]), raw("c", last_words="no disk"))
    done = command("tools", file, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 3 and "no disk" in report["errors"]["c"]
    assert report["clashes"] == {"find": ["find", "alt_1_find"]}
    row = report["tools"][1]
    assert (row["server"], row["original_name"], row["name"]) == ("b", "find", "alt_1_find")
    assert report["tokens"] == sum(each["tokens"] for each in report["tools"]) > 0


def test_a_server_cannot_style_or_drive_the_terminal(tmp_path, raw):
    hostile = "[red]x[/red]\x1b]0;title\x07\x9b2J\u202e"
    file = config(tmp_path, raw("a", [hostile]), raw("b", last_words=hostile))
    done = command("tools", file, FORCE_COLOR="1")
    assert "[red]x[/red]" in done.stdout and "[red]x[/red]" in done.stderr
    assert not any(
        code in done.stdout + done.stderr for code in ("\x1b]", "\x07", "\x9b", "\u202e")
    )


def test_search_says_why_and_its_exit_code_says_whether(tools):
    done = command("search", tools, "email my boss", "--json", "-k", 2)
    [first] = json.loads(done.stdout)["hits"]
    assert done.returncode == 0 and first["name"] == "send_email"
    assert "meaning: 0." in first["why"] and "name: email" in first["why"]
    assert "exact name" in command("search", tools, "run_sql", "--strategy", "regex").stdout
    assert command("search", tools, "zzz", "--strategy", "keyword").returncode == 1


def test_hints_a_model_and_a_stored_index(tools, tmp_path):
    (tmp_path / "hints.json").write_text('{"run_sql": ["zorblax"], "run_sequel": "x"}')
    ToolIndex(read_definitions(tools), path=tmp_path / "ix").learn("quuxify it", "book_hotel")
    options = ["--hints", tmp_path / "hints.json", "--path", tmp_path / "ix", "--json"]
    options += ["--embeddings", "local:Xenova/all-MiniLM-L6-v2"]
    (tmp_path / "cases.csv").write_text("query,relevant\nzorblax,run_sql\nquuxify it,book_hotel")
    done = command("eval", tools, tmp_path / "cases.csv", "--min-recall", 1, "-k", 1, *options)
    assert done.returncode == 0 and "run_sequel" in done.stderr
    report = json.loads(command("search", tools, "quuxify it", *options).stdout)
    assert "lessons add" in report["hits"][0]["why"] and report["doubtful"] is False


def test_too_low_a_recall_fails_and_cases_with_no_tool_are_counted(tools, tmp_path):
    (tmp_path / "cases.csv").write_text("query,relevant\nhail a cab,order_taxi\nzzz,\nemail,")
    done = command("eval", tools, tmp_path / "cases.csv", "--min-recall=0.9", "--strategy=keyword")
    assert done.returncode == 1 and "under 90.0%" in done.stderr
    assert "declined 1 of 2" in done.stdout


def test_eval_compares_the_strategies_and_shows_misses(tools, tmp_path):
    (tmp_path / "cases.csv").write_text("query,relevant\nemail,send_email\nhail a cab,order_taxi\n")
    results = json.loads(command("eval", tools, tmp_path / "cases.csv", "--json").stdout)
    recalls = {name: result["recall_at_k"] for name, result in results["strategies"].items()}
    assert recalls == {"hybrid": 1, "vector": 1, "keyword": 0.5, "regex": 0.5}
    assert (
        "hail a cab"
        in command("eval", tools, tmp_path / "cases.csv", "--strategy", "keyword").stdout
    )


def test_eval_embeds_each_tool_and_hint_once_and_scores_as_separate_indexes_do(
    tools, tmp_path, capsys
):
    (tmp_path / "cases.csv").write_text("query,relevant\nzorblax,run_sql\nmail a cab,order_taxi\n")

    def evaluated(*strategies):
        options = {"embeddings": (model := Watched()), "hints": {"run_sql": ["zorblax"]}}
        report_evaluation(tools, tmp_path / "cases.csv", 1, list(strategies), 0, True, options)
        results = json.loads(capsys.readouterr().out)["strategies"]
        return {name: each | {"latency_ms": 0} for name, each in results.items()}, model.documents

    together, embedded = evaluated("hybrid", "vector")
    assert len(embedded) == len(EVERYDAY) + 1
    assert together == evaluated("hybrid")[0] | evaluated("vector")[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tools", "missing.json"], "Cannot read missing.json"),
        (["tools"], "FILE"),
        (["frobnicate"], "No such command"),
        (["search", "{tools}", "get_[", "--strategy", "regex"], "regular expression"),
        (["search", "{tools}", "a", "-k", "0"], "--top"),
        (["search", "{tools}", "a", "--server", "x", "--strategy", "regex"], "server 'x'"),
        (["eval", "{tools}", "{tools}"], '"query"'),
        (["chat", "{tools}", "--model", "gpt"], "provider:name"),
    ],
)
def test_bad_input_gets_one_line(tools, arguments, cause):
    done = command(*(each.format(tools=tools) for each in arguments))
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and cause in line and done.stdout == ""


def test_a_model_that_cannot_load_gets_one_line(tools, tmp_path):
    done = command("search", tools, "a", LANGCHAIN_TOOLSEARCH_MODEL=str(tmp_path))
    # Under Wine, onnxruntime adds a line about the graphics card that it cannot find.
    ours = [line for line in done.stderr.splitlines() if "DXGI" not in line]
    assert done.returncode == 4 and len(ours) == 1


@pytest.mark.parametrize(("forbidden", "code"), [("send_email", 1), ("run_sql", 0)])
def test_eval_fails_if_a_forbidden_tool_is_loaded(tools, tmp_path, forbidden, code):
    (tmp_path / "cases.csv").write_text(f"query,relevant,forbidden\nemail,,{forbidden}")
    done = command("eval", tools, tmp_path / "cases.csv", "--strategy=keyword")
    assert done.returncode == code
    assert ("1 of 1 cases loaded a forbidden tool" in done.stderr) == bool(code)
    assert (forbidden in done.stdout) == bool(code)


def test_search_and_eval_show_suppliers(tmp_path):
    schema = {"properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    shop = [{"name": "refund", "inputSchema": schema}, {"name": "list_orders"}]
    (tools := tmp_path / "tools.json").write_text(json.dumps(shop))
    (cases := tmp_path / "cases.csv").write_text("query,relevant\na refund,refund;list_orders")
    found = command("search", tools, "a refund", "--strategy=keyword").stdout
    assert "list_orders supplies order_id for refund" in found
    row = command("eval", tools, cases, "--strategy=keyword").stdout.splitlines()[2].split()
    assert row[3:7] == ["50.0%", "1.000", "100.0%", "2.0"]
