"""Whatever a server returns, every provider's next request is valid and the thread goes on."""

import asyncio
import gzip
import json

import pytest
from langchain_core.tools import StructuredTool, tool

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import Driver, by_keyword
from ..media import PDF, blob, encoded, image, image_block, text
from ..providers.loopback import BINDING, CHECKS_PREFIX, CLIENTS, GROWING, Loopback
from ..servers import adapters_client, connections, from_a_registry, on_sdk_1

every_client = pytest.mark.parametrize("provider", CLIENTS)
first_clients = pytest.mark.parametrize("provider", [*BINDING, *GROWING])
TEXT_ONLY = ("openai", "ollama", "openrouter", "groq", "mistral", "deepseek", "compatible")

LINK = {"type": "resource_link", "uri": "http://127.0.0.1:9/a.pdf", "name": "Report"}
AUDIO = {"type": "audio", "data": encoded(b"RIFF"), "mimeType": "audio/wav"}
# By name: the result, and what the model must read.
RESULTS = {
    "link": ({"content": [LINK]}, "http://127.0.0.1:9/a.pdf"),
    "image link": ({"content": [LINK | {"mimeType": "image/png"}]}, "http://127.0.0.1:9/a.pdf"),
    "audio": ({"content": [AUDIO]}, "audio/wav, 4 bytes"),
    "gzip": ({"content": [blob(gzip.compress(b"x", mtime=0), "application/gzip")]}, "gzip"),
    "text blob": ({"content": [blob("naïve".encode(), "text/plain")]}, "naïve"),
    "two pdfs": ({"content": [blob(PDF, "application/pdf")] * 2}, "pdf"),
    "cut pdf": ({"content": [blob(PDF[:-5], "application/pdf")]}, "cannot be shown"),
    "image": ({"content": [image()]}, "png"),
    "mislabelled image": ({"content": [image("JPEG")]}, "jpeg"),
    "cut image": ({"content": [image(size=(64, 64), cut=-20)]}, "cannot be shown"),
    "image in an error": ({"content": [text("No login."), image()], "isError": True}, "No login."),
    "many large images": ({"content": [image(size=(2_001, 1))] * 21}, "2001x1"),
    "two texts": ({"content": [text("First."), text("Second.")]}, "Second."),
    "huge image": ({"content": [image(size=(9_000, 1))]}, "cannot be shown"),
    "no image": ({"content": [image() | {"data": "QUJD"}]}, "cannot be shown"),
    "data only": ({"content": [], "structuredContent": {"rows": 31337}}, "31337"),
    "nothing": ({"content": []}, "returned nothing"),
    "blank error": ({"content": [{"type": "text", "text": ""}], "isError": True}, "nothing"),
}


def search_for(kind, provider, index, name):
    # A graph that calls the model itself has to choose the loading mode itself.
    loading = "dispatch" if kind == "node" and provider in CHECKS_PREFIX else "auto"
    return ToolSearch(index, always=name, loading=loading)


def after_a_call(kind, provider, index, name="t", **arguments):
    """The stored result, and the request that followed it."""
    with Loopback(provider, [call(name, **arguments), "ok", "ok"]) as api:
        run = Driver(kind, "async", search_for(kind, provider, index, name), api.model)
        assert run.run().run().output["messages"][-1].text == "ok"
    return run.results[0], json.dumps(api.bodies[1], ensure_ascii=False)


@every_client
@pytest.mark.parametrize("kind", ["node", "nodes", "middleware"])
def test_every_kind_of_result(provider, kind, raw):
    server, index = raw("s", ["t"]), ToolIndex(strategy="keyword")
    with MCPServers(connections(server), index=index), Loopback(provider, []) as api:
        run = Driver(kind, "sync", search_for(kind, provider, index, "t"), api.model)
        for name, (result, read) in RESULTS.items():
            server.set(["t"], result=result)
            api.script([call("t"), "ok"])
            [message] = run.run(thread=name).results
            sent = json.dumps(api.bodies[-1], ensure_ascii=False)
            for block in result["content"] if "isError" not in result else ():
                fields = block.get("resource", block)
                [original, *_] = filter(None, map(fields.get, ["data", "blob", "uri", "text"]))
                assert original in json.dumps([message.content, message.artifact]), name
            # Ollama's replies do not say whether the model reads images, so it gets them bare.
            if (kind, provider) == ("node", "ollama") and name.endswith("image"):
                continue
            assert read in sent, name
            if name == "image":
                assert ("cannot be shown" in sent) == (provider in TEXT_ONLY)


def camera(*blocks):
    return ToolIndex([tool("t", description="Look.")(lambda: list(blocks))], strategy="keyword")


def images_in(body):
    return json.dumps(body).count(encoded(b"\x89PNG\r\n"))


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "converse"])
@pytest.mark.parametrize("kind", ["node", "agent", "middleware"])
def test_a_thread_with_more_screenshots_than_a_request_may_hold_goes_on(provider, kind):
    search = search_for(kind, provider, camera(*[image_block((2_001, 1))] * 7), "t")
    with Loopback(provider, [*[call("t")] * 4, "ok"]) as api:
        Driver(kind, "sync", search, api.model).run()
    last = api.bodies[-1]
    assert "too much media" in json.dumps(last)
    # A graph that sends its history itself keeps the oldest images, and all others the newest.
    assert images_in(last["messages"][-1]) == (0 if kind == "node" else 7)


