"""Answering the elicitations that arrive on one session."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .. import sdk
from ..elicitation.attribution import on_behalf_of
from ..elicitation.interrupts import with_defaults
from .wire import EXCHANGE, Exchange, Wire

logger = logging.getLogger(__name__)

_NOBODY_TO_ASK = (
    "The tool has a question, and nobody could be asked. That needs a checkpointer, or an "
    "on_elicitation callback."
)


class ElicitationHandler:
    """Turns an elicitation into an interrupt if its run can pause, or else asks the callback.

    Args:
        server: The server's name, for the log.
        wire: The session's messages.
        callback: The application's function that asks a person, if it has one.
        is_one_stream: True if the messages of all calls come on one stream, as on stdio.
    """

    def __init__(
        self,
        server: str,
        wire: Wire,
        callback: Callable[..., Awaitable[Any]] | None,
        *,
        is_one_stream: bool,
    ) -> None:
        self._server, self._wire, self._callback = server, wire, callback
        self._is_one_stream = is_one_stream
        self.pending = 0

    async def on_elicitation(self, context: Any, request: Any) -> Any:
        """Answer the SDK. Under protocol 2026-07-28, an error answer ends the call."""
        exchange = EXCHANGE.get()
        caller = exchange.caller if exchange else self._wire.callers.take_caller(context.request_id)
        if exchange and caller and caller.can_pause:
            exchange.is_paused = True
        elif self._callback:
            is_sure = caller is not None and not self._is_one_stream
            waiting = [e for e in self._wire.waiting.values() if e.caller is caller or not is_sure]
            try:
                with self._waiting_for_person([exchange] if exchange else waiting):
                    answer = await on_behalf_of(caller, self._callback, context, request)
                return _completed(answer, request)
            except Exception:
                logger.exception("The elicitation callback failed for MCP server %r.", self._server)
        return sdk.types.ErrorData(code=-32600, message=_NOBODY_TO_ASK)

    @contextmanager
    def _waiting_for_person(self, exchanges: list[Exchange]) -> Iterator[None]:
        """Pause the timeouts of the calls that may be waiting for the person."""
        self.pending += 1
        try:
            with ExitStack() as stack:
                for exchange in exchanges:
                    stack.enter_context(exchange.deadline.stopped())
                yield
        finally:
            self.pending -= 1


def _completed(answer: Any, request: Any) -> Any:
    """Return the answer, with the form's defaults for the fields that were left out."""
    schema = request.model_dump(by_alias=True).get("requestedSchema")
    if schema and getattr(answer, "action", None) == "accept":
        return answer.model_copy(update={"content": with_defaults(answer.content, schema)})
    return answer
