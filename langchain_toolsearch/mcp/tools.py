"""An MCP tool as a LangChain tool that works from sync and async code."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Annotated, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langchain_mcp_adapters.interceptors import MCPToolCallRequest, ToolCallInterceptor
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from mcp import types
from pydantic import Field

from ..text import spaced
from ..tools.arguments import as_meant, with_own_keys, with_valid_keys
from ..tools.origins import origin_metadata
from ..tools.schemas import portable
from .loop import LoopThread
from .results import content_and_artifact
from .supervisor import Server, error_result

_RUNTIME = "injected_tool_runtime"


class MCPTool(StructuredTool):
    """Hands over its arguments as one dict.

    As keywords, those that a server calls `config`, `runtime` or `self` would be taken for
    LangChain's own, and silently dropped or replaced.
    """

    server_schema: dict[str, Any] = Field(repr=False)
    """What a call must satisfy. `args_schema` is its rewriting for providers."""

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        _, arguments = super()._to_args_and_kwargs(tool_input, tool_call_id)
        runtime = arguments.pop(_RUNTIME, None)
        return (arguments,), {_RUNTIME: runtime}


def make_tool(
    listed: types.Tool,
    server: Server,
    loop: LoopThread,
    interceptors: Sequence[ToolCallInterceptor],
) -> BaseTool:
    schema, own_keys = with_valid_keys(portable(listed.inputSchema))

    async def send(request: MCPToolCallRequest) -> Any:
        try:
            return await loop.run(server.call(request.name, request.args, request.headers))
        except ConnectionError as error:
            return error_result(f"The call was not sent: {error}.")

    handler: Any = send
    for interceptor in reversed(interceptors):
        handler = partial(_intercepted, interceptor, handler)

    async def acall(
        arguments: dict[str, Any],
        injected_tool_runtime: Annotated[ToolRuntime[Any, Any] | None, InjectedToolArg],
    ) -> Any:
        arguments = with_own_keys(as_meant(arguments, schema), own_keys)
        result = await handler(
            MCPToolCallRequest(listed.name, arguments, server.name, runtime=injected_tool_runtime)
        )
        if isinstance(result, ToolMessage | Command):
            return result, None
        content, artifact = content_and_artifact(result.model_dump(mode="json", by_alias=True))
        if result.isError:
            raise _Failure(content)
        return content, artifact

    def call(
        arguments: dict[str, Any],
        injected_tool_runtime: Annotated[ToolRuntime[Any, Any] | None, InjectedToolArg],
    ) -> Any:
        # In a thread of its own, since this one may have a running loop, as in a notebook.
        with ThreadPoolExecutor(1) as pool:
            work = acall(arguments, injected_tool_runtime)
            return pool.submit(copy_context().run, asyncio.run, work).result()

    return MCPTool(
        name=listed.name,
        description=(listed.description or "").strip() or spaced(listed.name) or "A tool.",
        args_schema=schema,
        server_schema=listed.inputSchema,
        func=call,
        coroutine=acall,
        response_format="content_and_artifact",
        handle_tool_error=_reported,
        metadata=(listed.annotations.model_dump() if listed.annotations else {})
        | ({"_meta": listed.meta} if listed.meta else {})
        | origin_metadata(server.name, listed.name),
    )


class _Failure(ToolException):
    """Holds the content of a result that the server marked as an error."""


def _reported(error: ToolException) -> Any:
    if not isinstance(error, _Failure):
        raise error
    return error.args[0]


async def _intercepted(interceptor: ToolCallInterceptor, handler: Any, request: Any) -> Any:
    return await interceptor(request, handler)
