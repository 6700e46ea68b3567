import pytest
from langgraph.graph import START, MessagesState, StateGraph

from langchain_toolsearch import MCPServers, ToolIndex
from langchain_toolsearch.mcp import sdk

from ...media import image, text
from ...servers import Callbacks, adapters_client, connections, on_sdk_1
from .holdings import LIBRARY, holding, one_page, with_resources


def facts(blobs):
    return [(blob.data, blob.mimetype, str(blob.metadata["uri"])) for blob in blobs]


async def test_resources_are_blobs_and_a_prompt_is_messages():
    async with MCPServers({"s": LIBRARY}) as servers:
        assert facts(await servers.get_resources("s")) == [
            ("Within 30 days.", "text/markdown", "docs://refunds"),
            (b"\x00\xff", "application/octet-stream", "docs://seal"),
        ]
        messages = await servers.get_prompt("s", "review", {"language": "Go"})
    assert [(m.type, m.content) for m in messages] == [
        ("human", "Review my Go."),
        ("ai", "Paste it."),
    ]


@on_sdk_1
async def test_the_adapters_give_the_same():
    theirs = adapters_client({"s": LIBRARY})
    async with MCPServers({"s": LIBRARY}) as ours:
        for options in [
            {},
            {"server_name": "s", "uris": "orders://1"},
            {"server_name": "s", "uris": ["docs://seal", "orders://2"]},
            {"server_name": "s", "uris": []},
        ]:
            expected = facts(await theirs.get_resources(**options))
            assert facts(await ours.get_resources(**options)) == expected
        prompt = {"server_name": "s", "prompt_name": "review", "arguments": {"language": "Go"}}
        assert await ours.get_prompt(**prompt) == await theirs.get_prompt(**prompt)


async def test_with_no_name_every_server_that_has_resources_is_read(raw):
    started = raw("a", **holding("x")), raw("none", ["act"]), raw("b", **holding("y"))
    async with MCPServers(connections(*started)) as servers:
        assert [blob.data for blob in await servers.get_resources()] == ["About x.", "About y."]


async def test_an_unknown_server_is_refused(raw):
    async with MCPServers(connections(raw("s"))) as servers:
        with pytest.raises(ValueError, match="no server 'crm'"):
            await servers.get_resources("crm")


async def test_in_a_run_resources_are_read_as_its_user(web):
    async def node(state):
        [blob] = await servers.get_resources("s")
        return {"messages": [("ai", blob.data)]}

    server = with_resources(web(), lambda m, reply: one_page(m, reply, reply.headers["x-user"]))
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    async with MCPServers(
        {"s": server.connection},
        index=ToolIndex(strategy="keyword"),
        user=lambda runtime: runtime.context["user"],
        credentials=lambda user, server: {"X-User": user},
    ) as servers:
        for user in ("alice", "bob"):
            state = await graph.ainvoke({"messages": []}, context={"user": user})
            assert state["messages"][0].text == f"About {user}."


async def test_a_prompts_image_and_embedded_resource_are_content_blocks(raw):
    embedded = {"type": "resource", "resource": {"uri": "a://b", "text": "Hello."}}
    messages = [{"role": "user", "content": block} for block in (image(), embedded)]
    async with MCPServers(connections(raw("s", prompts={"p": messages}))) as servers:
        first, second = await servers.get_prompt("s", "p")
    assert first.content == [{"type": "image", "mime_type": "image/png", "base64": image()["data"]}]
    assert second.content == [text("Hello.")]


@pytest.mark.parametrize(
    ("spec", "uris", "cause"),
    [
        (holding("a"), "docs://b", "fetching resource docs://b of MCP server 's': unknown"),
        (holding("a", contents={"docs://a": [{}]}), None, "its answer is malformed"),
        (holding("a", ignores=["resources/read"]), None, "timed out after 0.5 s"),
    ],
    ids=["unknown", "malformed", "hangs"],
)
async def test_a_read_that_fails_raises_with_the_cause(raw, spec, uris, cause):
    async with MCPServers(connections(raw("s", **spec)), call_timeout=0.5) as servers:
        with pytest.raises(RuntimeError, match=cause):
            await servers.get_resources("s", uris)


async def test_an_endless_list_is_refused(raw):
    async with MCPServers(connections(raw("s", **holding(endless_resources=True)))) as servers:
        with pytest.raises(RuntimeError, match="limit of 2,000 pages"):
            await servers.get_resources("s")


async def test_an_error_holds_no_secret(raw):
    connection = raw("s", **holding()).connection | {"env": {"API_TOKEN": "hunter2-hunter2"}}
    async with MCPServers({"s": connection}) as servers:
        with pytest.raises(RuntimeError) as caught:
            await servers.get_resources("s", "docs://hunter2-hunter2")
    assert "hunter2" not in str(caught.value)


async def test_a_wrong_prompt_raises_with_the_cause(raw):
    async with MCPServers(connections(raw("s", prompts={}))) as servers:
        with pytest.raises(RuntimeError, match="prompt 'p' of MCP server 's': unknown 'p'"):
            await servers.get_prompt("s", "p")
        with pytest.raises(ValueError, match=r"Pass \['count'\] through str"):
            await servers.get_prompt("s", "p", {"count": 3})


async def test_a_read_may_ask_the_elicitation_callback():
    async def answer(context, request, about):
        return sdk.types.ElicitResult(action="accept", content={"reason": "an audit"})

    async with MCPServers({"s": LIBRARY}, callbacks=Callbacks(on_elicitation=answer)) as servers:
        [blob] = await servers.get_resources("s", "vault://a")
    assert blob.data == "a opened for an audit"
