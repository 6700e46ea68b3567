"""An MCP tool as a LangChain tool that works from sync and async code."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command

from ..index.documents import HINTS_KEY
from ..telemetry.calls import ToolExecution
from ..text import spaced
from ..tools.arguments import as_meant, with_own_keys, with_valid_keys
from ..tools.origins import origin_metadata
from ..tools.schemas import portable
from ..tools.validation import non_finite_number
from ..waiting import start_in_thread
from .callbacks import CallRequest, Interceptor, intercepted
from .content_blocks import content_and_artifact
from .elicitation.attribution import Caller, ServerCall
from .elicitation.pausing import Pausing
from .elicitation.rounds import Rounds
from .error_results import not_sent
from .invoke import Send
from .listing import ListedTool
from .loop import UserLoop

_ANNOTATIONS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")

_ToolInput = tuple[dict[str, Any], str, str | None]
"""A call's arguments, the tool's name as the model sees it, and the call's id."""


def make_tool(
    listed: ListedTool,
    server: str,
    instructions: str | None,
    send: Send,
    user_loop: UserLoop,
    interceptors: Sequence[Interceptor],
    pausing: Pausing,
    tool_class: Callable[..., BaseTool],
) -> BaseTool:
    """Build the LangChain tool for one listed tool.

    `send` takes each call to its server. `tool_class` must have the field `server_schema`, and call
    the tool's function with a `_ToolInput` and `injected_tool_runtime`.
    """
    schema, own_keys = with_valid_keys(portable(listed.input_schema))

    async def send_once(call: ServerCall) -> Any:
        if execution := ToolExecution.current():
            # A request that does go out replaces this.
            execution.cause = lambda: "not_sent"
        try:
            return await send(call)
        except ConnectionError as error:
            return not_sent(call, server, str(error))

    async def run(given: _ToolInput, runtime: Any, *, is_sync: bool) -> Any:
        sent, name, call_id = given
        with ToolExecution.unless_open(name, call_id, sent, server):
            return await result_of(given, runtime, is_sync=is_sync)

    async def result_of(given: _ToolInput, runtime: Any, *, is_sync: bool) -> Any:
        sent, name, call_id = given
        arguments = with_own_keys(as_meant(sent, schema), own_keys)
        if problem := non_finite_number(arguments):
            raise _Failure(f"The call was not sent. {problem}.")
        caller = _caller(listed.name, name, runtime, pausing.is_possible())

        rounds = Rounds(
            send_once,
            pausing,
            call_id=call_id,
            server=server,
            arguments=arguments,
            is_id_unique=caller.can_pause and _is_id_unique(call_id, runtime),
            is_sync=is_sync,
        )

        async def handler(request: Any) -> Any:
            call = ServerCall(request.name, request.args, request.headers, caller)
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
            # It needs another thread, since this one may be running an event loop.
            outcome = start_in_thread(run(given, injected_tool_runtime, is_sync=True))
            try:
                return outcome.result()
            finally:
                # After Ctrl-C, this tells the server to stop.
                outcome.cancel()

    return tool_class(
        name=listed.name,
        description=(listed.description or "").strip() or spaced(listed.name) or "A tool.",
        args_schema=schema,
        server_schema=listed.input_schema,
        func=call,
        coroutine=acall,
        response_format="content_and_artifact",
        handle_tool_error=_reported,
        metadata=_metadata(listed)
        | origin_metadata(server, listed.name, listed.title, instructions, listed.output_schema),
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


class _Failure(ToolException):
    """Holds the content of a result that the server marked as an error."""


def _reported(error: ToolException) -> Any:
    if not isinstance(error, _Failure):
        raise error
    return error.args[0]
