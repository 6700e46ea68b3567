"""The application's callbacks and interceptors, in the shapes of `langchain-mcp-adapters`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

from . import sdk
from .elicitation.attribution import CALLER, Caller, on_behalf_of
from .loop import UserLoop

Interceptor = Callable[[Any, Callable[[Any], Awaitable[Any]]], Awaitable[Any]]


@dataclass
class _CallRequest:
    name: str
    args: dict[str, Any]
    server_name: str
    headers: dict[str, Any] | None = None
    runtime: Any = None

    def override(self, **changes: Any) -> Self:
        return replace(self, **changes)


@dataclass
class _CallbackContext:
    server_name: str
    tool_name: str | None = None


def _theirs_or(module: str, name: str, ours: type) -> Any:
    """Return the adapters' class if they are installed, since a hook may check for that type."""
    try:
        is_possible = sdk.VERSION.startswith("1.")
        return (
            getattr(import_module(f"langchain_mcp_adapters.{module}"), name)
            if is_possible
            else ours
        )
    except ImportError:
        return ours


CallRequest = _theirs_or("interceptors", "MCPToolCallRequest", _CallRequest)
CallbackContext = _theirs_or("callbacks", "CallbackContext", _CallbackContext)


def intercepted(
    send: Callable[[Any], Awaitable[Any]], interceptors: Sequence[Interceptor]
) -> Callable[[Any], Awaitable[Any]]:
    """Wrap `send` in the interceptors, with the first one outermost."""

    def through(interceptor: Interceptor, handler: Any, request: Any) -> Awaitable[Any]:
        return interceptor(request, handler)

    for interceptor in reversed(interceptors):
        send = partial(through, interceptor, send)
    return send


class Callbacks:
    """The application's callbacks for one server. Each runs on the application's event loop."""

    def __init__(self, given: Any, server: str, loop: UserLoop) -> None:
        self._given, self._server, self._loop = given, server, loop

    def session_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the options for an SDK session, with the callbacks added."""
        options = dict(options)
        for ours, theirs in (("logging", "on_logging_message"), ("elicitation", "on_elicitation")):
            if callback := self._with_context(theirs):
                options[f"{ours}_callback"] = callback
        notices = ("logging_callback", "message_handler")
        return {
            key: self._loop.running(value, is_notice=key in notices)
            if value and key.endswith(("_callback", "_handler"))
            else value
            for key, value in options.items()
        }

    def progress(self, caller: Caller) -> Any:
        """Return the handler for a call's progress. The default writes to the `custom` stream."""
        if callback := self._with_context("on_progress"):
            return partial(on_behalf_of, caller, self._loop.running(callback, is_notice=True))
        if (runtime := caller.runtime) is None:
            return None

        async def write(progress: float, total: float | None, message: str | None) -> None:
            call = {
                "tool_name": caller.name,
                "tool_call_id": getattr(runtime, "tool_call_id", None),
            }
            facts = {"progress": progress, "total": total, "message": message}
            event = {"type": "mcp_progress", "server": self._server, **call, **facts}
            caller.context.copy().run(runtime.stream_writer, event)

        return write

    def _with_context(self, name: str) -> Any:
        def with_context(*arguments: Any) -> Any:
            caller = CALLER.get()
            context = CallbackContext(server_name=self._server, tool_name=caller and caller.tool)
            context.runtime = caller and caller.runtime
            return callback(*arguments, context)

        callback: Any = getattr(self._given, name, None)
        return callback and with_context
