"""The user's callbacks and interceptors, which have the shapes of `langchain-mcp-adapters`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

from . import sdk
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
    """The adapters' own class where they can be had, since hooks may check for it."""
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
    def through(interceptor: Interceptor, handler: Any, request: Any) -> Awaitable[Any]:
        return interceptor(request, handler)

    for interceptor in reversed(interceptors):
        send = partial(through, interceptor, send)
    return send


class Callbacks:
    """One server's share of them, each run on the user's loop."""

    def __init__(self, given: Any, server: str, loop: UserLoop) -> None:
        self._given, self._server, self._loop = given, server, loop

    def session_options(self, options: dict[str, Any]) -> dict[str, Any]:
        options = dict(options)
        for ours, theirs in (("logging", "on_logging_message"), ("elicitation", "on_elicitation")):
            if callback := self._with_context(theirs, None):
                options[f"{ours}_callback"] = callback
        notices = ("logging_callback", "message_handler")
        return {
            key: self._loop.running(value, is_notice=key in notices)
            if value and key.endswith(("_callback", "_handler"))
            else value
            for key, value in options.items()
        }

    def progress(self, tool: str) -> Any:
        callback = self._with_context("on_progress", tool)
        return callback and self._loop.running(callback, is_notice=True)

    def _with_context(self, name: str, tool: str | None) -> Any:
        callback = getattr(self._given, name, None)
        context = CallbackContext(server_name=self._server, tool_name=tool)
        return callback and (lambda *arguments: callback(*arguments, context))
