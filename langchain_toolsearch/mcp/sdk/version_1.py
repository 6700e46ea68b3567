"""`mcp` 1, which `langchain-mcp-adapters` needs."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import Any, Self

from mcp import ClientSession, McpError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

httpx: Any = import_module("httpx")
ProtocolError: Any = McpError


def parse(text: str) -> Any:
    return SessionMessage(types.JSONRPCMessage.model_validate_json(text))


def inner(item: Any) -> Any:
    return item.message.root


def is_error(result: Any) -> bool:
    return bool(result.isError)


def serialized(item: Any) -> str:
    return str(item.message.model_dump_json(by_alias=True, exclude_none=True))


def argument_headers(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, str]:
    """Return no headers, since only protocol 2026-07-28 has `x-mcp-header`."""
    return {}


def header_problem(schema: dict[str, Any]) -> str | None:
    return None


@asynccontextmanager
async def remote(connection: Mapping[str, Any], client: Callable[..., Any]) -> AsyncIterator[Any]:
    """Open an HTTP, SSE or websocket transport, and yield its streams."""
    url = connection["url"]
    if connection["transport"] == "sse":
        async with sse_client(url, httpx_client_factory=client) as streams:
            yield streams
    elif connection["transport"] == "websocket":
        async with import_module("mcp.client.websocket").websocket_client(url) as streams:
            yield streams
    else:
        terminate = connection.get("terminate_on_close", True)
        async with (
            client() as http,
            streamable_http_client(url, http_client=http, terminate_on_close=terminate) as streams,
        ):
            yield streams[:2]


class _ConcurrentSession(ClientSession):  # type: ignore[misc]
    """Answers elicitations in their own tasks. The SDK's session would hold up every call."""

    async def _received_request(self, responder: Any) -> None:
        answer = super()._received_request

        async def aside() -> None:
            try:
                await answer(responder)
            except Exception as error:
                # We answer with an error, as the SDK does. Raising would end the session.
                with suppress(Exception), responder:
                    await responder.respond(
                        types.ErrorData(code=-32603, message=type(error).__name__)
                    )

        if isinstance(responder.request.root, types.ElicitRequest):
            self._task_group.start_soon(aside)
        else:
            await answer(responder)


class ClientV1:
    """A client of `mcp` 1, with the same interface as `ClientV2`."""

    is_modern = False
    """True if the client speaks protocol 2026-07-28 with this server."""
    probes = False
    """True if a session opens with a request that an old server may not survive."""

    def __init__(self, session: Any, greeting: Any) -> None:
        self._session = session
        self.has_tools = greeting.capabilities.tools is not None
        self.has_resources = greeting.capabilities.resources is not None
        self.instructions: str | None = greeting.instructions

    @classmethod
    @asynccontextmanager
    async def open(
        cls, streams: tuple[Any, Any], options: Mapping[str, Any], *, probe: bool
    ) -> AsyncIterator[Self]:
        async with _ConcurrentSession(*streams, **options) as session:
            yield cls(session, await session.initialize())

    async def list_page(self, cursor: str | None) -> None:
        page = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
        request = types.ClientRequest(types.ListToolsRequest(params=page))
        await self._session.send_request(request, types.Result)

    async def ask(self, method: str, parameters: dict[str, Any], *answers: Any) -> None:
        """Send a request about resources or prompts. `Wire` keeps its result."""
        if answers:
            raise ValueError("Answers to a paused call need mcp 2.")
        # The SDK's own request types would rewrite a URI, or reject it.
        request = types.Request[dict[str, Any], str](method=method, params=parameters)
        await self._session.send_request(request, types.Result)

    async def call(self, name: str, arguments: dict[str, Any], progress: Any, *answers: Any) -> Any:
        if answers:
            raise ValueError("Answers to a paused call need mcp 2.")
        # The SDK's `call_tool` would list the tools, and may reject the result after the tool ran.
        parameters = types.CallToolRequestParams(name=name, arguments=arguments)
        request = types.ClientRequest(types.CallToolRequest(params=parameters))
        return await self._session.send_request(
            request, types.CallToolResult, progress_callback=progress
        )

    async def cancelled(self, id_: int | str) -> None:
        """Tell the server that nobody waits for this request any more."""
        parameters = types.CancelledNotificationParams(requestId=id_)
        notice = types.CancelledNotification(params=parameters)
        await self._session.send_notification(types.ClientNotification(notice))

    @property
    def must_subscribe(self) -> bool:
        return False

    @property
    def has_notices(self) -> bool:
        return False

    def notices(self) -> Any:
        raise NotImplementedError("Before protocol 2026-07-28, notices come unasked.")