@pytest.mark.parametrize("provider", ["anthropic", "converse", "openrouter", "compatible"])
@pytest.mark.parametrize("kind", ["node", "middleware"])
def test_a_broken_image_from_a_python_tool_does_not_end_the_thread(provider, kind):
    _, sent = after_a_call(kind, provider, camera(text("Here."), image_block(cut=-20)))
    assert "cannot be shown" in sent


@pytest.mark.parametrize("provider", ["bedrock", "converse", "bedrock invoke"])
def test_bedrock_gets_a_line_for_a_python_tools_link_to_an_image(provider):
    link = {"type": "image", "url": "https://127.0.0.1:9/a.png"}
    assert "A link to https://127.0.0.1:9/a.png" in after_a_call("agent", provider, camera(link))[1]


@pytest.mark.parametrize("kind", ["node", "agent", "middleware"])
def test_a_client_that_we_do_not_know_gets_one_string(kind):
    search = ToolSearch(camera(text("Here."), image_block()), always="t")
    run = Driver(kind, "sync", search, [call("t"), "ok"]).run()
    assert run.model.requests[-1].messages[-1].content.startswith("Here.\n[The tool returned image")


def test_a_model_that_reads_images_gets_those_that_an_earlier_model_could_not(seeing):
    search = ToolSearch(camera(image_block()), always="t")
    with Loopback("groq", [call("t"), "ok"]) as first, Loopback("anthropic", ["ok"]) as second:
        history = seeing(search, first.model).run().output["messages"]
        seeing(search, second.model).run({"messages": [*history, ("user", "Look again.")]})
    assert [images_in(api.bodies[-1]) for api in (first, second)] == [0, 1]


@pytest.mark.parametrize(
    ("provider", "options"),
    [("mistral", {}), ("openrouter", {"model": "mistralai/devstral-small"})],
)
def test_mistral_is_never_sent_a_users_message_directly_after_a_result(seeing, provider, options):
    done = tool("t", description="Finish.", return_direct=True)(lambda: "Done.")
    with Loopback(provider, [call("t"), "ok"], **options) as api:
        run = seeing(by_keyword([done], always="t"), api.model)
        run.run(interrupt_after=["tools"]).run()
    roles = [message["role"] for message in api.bodies[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


BOARDS = {"boards": [{"id": "b-4711"}, {"id": "b-4712"}]}
FOR_THE_USER = text("A private note.", annotations={"audience": ["user"]})


@pytest.mark.parametrize("kind", ["node", "agent", "middleware"])
@pytest.mark.parametrize("said", ["Found 2 boards.", json.dumps(BOARDS, indent=2)])
def test_the_model_reads_the_data_once_and_nothing_that_is_for_the_user(kind, said, raw):
    result = {"content": [text(said), FOR_THE_USER], "structuredContent": BOARDS}
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(raw("s", ["t"], result=result)), index=index):
        message, sent = after_a_call(kind, "openai", index)
    assert sent.count("b-4711") == 1
    assert "private" not in sent
    assert "private" in str(message.artifact["content"])
    assert message.artifact["structured_content"] == BOARDS


@pytest.mark.parametrize("kind", ["node", "middleware"])
def test_the_model_reads_the_data_of_an_error_and_nothing_that_is_for_the_user(kind, raw):
    result = {"content": [text("No."), FOR_THE_USER], "structuredContent": BOARDS, "isError": True}
    index = ToolIndex(strategy="keyword")
    with MCPServers(connections(raw("s", ["t"], result=result)), index=index):
        _, sent = after_a_call(kind, "openai", index)
    assert sent.count("b-4711") == 1
    assert "private" not in sent


@on_sdk_1
async def test_the_model_reads_the_data_from_another_clients_tool(raw):
    result = {"content": [text("Found 2 boards.")], "structuredContent": BOARDS}
    index = ToolIndex(strategy="keyword")
    client = adapters_client(connections(raw("s", ["t"], result=result)))
    index.set_server("s", await client.get_tools())
    _, sent = await asyncio.to_thread(after_a_call, "agent", "openai", index)
    assert sent.count("b-4711") == 1


@pytest.mark.parametrize("kind", ["node", "middleware"])
def test_a_long_result_is_cut_and_the_artifact_has_it_all(kind, raw):
    words, index = "word " * 900_000, ToolIndex(strategy="keyword")
    server = raw("s", ["t"], result={"content": [text(words)] * 2})
    with MCPServers(connections(server), index=index):
        message, sent = after_a_call(kind, "openai", index)
        search = ToolSearch(index, always="t", max_result=None)
        whole = Driver(kind, "sync", search, [call("t"), "ok"]).run().results[0]
    assert len(message.text) == 100_000 and "Cut at the limit of 100,000 characters" in sent
    assert [block["text"] for block in message.artifact["content"]] == [words] * 2
    assert whole.text == words * 2


@first_clients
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


@first_clients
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


@pytest.mark.parametrize("provider", ["deepseek", "scripted"])
def test_a_stored_result_keeps_its_blocks_where_we_build_the_requests(seeing, provider):
    blocks = [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]
    lister = StructuredTool.from_function(lambda: blocks, name="lister", description="List.")
    replies = [call("lister"), "ok"]
    with Loopback("deepseek", replies) as api:
        model = api.model if provider == "deepseek" else replies
        [result] = seeing(by_keyword([], always=[lister]), model).run().results
    assert result.content == blocks
