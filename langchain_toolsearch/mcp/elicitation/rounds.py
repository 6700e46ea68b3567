"""Sending a call that may pause its run, so that no round of it is sent twice.

A round is one request. Each elicitation ends a round, and the person's answer starts the next.
"""

import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from pydantic_core import to_jsonable_python

from ...digests import digest
from .. import sdk
from .attribution import ServerCall
from .interrupts import InputRequired, InputResponses, answer_type
from .pausing import Pausing


class Rounds:
    """Sends the requests that the interceptors make for one tool call.

    A resumed run calls the tool, and so the interceptors, again. They may then give other
    arguments, such as a new trace id, so a paused request is not recognised by those.

    Args:
        send: Takes a request to the server.
        pausing: Pauses and resumes the run.
        call_id: The id of the model's call.
        server: The server's name.
        arguments: The call's arguments before the interceptors.
        is_id_unique: True if the id alone tells the call from the others of its turn.
        is_sync: True if the graph runs synchronously.
    """

    def __init__(
        self,
        send: Callable[[ServerCall], Awaitable[Any]],
        pausing: Pausing,
        *,
        call_id: str | None,
        server: str,
        arguments: dict[str, Any],
        is_id_unique: bool,
        is_sync: bool,
    ) -> None:
        self._send, self._pausing, self._is_sync = send, pausing, is_sync
        self._call_id, self._server = call_id, server
        self._arguments = None if is_id_unique else arguments
        # An interceptor may make several requests. A retry reuses the failed request's number.
        self._numbers: set[tuple[str, int]] = set()

    async def send(self, call: ServerCall) -> Any:
        """Return the result, or pause the run. After a pause, only the next round is sent."""
        number = next((call.tool, n) for n in count() if (call.tool, n) not in self._numbers)
        self._numbers.add(number)
        has_failed = True
        try:
            result = await self._send_or_pause(call, number[1])
            has_failed = sdk.is_error(result)
            return result
        finally:
            if has_failed:
                self._numbers.discard(number)

    async def _send_or_pause(self, call: ServerCall, number: int) -> Any:
        # Stored threads may also know a request by the arguments with which it was sent.
        keys = [self._key(call.tool, self._arguments, number), self._key(call.tool, call.arguments)]
        async with self._pausing.open(keys, answer_type, self._is_sync) as work:
            if work.has_paused:
                notes, answer = work.resume()
                call.caller.has_begun = True
                # A server may accept its state only with the arguments that it first got.
                call = call._replace(
                    arguments=notes.get("arguments", call.arguments),
                    answers=InputResponses(answer.as_sent(), notes["place"]),
                )
            result = await self._send(call)
            if isinstance(result, InputRequired):
                arguments = to_jsonable_python(call.arguments)
                work.pause(
                    result.as_interrupt(call.caller.name), place=result.state, arguments=arguments
                )
            return result

    def _key(self, *facts: object) -> str:
        text = json.dumps([self._call_id, self._server, *facts], sort_keys=True, default=str)
        return digest(text, 24)
