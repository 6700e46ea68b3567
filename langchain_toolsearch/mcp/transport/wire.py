"""The messages between an SDK's client and its transport.

We watch them so that one request can fail alone, with its real cause, on either SDK.
"""

import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ObjectSendStream

from .. import sdk
from ..auth.redaction import Secrets
from ..elicitation.attribution import Attribution, Caller
from ..faults import Fault
from ..sdk.spans import silence_sdk_spans
from .timeouts import Deadline, Silence
from .tracing import TracedRequest

Id = int | str

_ELICIT = "elicitation/create"
# The tool that reads resources is described by them, so both lists affect the tools.
_LIST_CHANGES = ("notifications/tools/list_changed", "notifications/resources/list_changed")
# This request stays open for as long as its session, so it has no duration worth recording.
_LISTEN = "subscriptions/listen"


@dataclass(eq=False)
class Exchange:
    """One request, with its result or its failure."""

    deadline: Deadline = field(default_factory=Deadline)
    headers: dict[str, str] = field(default_factory=dict)
    """The HTTP headers that this request needs, beyond those of its session."""
    id: Id | None = None
    result: Any = None
    """The result in the server's own JSON, before the SDK has checked it."""
    fault: Fault | None = None
    caller: Caller | None = None
    is_paused: bool = False
    """True if the result holds elicitations, for which the caller's run is to pause."""
    telemetry: TracedRequest | None = None


EXCHANGE: ContextVar[Exchange | None] = ContextVar("exchange", default=None)
"""A caller sets this to learn the outcome of the next request that it makes through the SDK."""


class Wire(ObjectSendStream[Any]):
    """The SDK client's write stream. Its attribute `incoming` is the client's read stream.

    Args:
        secrets: The values to hide in the server's errors and notifications.
        on_list_changed: Called for each such notification, in the order of the server's messages.
        takes_requests: True if a callback can answer elicitations that come as requests.
        peer: The attributes by which the telemetry knows the server.
    """

    def __init__(
        self,
        secrets: Secrets,
        on_list_changed: Callable[[], None],
        takes_requests: bool,
        peer: dict[str, Any],
    ) -> None:
        self._to_client, self.incoming = anyio.create_memory_object_stream[Any](math.inf)
        self.transmit: Callable[[Any], Awaitable[None]]
        self.waiting: dict[Id, Exchange] = {}
        self.last_fault: Fault | None = None
        self.has_answered = False
        self.silence = Silence()
        self.secrets, self.callers, self.takes_requests = secrets, Attribution(), takes_requests
        self._on_list_changed, self._peer = on_list_changed, peer
        silence_sdk_spans()

    async def send(self, item: Any) -> None:
        message = sdk.inner(item)
        if hasattr(message, "method") and (id_ := getattr(message, "id", None)) is not None:
            exchange = self.waiting[id_] = EXCHANGE.get() or Exchange()
            exchange.id, exchange.fault = id_, None
            # After a probe is refused for its credentials, the SDK tries an older handshake. If
            # that fails too, the first refusal is the cause.
            if self.has_answered or not (self.last_fault and self.last_fault.challenge):
                self.last_fault = None
            if message.method == "initialize" and not self.takes_requests:
                message.params["capabilities"].pop("elicitation", None)
            if message.method != _LISTEN:
                exchange.telemetry = TracedRequest(message, self._peer, exchange.deadline)
        await self.transmit(item)

    async def aclose(self) -> None:
        self._to_client.close()

    def deliver(self, item: Any) -> None:
        """Pass on what the transport received: a message, or the error of an unreadable one."""
        if not isinstance(item, Exception):
            item = self._seen(item)
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._to_client.send_nowait(item)

    def fail(self, id_: Id | None, fault: Fault, error: dict[str, Any] | None = None) -> None:
        """End a request that is still waiting, with the server's own error if it gave one."""
        if id_ is None or id_ not in self.waiting:
            return
        self.waiting[id_].fault = fault
        self.last_fault = self.last_fault or fault
        error = error or {"code": -32603, "message": str(fault)}
        self.deliver(sdk.parse(json.dumps({"jsonrpc": "2.0", "id": id_, "error": error})))

    def note_event_of(self, id_: Id, text: str) -> None:
        """If this event in a request's HTTP response is an elicitation, tie it to that request."""
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            if (message := json.loads(text))["method"] == _ELICIT:
                exchange = self.waiting.get(id_)
                self.callers.asked_by(message["id"], exchange.caller if exchange else None)

    def _seen(self, item: Any) -> Any:
        message = sdk.inner(item)
        method = getattr(message, "method", None)
        if method in _LIST_CHANGES:
            self._on_list_changed()
        elif method == _ELICIT and hasattr(message, "id"):
            self.callers.asked(message.id)
        elif method is None and (exchange := self._answered(message.id)):
            exchange.result = getattr(message, "result", None)
            if exchange.telemetry:
                exchange.telemetry.answered(message, exchange.fault)
            self.has_answered |= exchange.fault is None
            self.silence.heard()
            if exchange.caller and (exchange.result or {}).get("resultType") == "input_required":
                exchange.caller.has_begun = True
        elif method == "notifications/progress" or hasattr(message, "result"):
            self.silence.heard()
        if error := getattr(message, "error", None):
            error.message, error.data = self.secrets.hide_in([error.message, error.data])
        elif method and not hasattr(message, "id"):
            message.params = self.secrets.hide_in(message.params)
        return item

    def _answered(self, id_: Any) -> Exchange | None:
        # Some servers turn a number into text.
        number = int(id_) if isinstance(id_, str) and id_.isdecimal() else id_
        return self.waiting.pop(id_, None) or self.waiting.pop(number, None)
