"""The output of `tools --json` is the same catalog as the file that it was made from."""

import codecs
import json

import pytest

from langchain_toolsearch import MCPServers, ToolIndex, may_destroy
from langchain_toolsearch.files.definitions import read_definitions

from ..cli import command
from ..mcp.resources.holdings import holding
from ..samples import Watched, data_file
from ..servers import RawServer, connections, listed

ODATA = {
    "type": "object",
    "properties": {"$top": {"$ref": "#/$defs/count"}, "城市": {"type": "string"}},
    "$defs": {"count": {"type": "integer", "description": "How many rows. See http://a/*b*/"}},
}
WIKI = [
    listed("find", "Search pages about café menus 菜单.", title="Page finder"),
    listed("rows.list", "List a table.", inputSchema=ODATA, _meta={"team": "data"}),
    listed("peek", "", annotations={"readOnlyHint": True, "title": "Glance"}),
]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    servers = connections(
        RawServer(folder, "wiki", WIKI, instructions="This is the zorblax handbook."),
        RawServer(folder, "crm", [listed("find", "Look up a customer."), "alt_1_find"]),
        RawServer(folder, "files", **holding("holidays")),
    )
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return folder / "mcp.json"


@pytest.fixture(scope="module")
def printed(config):
    return command("tools", config, "--json").stdout


@pytest.fixture
def saved(printed, tmp_path):
    """The file as the `>` of Windows PowerShell writes it, after reading an old code page."""
    text = printed.encode().decode("cp437").replace("\n", "\r\n")
    (tmp_path / "saved.json").write_bytes(codecs.BOM_UTF16_LE + text.encode("utf-16-le"))
    return tmp_path / "saved.json"


def test_it_has_what_the_servers_listed(printed):
    rows = {(row["server"], row["original_name"]): row for row in json.loads(printed)["tools"]}
    assert rows["wiki", "find"]["title"] == "Page finder"
    assert rows["wiki", "find"]["instructions"] == "This is the zorblax handbook."
    assert rows["wiki", "rows.list"]["inputSchema"] == ODATA
    assert rows["wiki", "rows.list"]["_meta"] == {"team": "data"}
    assert rows["wiki", "peek"]["annotations"] == {"readOnlyHint": True, "title": "Glance"}
    assert rows["crm", "find"]["name"] == "alt_2_find"


def test_it_is_listed_as_it_was_saved(saved, printed):
    assert command("tools", saved, "--json").stdout == printed


@pytest.mark.parametrize("strategy", ["hybrid", "keyword"])
def test_it_gets_the_same_hits_scores_and_reasons(config, saved, strategy):
    query = "glance at the top rows of the zorblax finder 菜单"
    live, again = (
        json.loads(command("search", file, query, "--json", "--strategy", strategy).stdout)
        for file in (config, saved)
    )
    assert live["hits"]
    assert again == live


def test_cases_may_name_its_tools_in_either_way(saved, tmp_path):
    cases = "query,relevant\nlook up a customer,alt_2_find\nmenus,wiki/find\ntable,wiki/rows.list"
    (tmp_path / "cases.csv").write_text(cases)
    done = command("eval", saved, tmp_path / "cases.csv", "--min-recall=1", "-k1")
    assert done.returncode == 0, done.stderr


def test_its_annotations_reach_a_policy(saved):
    tools = {tool.name: tool for tool in read_definitions(saved)}
    assert not may_destroy(tools["peek"])
    assert may_destroy(tools["find"])


def test_the_index_that_it_stores_serves_the_live_servers(config, saved, tmp_path):
    ToolIndex(read_definitions(saved), embeddings=Watched(), path=tmp_path / "index")
    index = ToolIndex(embeddings=(model := Watched()), path=tmp_path / "index")
    with MCPServers.from_file(config, index=index):
        assert len(index) == 6
    assert model.documents == []


def test_local_tools_keep_names_that_a_model_cannot_be_given(tmp_path):
    tools = [listed("a.b", title="Dotted"), listed("search_tools"), listed("a.b", server="s")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    first = command("tools", tmp_path / "tools.json", "--json").stdout
    (tmp_path / "saved.json").write_text(first)
    assert read_definitions(tmp_path / "saved.json") == read_definitions(tmp_path / "tools.json")


def test_a_server_that_had_failed_is_named(tmp_path, raw):
    servers = connections(raw("up", ["find"]), raw("down", last_words="no disk"))
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "saved.json").write_text(command("tools", tmp_path / "mcp.json", "--json").stdout)
    done = command("search", tmp_path / "saved.json", "find", "--strategy=keyword")
    assert done.returncode == 0
    assert "lacks the server down" in done.stderr


def test_a_real_catalog_is_read_back_unchanged(tmp_path):
    file = data_file("livemcp", "tools.jsonl")
    (tmp_path / "saved.json").write_text(command("tools", file, "--json").stdout)
    assert read_definitions(tmp_path / "saved.json") == read_definitions(file)
