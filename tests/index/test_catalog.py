from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.catalog import Scope
from langchain_toolsearch.index.tool_index import core_of

from ..samples import make

TOOLS = {
    "get_mail": {},
    "send_mail": {},
    "log": {"server": "shop"},
    "Log": {"server": "shop"},
    "alt_1_log": {"server": "blog", "original": "log"},
    "a/b": {"server": "x/y"},
}
names = st.sets(st.sampled_from(sorted(TOOLS))).map(sorted)


def index_of(*names):
    return ToolIndex([make(name, **TOOLS[name]) for name in names], strategy="regex")


def contents(index):
    def named(documents):
        return sorted(each.name for each in documents)

    catalog = core_of(index).catalog
    return {
        "slots": named(d for slot, d in enumerate(catalog.by_slot) if d and d.slot == slot),
        "servers": {server: named(each) for server, each in catalog.by_server.items()},
        "topics": [(topic, named(samples)) for topic, samples in catalog.topics],
        "paths": [named(catalog.find(path)) for path in ("shop/log", "blog/log", "x/y/a/b")],
        "namesakes": named(catalog.namesakes("log")),
    }


@given(st.lists(st.tuples(names, names), max_size=6))
def test_after_any_changes_a_catalog_is_as_if_it_were_built_afresh(changes):
    index = index_of()
    for added, removed in changes:
        index.update(add=[make(name, **TOOLS[name]) for name in added], remove=removed)
    assert contents(index) == contents(index_of(*(tool.name for tool in index)))
    assert len(core_of(index).catalog.by_slot) <= len(TOOLS)


def test_paths_and_original_names_keep_their_case_and_may_hold_slashes():
    found = contents(index_of(*TOOLS))
    assert found["paths"] == [["log"], ["alt_1_log"], ["a/b"]]
    assert found["namesakes"] == ["alt_1_log", "log"]


def test_a_scope_keeps_the_tools_that_it_was_made_with():
    index = index_of("log", "Log")
    scope = Scope(core_of(index).catalog, "shop", None)
    index.update(add=[make("new", server="shop")], remove="log")
    assert [each.name for each in scope] == ["log", "Log"]
    assert [each.name for each in scope.at([0, 1])] == ["log", "Log"]
