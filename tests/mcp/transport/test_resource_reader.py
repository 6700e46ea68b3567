import re

import pytest

from langchain_toolsearch import MCPServers

from ...media import encoded, pixels
from ...servers import connections, named, names, run
from ...servers.web import answer
from ..resources.holdings import READER, holding, one_page, resource, with_resources


@pytest.fixture
def read(raw):
    def once(spec, **arguments):
        with MCPServers(connections(raw("s", **spec))) as servers:
            return run(named(servers, READER), **arguments)

    return once


def linking(uri, **more):
    return {"content": [{"type": "resource_link", "uri": uri, "name": "it", **more}]}


@pytest.mark.parametrize("arguments", [{}, {"uri": ""}, {"uri": None}])
def test_with_no_uri_it_lists_templates_and_resources(read, arguments):
    entries = [resource("a", title="Apples", mimeType="text/plain", description="Red."), 7, {}]
    spec = holding(resources=entries, templates=[{"uriTemplate": "docs://{page}"}])
    assert read(spec, **arguments).text.splitlines() == [
        "- docs://{page} (a template: fill in its {parts})",
        "- docs://a (Apples; text/plain) Red.",
    ]


def test_a_long_list_comes_in_parts_that_leave_nothing_out(raw):
    pages = [f"page-{n}" for n in range(3_000)]
    with MCPServers(connections(raw("s", **holding(*pages)))) as servers:
        parts = [run(named(servers, READER)).text]
        while more := re.search(r"offset=(\d+)", parts[-1]):
            parts.append(run(named(servers, READER), offset=int(more[1])).text)
    assert max(map(len, parts)) < 20_100
    assert re.findall(r"docs://(\S+)", "\n".join(parts)) == pages


def test_a_query_narrows_the_list(read):
    spec = holding("red-apples", "red-plums", "green-apples")
    assert read(spec, query="Apples red").text == "- docs://red-apples (red-apples)"
    assert "No entry matches" in read(spec, query="kiwi").text


def test_an_endless_list_ends_in_a_note(read):
    assert "entries may be missing" in read(holding(endless_resources=True), query="n://19").text


@pytest.mark.parametrize(
    ("contents", "shown"),
    [
        ([{"uri": "not a uri", "text": "Hello."}], "Hello."),
        ([{"text": "Hello.", "blob": None}], "Hello."),
        ([{"uri": "a://b/notes.txt", "blob": encoded(b"Hello.")}], "Hello."),
        ([{"uri": "a://1", "text": "x"}, {"uri": "a://2", "text": "y"}], "[a://2]\ny"),
        ([{"uri": "a://b", "blob": encoded(b"\0\1\2")}], "3 bytes, which cannot be shown"),
        ([], "returned nothing"),
        ("junk", "did not give a valid tool result"),
    ],
)
def test_contents_reach_the_model_as_text(read, contents, shown):
    assert shown in read(holding("a", contents={"x": contents}), uri="x").text


def test_data_under_an_invalid_uri_is_never_shown_as_base64(read):
    data = encoded(b"\0" * 300)
    assert data not in read(holding("a", contents={"x": [{"blob": data}]}), uri="x").text


def test_an_image_reaches_the_model_as_an_image(read):
    contents = {
        "a://logo": [{"uri": "a://logo", "mimeType": "image/png", "blob": encoded(pixels())}]
    }
    [block] = read(holding("a", contents=contents), uri="a://logo").content
    assert (block["type"], block["base64"]) == ("image", encoded(pixels()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"uri": "docs://b"}, "unknown 'docs://b'"), ({"offset": "next"}, "offset an integer")],
)
def test_a_mistake_of_the_model_comes_back_as_a_message(read, arguments, cause):
    message = read(holding("a"), **arguments)
    assert message.status == "error"
    assert cause in message.text


def test_a_read_that_hangs_times_out(raw):
    server = raw("s", **holding("a", ignores=["resources/read"]))
    with MCPServers(connections(server), call_timeout=0.2) as servers:
        assert "timed out" in run(named(servers, READER), uri="docs://a").text


def test_a_404_for_a_missing_resource_does_not_end_the_session(web):
    def missing(message, reply):
        if message["method"] != "resources/read":
            return one_page(message, reply)
        return reply.send(404, answer(message, error={"code": -32002, "message": "No such page"}))

    server = with_resources(web(), missing)
    with MCPServers({"s": server.connection}) as servers:
        assert "No such page" in run(named(servers, READER), uri="docs://b").text
    assert server.requests.count("initialize") == 1


def test_a_link_brings_a_reader_to_a_server_that_lists_nothing(raw):
    spec = holding("a", resources=[], result=linking("docs://a"))
    with MCPServers(connections(raw("s", ["make"], **spec))) as servers:
        assert names(servers) == {"make"}
        assert '"read s resource"' in run(named(servers, "make")).text
        assert run(named(servers, READER), uri="docs://a").text == "About a."


@pytest.mark.parametrize(
    ("spec", "keys"),
    [
        (holding(result=linking("https://files.test/a")), {}),
        (holding(result=linking("docs://a", annotations={"audience": ["user"]})), {}),
        (holding("a", result=linking("docs://a")), {"include_tools": ["make"]}),
        ({"result": linking("docs://a")}, {}),
    ],
    ids=["on the web", "for the user", "not included", "no capability"],
)
def test_a_link_that_the_reader_cannot_follow_does_not_mention_it(raw, spec, keys):
    with MCPServers({"s": raw("s", ["make"], **spec).connection | keys}) as servers:
        assert "search" not in run(named(servers, "make")).text
        assert names(servers) == {"make"}
