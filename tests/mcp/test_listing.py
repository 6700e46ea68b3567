import pytest

from langchain_toolsearch import MCPServers, ToolIndex

from ..schema_samples import TEXT, with_property
from ..servers import connections, listed, names, reached, run


def page(name, cursor=None):
    return {"tools": [listed(name)], "nextCursor": cursor}


def nested(depth):
    schema = TEXT
    for _ in range(depth):
        schema = with_property(schema)
    return schema


@pytest.mark.parametrize(
    "pages",
    [
        {"first": page("a", ""), "": page("b")},
        {"first": page("a", "2"), "2": page("b", "")},
        {"first": page("a", "2"), "2": page("b", ""), "": page("a", "2")},
        {"first": page("a", ""), "": page("b", "")},
    ],
    ids=["leads on", "is refused", "starts again", "repeats"],
)
def test_all_pages_are_read_whatever_an_empty_cursor_means(raw, pages, caplog):
    with MCPServers(connections(raw("s", pages=pages))) as servers:
        assert names(servers) == {"a", "b"} and caplog.records == []


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"pages": {"first": page("a", "x"), "x": page("b", "x")}}, "cursor repeats"),
        ({"endless": True}, "limit of 2,000 pages"),
        ({"tools": [{"name": str(n)} for n in range(20_001)]}, "limit of 20,000 tools"),
        ({"tools": [listed("deep", inputSchema=nested(200))]}, "nested too deeply"),
    ],
    ids=["repeating", "endless", "too many", "too deep to parse"],
)
def test_a_listing_past_a_limit_is_refused_and_the_rest_load(raw, spec, cause):
    with MCPServers(connections(raw("bad", **spec), raw("good", ["ok"]))) as servers:
        assert cause in str(servers.errors["bad"]) and names(servers) == {"ok"}


async def test_a_tool_that_cannot_be_used_is_left_out_with_one_warning(raw, caplog):
    bad = [
        listed("task_only", execution={"taskSupport": "required"}),
        listed("deep", inputSchema=nested(40)),
        listed("huge", inputSchema=with_property({"description": "x" * 600_000})),
        listed("wordy", "x" * 100_000),
        listed("malformed", inputSchema="{}"),
        listed("ok", "A second tool of that name."),
        7,
    ]
    server = raw("s", [listed("ok", ""), {"name": "bare"}, *bad])
    async with MCPServers(connections(server), index=ToolIndex(strategy="keyword")) as servers:
        await servers.refresh()
        assert [(t.description, reached(run(t))[1]) for t in servers.tools] == [
            ("ok",) * 2,
            ("bare",) * 2,
        ]
    assert len(caplog.records) == len(bad) and "only as an MCP task" in caplog.text


def test_a_server_with_no_tools_is_no_error(raw):
    with MCPServers(connections(raw("s", capabilities={}, pages={}))) as servers:
        assert servers.errors == {} and servers.tools == []


def test_an_apps_own_tools_are_hidden_and_a_servers_hints_ignored(raw):
    tools = [
        listed("redraw", _meta={"ui": {"visibility": ["app"]}}),
        listed("show", _meta={"ui": {"visibility": ["app", "model"]}}),
        listed("odd", annotations={"search_hints": "files", "readOnlyHint": True}),
    ]
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(raw("s", tools)), index=index) as servers:
        assert names(servers) == {"show", "odd"} and index.search("files") == []
        assert index.get("odd").metadata["readOnlyHint"] is True


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ({"include_tools": ["a", "b"], "exclude_tools": ["b"]}, {"a"}),
        ({"exclude_tools": ["a"]}, {"b", "c"}),
        ({"include_tools": []}, set()),
    ],
)
def test_a_connection_can_include_and_exclude_tools(raw, keys, offered):
    with MCPServers({"s": raw("s", ["a", "b", "c"]).connection | keys}) as servers:
        assert names(servers) == offered
