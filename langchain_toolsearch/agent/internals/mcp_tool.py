"""The class of MCP tools, which overrides how LangChain passes a call's arguments."""

import inspect
from typing import Any

from langchain_core.tools import StructuredTool
from pydantic import Field

_RUNTIME = "injected_tool_runtime"


class MCPTool(StructuredTool):
    """A tool that calls `func((arguments, name, call_id), injected_tool_runtime=...)`.

    As keywords, arguments that a server calls `config`, `runtime` or `self` would be taken for
    LangChain's own, and silently dropped or replaced.
    """

    server_schema: dict[str, Any] = Field(repr=False)
    """The server's own schema, which a call must satisfy. `args_schema` is the providers' form."""

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        _, arguments = super()._to_args_and_kwargs(tool_input, tool_call_id)
        runtime = arguments.pop(_RUNTIME, None)
        return ((arguments, self.name, tool_call_id),), {_RUNTIME: runtime}

    async def _arun(self, *args: Any, **kwargs: Any) -> Any:
        # LangChain's version inspects two signatures, which is a fifth of a quick call's time.
        assert self.coroutine
        return await self.coroutine(*args, **kwargs)


# LangChain also reads this method's signature and type hints on each call, so make that quick.
vars(MCPTool._arun)["__signature__"] = inspect.signature(MCPTool._arun)
MCPTool._arun.__annotations__ = {}
