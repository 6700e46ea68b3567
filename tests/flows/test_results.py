"""Whatever a server returns, every provider's next request is valid and the thread goes on."""

import asyncio
import base64
import gzip
import io
import json

import pytest
from PIL import Image

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import Driver
from ..providers.loopback import BINDING, GROWING, Loopback
from ..servers import adapters_client, connections, from_a_registry, on_sdk_1

every_client = pytest.mark.parametrize("provider", [*BINDING, *GROWING])


def encoded(data):
    return base64.b64encode(data).decode()


def image(kind="PNG", size=(4, 4), stated="image/png"):
    Image.new("RGB", size).save(file := io.BytesIO(), kind)
    return {"type": "image", "data": encoded(file.getvalue()), "mimeType": stated}


def blob(data, mime):
    resource = {"uri": "demo://blob", "blob": encoded(data), "mimeType": mime}
    return {"type": "resource", "resource": resource}


LINK = {"type": "resource_link", "uri": "http://127.0.0.1:9/a.pdf", "name": "Report"}
AUDIO = {"type": "audio", "data": encoded(b"RIFF"), "mimeType": "audio/wav"}
# By name: the result, and what the model must read.
RESULTS = {
    "link": ({"content": [LINK]}, "http://127.0.0.1:9/a.pdf"),
    "image link": ({"content": [LINK | {"mimeType": "image/png"}]}, "http://127.0.0.1:9/a.pdf"),
    "audio": ({"content": [AUDIO]}, "audio/wav, 4 bytes"),
    "gzip": ({"content": [blob(gzip.compress(b"x", mtime=0), "application/gzip")]}, "gzip"),
    "text blob": ({"content": [blob("naïve".encode(), "text/plain")]}, "naïve"),
    "pdf": ({"content": [blob(b"%PDF-1.4 %%EOF", "application/pdf")]}, "application/pdf"),
    "image": ({"content": [image()]}, "image/png"),
    "mislabelled image": ({"content": [image("JPEG")]}, "image/jpeg"),
    "huge image": ({"content": [image(size=(9_000, 1))]}, "cannot be shown"),
    "no image": ({"content": [image() | {"data": "QUJD"}]}, "cannot be shown"),
    "data only": ({"content": [], "structuredContent": {"rows": 31337}}, "31337"),
    "nothing": ({"content": []}, "returned nothing"),
    "blank error": ({"content": [{"type": "text", "text": ""}], "isError": True}, "nothing"),
}


def after_a_call(kind, provider, index, name="t", **arguments):
    """The stored result, and the request that followed it."""
    with Loopback(provider, [call(name, **arguments), "ok", "ok"]) as api:
        loading = "dispatch" if kind == "node" and provider == "claude elsewhere" else "auto"
        run = Driver(kind, "async", ToolSearch(index, always=name, loading=loading), api.model)
        assert run.run().run().output["messages"][-1].text == "ok"
    return run.results[0], json.dumps(api.bodies[1], ensure_ascii=False)


@every_client
@pytest.mark.parametrize("kind", ["nodes", "middleware"])
def test_every_kind_of_result(provider, kind, raw):
    server, index = raw("s", ["t"]), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index):
        for name, (result, read) in RESULTS.items():
            server.set(["t"], result=result)
            message, sent = after_a_call(kind, provider, index)
            assert read in sent, name
            for block in result["content"] if "isError" not in result else ():
                fields = block.get("resource", block)
                original = fields.get("data") or fields.get("blob") or fields["uri"]
                assert original in json.dumps([message.content, message.artifact]), name
            if name == "image":
                takes_it = provider not in ("openai", "ollama")
                assert ("cannot be shown" not in sent) == takes_it


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "ollama"])
def test_a_graph_that_sends_its_history_itself(provider, raw):
    content = [LINK, AUDIO, image(), blob(b"%PDF-1.4 %%EOF", "application/pdf")]
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(raw("s", ["t"], result={"content": content})), index=index):
        assert "audio/wav" in after_a_call("node", provider, index)[1]


@pytest.mark.parametrize("kind", ["node", "middleware"])
def test_a_long_result_is_cut_and_the_artifact_has_it_all(kind, raw):
    text, index = "word " * 900_000, ToolIndex(strategy="keyword")
    server = raw("s", ["t"], result={"content": [{"type": "text", "text": text}] * 2})
    with MCPServers(connections(server), index=index):
        message, sent = after_a_call(kind, "openai", index)
        search = ToolSearch(index, always="t", max_result=None)
        whole = Driver(kind, "sync", search, [call("t"), "ok"]).run().results[0]
    assert len(message.text) == 100_000 and "Cut at the limit of 100,000 characters" in sent
    assert [block["text"] for block in message.artifact["content"]] == [text] * 2
    assert whole.text == text * 2


@every_client
@on_sdk_1
async def test_the_results_of_another_clients_tools_are_made_safe_too(provider, raw):
    server = raw("s", ["t"], result={"content": [LINK, blob(b"\x1f\x8b", "application/gzip")]})
    index = ToolIndex(strategy="keyword")
    index.set_server("s", await adapters_client(connections(server)).get_tools())
    _, sent = await asyncio.to_thread(after_a_call, "agent", provider, index)
    assert LINK["uri"] in sent and "application/gzip" in sent


@pytest.fixture(scope="module")
def everything():
    connection = from_a_registry("npx", "--yes", "@modelcontextprotocol/server-everything")
    index = ToolIndex(strategy="keyword")
    with MCPServers({"everything": connection}, index=index, start_timeout=300) as servers:
        assert servers.errors == {}
        yield index


@every_client
def test_the_results_of_server_everything(provider, everything):
    upload = {"data": "data:text/plain;base64,QUJD", "outputType": "resource"}
    for name, arguments, read in [
        ("get-tiny-image", {}, "image/png"),
        ("get-resource-links", {"count": 2}, "demo://resource"),
        ("get-resource-reference", {"resourceType": "Blob"}, "Resource 1"),
        ("get-structured-content", {"location": "Chicago"}, "humidity"),
        ("gzip-file-as-resource", upload, "application/gzip"),
    ]:
        message, sent = after_a_call("middleware", provider, everything, name, **arguments)
        assert message.status == "success" and read in sent, name
