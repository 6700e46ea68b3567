import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import MCPServers

from ...servers import connections, run

DONE = {"type": "text", "text": "done"}


@pytest.mark.parametrize(
    ("result", "read"),
    [
        ({"structuredContent": {"id": 7}}, ['{"id": 7}']),
        ({"content": None, "structuredContent": [7]}, ["[7]"]),
        ({}, ["returned nothing"]),
        ({"toolResult": "old"}, ["old"]),
        ({"content": ["plain"]}, ["plain"]),
        ({"content": [{"type": "chart", "bars": [3]}, DONE]}, ["chart", "[3]", "done"]),
        ({"content": [{"type": "image"}, DONE], "isError": None}, ["image", "done"]),
        ({"content": [DONE | {"annotations": {"priority": 9}}]}, ["done"]),
    ],
    ids=["none", "a list", "empty", "old form", "text", "unknown", "malformed", "bad annotation"],
)
def test_what_can_be_read_of_an_odd_result_arrives(raw, result, read):
    with MCPServers(connections(raw("s", ["t"], result=result))) as servers:
        message = run(servers.tools[0])
    assert message.status == "success"
    assert [words for words in read if words not in message.text] == []


def test_an_odd_result_that_is_an_error_stays_one_and_hides_secrets(raw):
    server = raw("s", ["t"], result={"content": [{"why": "bad hunter-two"}], "isError": True})
    with MCPServers({"s": server.connection | {"env": {"TOKEN": "hunter-two"}}}) as servers:
        message = run(servers.tools[0])
    assert message.status == "error"
    assert "bad ***" in message.text


KEYS = st.sampled_from(["type", "text", "data", "mimeType", "resource", "uri", "annotations"])
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["text", "image", "resource", "resource_link"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.lists(VALUES, max_size=3), VALUES)
def test_no_neighbour_costs_a_valid_block(others, data):
    from langchain_toolsearch.mcp.content_blocks import content_and_artifact
    from langchain_toolsearch.mcp.sdk import lenient_result

    result = lenient_result({"content": [DONE, *others], "structuredContent": data})
    content, _ = content_and_artifact(result.model_dump(mode="json", by_alias=True))
    assert content[0] == DONE
