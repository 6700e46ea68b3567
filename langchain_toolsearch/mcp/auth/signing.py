"""Adding credentials to HTTP requests."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ..config import Connection
from ..faults import Fault
from .credentials import KEY, Credentials, Headers
from .redaction import Secrets

_FIXED = "_fixed_headers"


def with_headers(connection: Connection, headers: Mapping[str, Any]) -> Connection:
    """Return the connection with these headers, and without the credentials that they replace."""
    replaced = {name.lower() for name in headers}
    own = connection.get("headers") or {}
    kept = {name: value for name, value in own.items() if name.lower() not in replaced}
    changed = {**connection, "headers": {**kept, **headers}, _FIXED: replaced}
    if "authorization" in replaced:
        changed.pop("auth", None)
        # httpx turns a password in the URL into an Authorization header too.
        changed["url"] = re.sub(r"(?<=://)[^/?#]*@", "", changed["url"], count=1)
    return changed


def with_credentials(
    connection: Connection, first: Headers, credentials: Credentials
) -> Connection:
    return {**with_headers(connection, first), _FIXED: (), KEY: credentials}


class Signer:
    """Adds credentials to each request.

    A request whose credentials were rejected never ran, so it is sent once more with new ones.

    Args:
        connection: The connection, which may have no `Credentials`.
        secrets: Learns each new token, so that it is hidden.
        on_renewal: Called when a call needed new credentials, which may bring other tools.
    """

    def __init__(
        self, connection: Connection, secrets: Secrets, on_renewal: Callable[[], None]
    ) -> None:
        self._fixed = connection.get(_FIXED, ())
        is_replaced = "authorization" in self._fixed
        self._credentials: Credentials | None = None if is_replaced else connection.get(KEY)
        self._secrets, self._on_renewal = secrets, on_renewal
        self._last: Headers = {}
        self._accepted: Headers = {}

    @property
    def has_untried_credentials(self) -> bool:
        """True if the server has accepted other credentials on this session, and not the latest."""
        return bool(self._accepted) and self._accepted != self._last

    async def advised(self, fault: Fault) -> Fault:
        """Return the server's refusal, with advice on how to sign in if that would help."""
        return await self._credentials.advised(fault) if self._credentials else fault

    async def send(self, request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
        if not (credentials := self._credentials):
            return await send(request)

        async def signed_with(headers: Headers) -> Any:
            response = await send(self._signed(request, headers))
            self._accepted = headers if response.is_success else self._accepted
            return response

        response = await signed_with(headers := await credentials.current())
        if response.status_code not in credentials.rejections:
            return response
        try:
            renewed = await credentials.renewed(headers)
        except BaseException:
            await response.aclose()
            raise
        if renewed == headers:
            return response
        await response.aclose()
        response = await signed_with(renewed)
        if response.is_success and request.method == "POST" and b"tools/call" in request.content:
            self._on_renewal()
        return response

    def _signed(self, request: Any, headers: Headers) -> Any:
        if headers != self._last:
            self._last = headers
            self._secrets.add({"headers": headers})
        request.headers.update({k: v for k, v in headers.items() if k.lower() not in self._fixed})
        return request
