"""Credentials that can change while a connection is open."""

import asyncio
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from ...waiting import in_thread
from ..faults import Fault, sentences
from ..loop import UserLoop

logger = logging.getLogger(__name__)

KEY = "_credentials"
"""The key under which a connection holds its `Credentials`."""
ASK_TO_SIGN_IN = "Ask the user to sign in again"

Headers = dict[str, str]
Given = Mapping[str, str] | None
CredentialsFunction = Callable[[Any, str], Given | Awaitable[Given]]


class Credentials(Protocol):
    """A source of the headers that authenticate a request."""

    rejections: tuple[int, ...]
    """The HTTP statuses after which new credentials are worth a try."""

    async def current(self) -> Headers: ...

    async def renewed(self, rejected: Headers) -> Headers:
        """Return new headers in place of rejected ones, or the same if there are no others."""

    async def advised(self, fault: Fault) -> Fault:
        """Return the server's refusal, with advice on how to sign in if that would help."""


class UserCredentials:
    """One user's headers for one server, which the application's function supplies."""

    rejections: tuple[int, ...] = (401, 403)

    def __init__(self, headers: Headers, ask: Callable[[], Awaitable[Headers | None]]) -> None:
        self.headers, self._ask = headers, ask
        self.are_withdrawn = False
        self._asking = asyncio.Lock()

    async def current(self) -> Headers:
        return self.headers

    async def renewed(self, rejected: Headers) -> Headers:
        async with self._asking:
            if self.headers == rejected:
                answer = await self._ask()
                # We keep the old headers, or the connection's shared credentials would take over.
                self.headers, self.are_withdrawn = answer or self.headers, not answer
        return self.headers

    async def advised(self, fault: Fault) -> Fault:
        if fault.status not in self.rejections:
            return fault
        if challenge := fault.challenge:
            advice = sentences(fault.advice if challenge.lacks_scope else "", ASK_TO_SIGN_IN)
            fault = replace(fault, advice=advice)
        return replace(fault, needs_sign_in=True)


async def asked_for(
    function: CredentialsFunction, user: Any, server: str, loop: UserLoop, timeout: float
) -> Headers | None:
    """Call the application's `credentials` function.

    It returns None for the shared connection, and no headers if the user has none or the function
    failed.
    """
    try:
        async with asyncio.timeout(timeout):
            ask = partial(function, user, server)
            answer: Any = ask() if inspect.iscoroutinefunction(function) else await in_thread(ask)
            if inspect.isawaitable(pending := answer):
                answer = await loop.running(lambda: pending, is_notice=False)()
    except Exception as error:
        # We log only the error's type, since its message may hold a token.
        place = traceback.extract_tb(error.__traceback__)[-1]
        logger.warning(
            "credentials= raised %s for MCP server %r (%s, line %s). The user must sign in.",
            *(type(error).__name__, server, place.filename, place.lineno),
        )
        return {}
    if answer is None:
        return None
    if not isinstance(answer, Mapping) or not all(isinstance(v, str) for v in answer.values()):
        raise TypeError(
            'credentials= must return headers as text, such as {"Authorization": "Bearer ..."}, '
            "or None for the shared connection."
        )
    return {name: value.strip() for name, value in answer.items()}
