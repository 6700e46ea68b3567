"""An MCP tool as a LangChain tool that works from sync and async code."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Annotated, Any, cast

from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool
from langchain_mcp_adapters.interceptors import MCPToolCallRequest, ToolCallInterceptor
from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
from langgraph.prebuilt import ToolRuntime
from mcp import types

from ..text import spaced
from ..tools.origins import origin_metadata
from .arguments import for_server, with_valid_keys
from .loop import LoopThread
from .supervisor import Server, error_result

_RUNTIME = "injected_tool_runtime"


class MCPTool(StructuredTool):
    """Hands over its arguments as one dict.

    As keywords, those that a server calls `config`, `runtime` or `self` would be taken for
    LangChain's own, and silently dropped or replaced.
    """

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
    """The adapters run the interceptors and convert the result; the last link is ours."""

    async def unpack(request: MCPToolCallRequest, handler: Any) -> Any:
        return await handler(request.override(args=for_server(request.args["all"], schema)))

    async def send(request: MCPToolCallRequest, handler: Any) -> types.CallToolResult:
        try:
            result = await loop.run(server.call(request.name, request.args, request.headers))
        except ConnectionError as error:
            return error_result(f"The call was not sent: {error}.")
        result.content = [_convertible(block) for block in result.content]
        return result

    schema = listed.inputSchema
    adapted: Any = convert_mcp_tool_to_langchain_tool(
        None,
        listed,
        connection=cast("Any", server.connection),
        server_name=server.name,
        tool_interceptors=[unpack, *interceptors, send],
    )

    async def acall(
        arguments: dict[str, Any],
        injected_tool_runtime: Annotated[ToolRuntime[Any, Any] | None, InjectedToolArg],
    ) -> Any:
        return await adapted.coroutine(runtime=injected_tool_runtime, all=arguments)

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
        args_schema=with_valid_keys(schema),
        func=call,
        coroutine=acall,
        response_format="content_and_artifact",
        handle_tool_error=adapted.handle_tool_error,
        metadata=(adapted.metadata or {}) | origin_metadata(server.name, listed.name),
    )


def _convertible(block: types.ContentBlock) -> types.ContentBlock:
    """The adapters raise on audio, after the tool has run. They do pass on a file."""
    if not isinstance(block, types.AudioContent):
        return block
    file = {"uri": "audio:result", "blob": block.data, "mimeType": block.mimeType}
    return types.EmbeddedResource.model_validate({"type": "resource", "resource": file})
