"""Using the tokens that `login` has stored, and refreshing them."""

import asyncio
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ....errors import ConfigError
from ....waiting import start_in_thread
from ...config import HTTP_TRANSPORTS, Connection
from ...config.oauth import OAUTH, OAuthSettings
from ...faults import Fault, sentences
from ..credentials import KEY, Headers
from .service import Issued, Service
from .token_store import Tokens, TokenStore

# After an outage of the sign-in service, only a rejected token is refreshed for this long.
_REST = 60.0


class StoredCredentials:
    """Reads the tokens for each request, so that `login` and `logout` reach a running program."""

    rejections: tuple[int, ...] = (401,)

    def __init__(self, server: str, connection: Connection) -> None:
        self._connection = connection
        self._store = TokenStore(server, connection["url"])
        name = subprocess.list2cmdline([server]) if sys.platform == "win32" else shlex.quote(server)
        self._sign_in = f"Sign in again with `langchain-toolsearch login FILE {name}`"
        self._refreshing: Future[Tokens | None] | None = None
        self._rest_until = 0.0

    async def current(self) -> Headers:
        tokens = await self._read()
        if tokens and tokens.is_due and time.monotonic() > self._rest_until:
            try:
                tokens = await self._refreshed(tokens)
            except Fault:
                # The access token may still be good.
                self._rest_until = time.monotonic() + _REST
        return tokens.headers if tokens else {}

    async def renewed(self, rejected: Headers) -> Headers:
        tokens = await self._read()
        if tokens and tokens.headers == rejected:
            tokens = await self._refreshed(tokens)
        return tokens.headers if tokens else {}

    async def advised(self, fault: Fault) -> Fault:
        if not (challenge := fault.challenge):
            return fault
        if not challenge.lacks_scope:
            advice = f"{self._sign_in}, or set the entry's headers"
            return replace(fault, advice=advice, needs_sign_in=True)
        tokens, settings = await self._read(), self._connection.get(OAUTH)
        if challenge.scopes and tokens and {*challenge.scopes} <= {*tokens.granted}:
            advice = "The sign-in was granted that already, so ask the server's owner"
            return replace(fault, advice=sentences(fault.advice, advice))
        if isinstance(settings, OAuthSettings) and settings.scopes_are_a_limit:
            advice = f'Make sure that the entry\'s "oauth.scopes" has it. {self._sign_in}'
        else:
            with self._storage_errors():
                await asyncio.to_thread(self._store.note_demand, challenge.scopes)
            advice = self._sign_in
        return replace(fault, advice=sentences(fault.advice, advice), needs_sign_in=True)

    async def _read(self) -> Tokens | None:
        with self._storage_errors():
            return await asyncio.to_thread(lambda: self._store.file.read())

    async def _refreshed(self, stale: Tokens) -> Tokens | None:
        """Refresh once for all the requests that are waiting."""
        if not stale.refresh_token:
            return stale
        if self._refreshing is None or self._refreshing.done():
            # The refresh has its own thread, so that waiting for the file lock holds up no server.
            # No cancellation or exit can then lose a token that has just replaced the old one.
            self._refreshing = start_in_thread(self._refresh(stale), daemon=False)
        with self._storage_errors():
            return await asyncio.shield(asyncio.wrap_future(self._refreshing))

    async def _refresh(self, stale: Tokens) -> Tokens | None:
        file, service = self._store.file, Service(self._connection)
        with file.locked():
            if (tokens := file.read()) != stale:
                # Another process has refreshed them, or the person has signed in or out.
                return tokens
            grant = {"grant_type": "refresh_token", "refresh_token": stale.refresh_token or ""}
            reply = await service.request_tokens(stale.refresh, **grant)
            if reply.is_outage:
                said = service.secrets.hide_in(reply.reason)
                cause = "its sign-in service gave no new token"
                raise Fault(cause, said=said, advice="Try again later")
            if reply.is_refusal:
                # The refusal may be temporary, so we keep the tokens and retry at the next 401.
                tokens = stale.model_copy(update={"renew_at": None})
            else:
                tokens = stale.refreshed(Issued.of(reply))
            file.write(tokens)
            return tokens

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise replace(fault, advice=self._sign_in) if fault.needs_sign_in else fault from None
        except OSError as error:
            raise Fault(f"its stored tokens cannot be used ({error})") from None


def takes_sign_in(connection: Connection) -> bool:
    """True if the connection is over HTTP, and has no credentials that a token would replace."""
    has_own = "authorization" in map(str.lower, connection.get("headers") or ())
    if connection["transport"] not in HTTP_TRANSPORTS or has_own:
        return False
    return "@" not in connection["url"].split("/")[2]


def with_stored_tokens(connections: Mapping[str, Connection | ConfigError]) -> dict[str, Any]:
    """Return a file's connections, with `StoredCredentials` for each that can use them."""
    return {
        name: {**each, KEY: StoredCredentials(name, each)}
        if not isinstance(each, ConfigError) and takes_sign_in(each)
        else each
        for name, each in connections.items()
    }
