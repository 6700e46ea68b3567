"""The telemetry of a session's requests, by OpenTelemetry's convention for MCP clients."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, trace

from ...telemetry.calls import ToolExecution
from ...telemetry.operation import SERVER, Duration, Operation
from ..auth.redaction import Secrets
from ..faults import Fault
from .timeouts import Deadline

_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_CALL = "tools/call"
_VERSION = "mcp.protocol.version"
_VERSION_IN_META = "io.modelcontextprotocol/protocolVersion"


def peer_of(name: str, connection: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Return a server's attributes. Its URL may hold a key, so we take only the host and port."""
    if connection["transport"] == "stdio":
        return {SERVER: name, "network.transport": "pipe"}
    protocol = "websocket" if connection["transport"] == "websocket" else "http"
    peer = {SERVER: name, "network.transport": "tcp", "network.protocol.name": protocol}
    try:
        url = urlsplit(connection["url"])
        port = url.port or _DEFAULT_PORTS.get(url.scheme)
    except ValueError:
        # The transport says what is wrong with the URL.
        return peer
    return peer | {"server.address": secrets.hide(url.hostname or ""), "server.port": port}


class TracedRequest(Operation):
    """One request, from when it is sent until it is answered or its sender gives up.

    A `tools/call` gets no span of its own inside its tool's `execute_tool` span. As the convention
    asks, it adds its attributes to that span.

    Args:
        message: The request, to which the trace context is added.
        peer: The attributes of the session, to which a handshake adds the protocol's version.
        deadline: The time that the request has.
    """

    duration = Duration("mcp.client.operation.duration", "Duration of an MCP request.", _BUCKETS)
    kind = trace.SpanKind.CLIENT

    def __init__(self, message: Any, peer: dict[str, Any], deadline: Deadline) -> None:
        super().__init__()
        method, params = message.method, message.params or {}
        self._method, self._peer, self._deadline = method, peer, deadline
        labels = {"mcp.method.name": method, **peer}
        labels.setdefault(_VERSION, params.get("_meta", {}).get(_VERSION_IN_META))
        is_for_a_tool = method == _CALL or method.startswith("resources/")
        self._call = ToolExecution.current() if is_for_a_tool else None
        if self._call:
            self._call.cause = self._why_unanswered
        # The operation whose span shows this request.
        self._shown: Operation = self._call if self._call and method == _CALL else self
        name = f"{method} {params['name']}" if "name" in params else method
        self.start(name if self._shown is self else None, labels | _target(method, params))
        self._shown.describe(labels | {"jsonrpc.request.id": str(message.id)})
        if method == _CALL:
            self._shown.describe({"toolsearch.original_name": params["name"]})
        # The model chooses a resource's URI, which is therefore an argument like any other.
        self.reveal({"mcp.resource.uri": params.get("uri")})
        _propagate(self._shown.span, message)
        # The SDK waits for the answer in the task that sends the request.
        self._sender = asyncio.current_task()
        if self._sender:
            self._sender.add_done_callback(self._abandoned)

    def answered(self, message: Any, fault: Fault | None) -> None:
        """End with the server's response, or with the fault that stands in for one."""
        if self._sender:
            self._sender.remove_done_callback(self._abandoned)
        result, cause = getattr(message, "result", None) or {}, None
        if fault:
            cause = str(fault.status or "connection_error")
        elif error := getattr(message, "error", None):
            cause = str(error.code)
            self.label({"rpc.response.status_code": cause})
            self._shown.describe({"rpc.response.status_code": cause})
        elif result.get("isError"):
            cause = "tool_error"
        elif self._method == "initialize":
            self._peer[_VERSION] = str(result.get("protocolVersion"))[: len("2025-11-25")]
            self.label({_VERSION: self._peer[_VERSION]})
        if self._call:
            self._call.cause = lambda: cause or "tool_error"
        if cause:
            self.fail(cause)
        self.end()

    def _why_unanswered(self) -> str:
        return "timeout" if self._deadline.seconds_left <= 0 else "no_answer"

    def _abandoned(self, _: object) -> None:
        self.fail(self._why_unanswered())
        self.end()


def _target(method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    if method == _CALL:
        return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": params["name"]}
    return {"gen_ai.prompt.name": params["name"]} if method == "prompts/get" else {}


def _propagate(span: trace.Span, message: Any) -> None:
    """Put the span's context in the request's `_meta`, and take out what SDK 2 has put there.

    That includes the application's baggage, which is not for another party's server to read.
    """
    if not span.get_span_context().is_valid and not context.get_current():
        return
    # This import loads the configured propagators, which an application without traces never needs.
    from opentelemetry import propagate

    ambient, ours = dict[str, str](), dict[str, str]()
    propagate.inject(ambient)
    propagate.inject(ours, trace.set_span_in_context(span, context.Context()))
    unwanted = {*ambient, *propagate.get_global_textmap().fields}
    params = dict(message.params or {})
    meta = {key: value for key, value in params.pop("_meta", {}).items() if key not in unwanted}
    if meta or ours:
        params["_meta"] = meta | ours
    if params or message.params:
        message.params = params
