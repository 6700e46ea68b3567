"""`mcp` 2, which `langchain[mcp]` needs. It also speaks protocol 2026-07-28."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from importlib import import_module
from typing import Any, Self

import mcp
from mcp import MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from ..faults import Fault

httpx: Any = import_module("httpx2")
ProtocolError: Any = MCPError


def parse(text: str) -> Any:
    return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))


def inner(item: Any) -> Any:
    return item.message


def is_error(result: Any) -> bool:
    return bool(result.is_error)


def serialized(item: Any) -> str:
    return str(item.message.model_dump_json(by_alias=True, exclude_unset=True))


def argument_headers(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, str]:
    """Return the headers that repeat the arguments which the schema marks with `x-mcp-header`.

    The SDK adds them only on a session that has listed the tool, on a page with no flaw in it.
    """
    return dict(inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments))


def header_problem(schema: dict[str, Any]) -> str | None:
    """Say what is wrong with a schema's `x-mcp-header` marks, if anything."""
    problem: str | None = inbound.find_invalid_x_mcp_header(schema)
    return problem


@asynccontextmanager
async def remote(connection: Mapping[str, Any], client: Callable[..., Any]) -> AsyncIterator[Any]:
    """Open an HTTP or SSE transport, and yield its streams."""
    url = connection["url"]
    if connection["transport"] == "websocket":
        raise Fault("mcp 2 has no websocket. Use HTTP, or install langchain-toolsearch[adapters]")
    if connection["transport"] == "sse":
        unlimited = _known_to(sse_client, max_sse_event_size=None)
        async with sse_client(url, httpx_client_factory=client, **unlimited) as streams:
            yield streams
        return
    options = _known_to(streamable_http_client, max_sse_event_size=None)
    options["terminate_on_close"] = connection.get("terminate_on_close", True)
    async with (
        client() as http,
        streamable_http_client(url, http_client=http, **options) as streams,
    ):
        yield streams


class ClientV2:
    """A client of `mcp` 2, with the same interface as `ClientV1`."""

    probes = True
    """True if a session opens with a request that an old server may not survive."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.is_modern: bool = client.session.discover_result is not None
        self._tools = client.server_capabilities.tools
        self.has_tools = self._tools is not None
        self._resources = client.server_capabilities.resources
        self.has_resources = self._resources is not None
        self.instructions: str | None = client.instructions
        # The SDK's check would list the tools, and may reject the result after the tool ran.
        client.session.validate_tool_result = _accept

    @classmethod
    @asynccontextmanager
    async def open(
        cls, streams: tuple[Any, Any], options: Mapping[str, Any], *, probe: bool
    ) -> AsyncIterator[Self]:
        options = dict(options)
        if isinstance(timeout := options.get("read_timeout_seconds"), timedelta):
            options["read_timeout_seconds"] = timeout.total_seconds()
        if options.get("logging_callback"):
            options = _known_to(mcp.Client, log_level="debug") | options
        mode = "auto" if probe else "legacy"
        async with mcp.Client(nullcontext(streams), mode=mode, **options) as client:
            yield cls(client)

    async def list_page(self, cursor: str | None) -> None:
        page = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
        # `Wire` keeps the raw page, so the other tools survive one that the SDK rejects.
        with suppress(ValidationError):
            await self._client.session.list_tools(params=page)

    async def ask(self, method: str, parameters: dict[str, Any], *answers: Any) -> None:
        """Send a request about resources or prompts. `Wire` keeps its result."""
        # A result from the SDK's cache would not pass through `Wire`.
        send = {
            "resources/list": partial(self._client.list_resources, cache_mode="bypass"),
            "resources/templates/list": partial(
                self._client.list_resource_templates, cache_mode="bypass"
            ),
            "resources/read": partial(self._client.read_resource, cache_mode="bypass"),
            "prompts/get": self._client.get_prompt,
        }[method]
        await send(**parameters, **_resuming(*answers))

    async def call(self, name: str, arguments: dict[str, Any], progress: Any, *answers: Any) -> Any:
        return await self._client.call_tool(
            name, arguments, progress_callback=progress, **_resuming(*answers)
        )

    async def cancelled(self, id_: int | str) -> None:
        """Do nothing, since this SDK tells the server of a cancellation itself."""

    @property
    def must_subscribe(self) -> bool:
        """True if the server announces changes of its tool list, but only to a subscriber."""
        return self._announces(self._tools)

    @property
    def has_notices(self) -> bool:
        """True if there are changes of the tools or the resources to subscribe to."""
        return self.must_subscribe or self._announces(self._resources)

    def notices(self) -> Any:
        """Return a context manager that subscribes to changes of those lists."""
        return self._client.listen(
            tools_list_changed=self.must_subscribe,
            resources_list_changed=self._announces(self._resources),
        )

    def _announces(self, capability: Any) -> bool:
        return self.is_modern and capability is not None and bool(capability.list_changed)


def _resuming(
    responses: Mapping[str, Any] | None = None, state: str | None = None
) -> dict[str, Any]:
    """Return the options with which a request goes on after the person has answered."""
    if responses is None:
        return {}
    answers = {key: types.ElicitResult(**each) for key, each in responses.items()}
    return {"input_responses": answers or None, "request_state": state}


async def _accept(*_: Any) -> None:
    pass


def _known_to(function: Any, **options: Any) -> dict[str, Any]:
    """Return the options that this release of the SDK's function accepts."""
    return {k: v for k, v in options.items() if k in inspect.signature(function).parameters}
