"""An MCP tool as a LangChain tool that works from sync and async code."""

import asyncio
import inspect
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Annotated, Any, NamedTuple

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command
from pydantic import Field

from ..index.documents import HINTS_KEY
from ..text import spaced
from ..tools.arguments import as_meant, with_own_keys, with_valid_keys
from ..tools.origins import origin_metadata
from ..tools.schemas import portable
from .elicitation.attribution import Call, Caller
from .elicitation.pausing import Pausing
from .elicitation.rounds import Rounds
from .hooks import CallRequest, Interceptor, intercepted
from .invoke import Send
from .listing import ListedTool
from .loop import UserLoop
from .outcomes import not_sent
from .results import content_and_artifact

_ANNOTATIONS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_RUNTIME = "injected_tool_runtime"


class _ToolInput(NamedTuple):
    arguments: dict[str, Any]
    name: str
    id: str | None


class MCPTool(StructuredTool):
    """A tool that passes its arguments on as one dict.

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
        return (_ToolInput(arguments, self.name, tool_call_id),), {_RUNTIME: runtime}

    async def _arun(self, *args: Any, **kwargs: Any) -> Any:
        # LangChain's own inspects two signatures on each call, which takes a fifth of a quick one.
        assert self.coroutine
        return await self.coroutine(*args, **kwargs)


# LangChain also reads this method's signature and type hints on each call. That is now quick.
vars(MCPTool._arun)["__signature__"] = inspect.signature(MCPTool._arun)
MCPTool._arun.__annotations__ = {}


def make_tool(
    listed: ListedTool,
    server: str,
    instructions: str | None,
    send: Send,
    user_loop: UserLoop,
    interceptors: Sequence[Interceptor],
    pausing: Pausing,
) -> BaseTool:
    """Build the LangChain tool for one listed tool. `send` takes each call to its server."""
    schema, own_keys = with_valid_keys(portable(listed.input_schema))

    async def send_once(call: Call) -> Any:
        try:
            return await send(call)
        except ConnectionError as error:
            return not_sent(call, server, str(error))

    async def run(given: _ToolInput, runtime: Any, *, is_sync: bool) -> Any:
        arguments = with_own_keys(as_meant(given.arguments, schema), own_keys)
        caller = _caller(listed.name, given.name, runtime, pausing.is_possible())

        rounds = Rounds(
            send_once,
            pausing,
            call_id=given.id,
            server=server,
            arguments=arguments,
            is_id_unique=caller.can_pause and _is_id_unique(given.id, runtime),
            is_sync=is_sync,
        )

        async def handler(request: Any) -> Any:
            call = Call(request.name, request.args, request.headers, caller)
            return await (rounds.send(call) if caller.can_pause else send_once(call))

        request = CallRequest(listed.name, arguments, server, runtime=runtime)
        result = await intercepted(handler, interceptors)(request)
        if isinstance(result, ToolMessage | Command):
            return result, None
        wire = result.model_dump(mode="json", by_alias=True)
        content, artifact = content_and_artifact(wire)
        if wire.get("isError"):
            raise _Failure(content)
        return content, artifact

    async def acall(
        given: _ToolInput,
        injected_tool_runtime: Annotated[ToolRuntime[Any, Any] | None, InjectedToolArg],
    ) -> Any:
        return await run(given, injected_tool_runtime, is_sync=False)

    def call(
        given: _ToolInput,
        injected_tool_runtime: Annotated[ToolRuntime[Any, Any] | None, InjectedToolArg],
    ) -> Any:
        with user_loop.blocked_by_this_thread():
            return _waited_for(run(given, injected_tool_runtime, is_sync=True))

    return MCPTool(
        name=listed.name,
        description=(listed.description or "").strip() or spaced(listed.name) or "A tool.",
        args_schema=schema,
        server_schema=listed.input_schema,
        func=call,
        coroutine=acall,
        response_format="content_and_artifact",
        handle_tool_error=_reported,
        metadata=_metadata(listed)
        | origin_metadata(server, listed.name, listed.title, instructions),
    )


def _caller(tool: str, name: str, runtime: Any, can_pause: bool) -> Caller:
    try:
        of_the_node: Any = get_runtime()
    except RuntimeError:
        of_the_node = None
    step = getattr(of_the_node, "execution_info", None)
    return Caller(tool, name, runtime or of_the_node, step and step.checkpoint_id, can_pause)


def _is_id_unique(call_id: str | None, runtime: Any) -> bool:
    """True if the model's last message has just one call with this id. Some models repeat ids."""
    state = getattr(runtime, "state", None)
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", ())
    turns = (each.tool_calls for each in reversed(messages or ()) if isinstance(each, AIMessage))
    return [call["id"] for call in next(turns, ())].count(call_id) == 1


def _metadata(listed: ListedTool) -> dict[str, Any]:
    """Return the metadata that the adapters give. A server may not set search hints."""
    metadata = (
        {} if listed.annotations is None else dict.fromkeys(_ANNOTATIONS) | listed.annotations
    )
    metadata.pop(HINTS_KEY, None)
    return metadata | ({"_meta": listed.meta} if listed.meta else {})


def _waited_for(work: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine in a new thread, since this thread may have a running event loop."""
    outcome: Future[Any] = Future()
    loop = asyncio.new_event_loop()
    task = loop.create_task(work, context=copy_context())

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            try:
                outcome.set_result(loop.run_until_complete(task))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result()
    finally:
        # Ctrl-C: the server is told, and nobody waits for it.
        if not outcome.done():
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)


class _Failure(ToolException):
    """Holds the content of a result that the server marked as an error."""


def _reported(error: ToolException) -> Any:
    if not isinstance(error, _Failure):
        raise error
    return error.args[0]
