"""`set_server`: stable, unique names for tools from any source."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import BaseTool

from langchain_toolsearch import NameResolver, ToolIndex, origin

from ..samples import Watched, found, make


class Query(BaseTool):
    """As a SQL toolkit makes it: the same name and class for every database."""

    name: str = "sql_db_query"
    description: str = "Run a SQL query."
    database: sqlite3.Connection

    def _run(self, query: str):
        return self.database.execute(query).fetchone()[0]


def toolkit(name):
    database = sqlite3.connect(":memory:")
    database.execute("create table about as select ? as name", [name])
    return [Query(database=database)]


@pytest.fixture
def index():
    return ToolIndex(strategy="keyword")


def test_two_toolkits_get_two_names_and_are_left_as_they_were(index):
    sales, stock = toolkit("sales"), toolkit("stock")
    index.set_server("sales", sales)
    index.set_server("stock", stock)
    assert [(t.name, t.description, t.invoke("select name from about")) for t in index] == [
        ("sql_db_query", "[sales] Run a SQL query.", "sales"),
        ("alt_1_sql_db_query", "[stock] Run a SQL query.", "stock"),
    ]
    assert (stock[0].name, stock[0].metadata) == ("sql_db_query", None)
    assert found(index, "sql query", server="stock") == ["alt_1_sql_db_query"]


def test_a_server_and_an_original_name_work_where_a_name_does():
    index = ToolIndex(strategy="keyword", hints={"b/c/find": ["zorblax"]})
    for server in ("a", "b/c"):
        index.set_server(server, [make("find")])
    assert index.get("b/c/find") is index.get("alt_1_find") and "c/find" not in index
    assert found(index, "zorblax") == found(index, "b/c/find", k=1) == ["alt_1_find"]
    index.remove("a/find")
    assert [tool.name for tool in index] == ["alt_1_find"]


def test_it_replaces_tools_of_that_server_that_were_added_one_by_one(index):
    index.add([make("old", server="s"), make("kept", server="s"), make("local")])
    index.set_server("s", [make("kept"), make("local")])
    assert {tool.name: origin(tool).server for tool in index} == {
        "kept": "s",
        "local": None,
        "alt_1_local": "s",
    }


def test_names_outlast_a_restart_with_a_memo(tmp_path):
    for order in ("ab", "ba"):
        index = ToolIndex(strategy="regex", resolver=NameResolver(path=tmp_path / "names.json"))
        for server in order:
            index.set_server(server, [make("search")])
        assert origin(index.get("search")).server == "a"


def test_a_listing_that_changes_nothing_embeds_nothing():
    model = Watched()
    index = ToolIndex(embeddings=model)
    for _ in range(2):
        index.set_server("s", [make("a"), make("b")])
    assert len(model.documents) == 2


@pytest.mark.parametrize(
    ("name", "tools", "message"),
    [("", [], "non-empty"), ("s", [make("a"), make("a", "Another.")], "Two different tools")],
)
def test_bad_arguments_raise_and_change_nothing(index, name, tools, message):
    index.set_server("s", [make("kept")])
    with pytest.raises(ValueError, match=message):
        index.set_server(name, tools)
    assert [tool.name for tool in index] == ["kept"]


NAMES = st.sampled_from(["search", "alt_1_search", "a_search", "a.b", "a_b", "call_tool", "local"])


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "a.b"]), st.sets(NAMES))),
    st.sampled_from(["alt", "prefix"]),
)
def test_a_name_never_changes_its_meaning_nor_a_tool_its_name(changes, style):
    index = ToolIndex([make("local")], strategy="regex", resolver=NameResolver(style=style))
    offered, meanings = {None: {"local"}}, {}
    for server, names in changes:
        index.set_server(server, map(make, sorted(names)))
        offered[server] = names
        assert {origin(t) for t in index} == {(s, n) for s in offered for n in offered[s]}
        assert all(meanings.setdefault(t.name, origin(t)) == origin(t) for t in index)
        assert all(tool.invoke({}) == f"{origin(tool).name} ran" for tool in index)
    assert len(set(meanings.values())) == len(meanings)
