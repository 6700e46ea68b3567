"""Sending a call that may pause its run, so that no round of it is sent twice."""

import json
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from pydantic_core import to_jsonable_python

from ...digests import digest
from .. import sdk
from .attribution import Call
from .pausing import Pausing
from .questions import Answers, Questions, answer_type


class Rounds:
    """Sends the requests that the interceptors make of one call by the model.

    A resumed run calls the tool, and so the interceptors, again. They may then give other
    arguments, such as a new trace id, so a paused request is not recognised by those.

    Args:
        send: Takes a request to the server.
        pausing: The way to pause the run.
        call_id: The id of the model's call.
        server: The server's name.
        arguments: The call's arguments before the interceptors.
        is_id_unique: True if the id alone tells the call from the others of its turn.
        is_sync: True if the graph runs synchronously.
    """

    def __init__(
        self,
        send: Callable[[Call], Awaitable[Any]],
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
        # An interceptor may make several requests. A retry takes the number of the one that failed.
        self._numbers: set[tuple[str, int]] = set()

    async def send(self, call: Call) -> Any:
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

    async def _send_or_pause(self, call: Call, number: int) -> Any:
        # Stored threads may also know a request by the arguments with which it was sent.
        keys = [self._key(call.tool, self._arguments, number), self._key(call.tool, call.arguments)]
        async with self._pausing.open(keys, answer_type, self._is_sync) as work:
            if work.has_paused:
                notes, answer = work.resume()
                call.caller.has_begun = True
                # A server may accept its state only with the arguments that it first got.
                call = call._replace(
                    arguments=notes.get("arguments", call.arguments),
                    answers=Answers(answer.as_sent(), notes["place"]),
                )
            result = await self._send(call)
            if isinstance(result, Questions):
                arguments = to_jsonable_python(call.arguments)
                work.pause(
                    result.as_interrupt(call.caller.name), place=result.state, arguments=arguments
                )
            return result

    def _key(self, *facts: object) -> str:
        text = json.dumps([self._call_id, self._server, *facts], sort_keys=True, default=str)
        return digest(text, 24)
