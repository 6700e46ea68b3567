"""One server's tokens, in a file that only its owner can read."""

import asyncio
import hashlib
import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock
from platformdirs import user_state_path
from pydantic import BaseModel, ValidationError

from ....errors import ConfigError
from ...config import HTTP_TRANSPORTS, Connection
from ...faults import Fault, SignInNeeded
from ...sdk import httpx
from ..credentials import KEY, Headers

_TIMEOUT = 20.0
_LONGEST_MARGIN = 30.0


class Refresh(BaseModel):
    """The request for new tokens, but for the refresh token."""

    url: str
    form: dict[str, str]
    headers: dict[str, str]


class Issued(BaseModel):
    """An authorization server's answer."""

    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None


class Tokens(BaseModel):
    format: Literal[1] = 1
    access_token: str
    refresh_token: str | None
    renew_at: float | None
    refresh: Refresh

    @classmethod
    def of(cls, issued: Issued, refresh: Refresh, earlier: str | None = None) -> Self:
        life = issued.expires_in
        return cls(
            access_token=issued.access_token,
            refresh_token=issued.refresh_token or earlier,
            renew_at=time.time() + life - min(life / 10, _LONGEST_MARGIN) if life else None,
            refresh=refresh,
        )

    @property
    def headers(self) -> Headers:
        return {"Authorization": f"Bearer {self.access_token}"}


class TokenFile:
    def __init__(self, url: str) -> None:
        # A URL may hold a secret.
        name = hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()
        self.path = user_state_path("langchain-toolsearch") / "tokens" / f"{name}.json"

    def read(self) -> Tokens | None:
        try:
            return Tokens.model_validate_json(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, tokens: Tokens) -> None:
        """Under `locked`."""
        handle, draft = tempfile.mkstemp(dir=self.path.parent)
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(tokens.model_dump_json())
                file.flush()
                os.fsync(handle)
            Path(draft).replace(self.path)
        finally:
            Path(draft).unlink(missing_ok=True)

    def remove(self) -> bool:
        """Whether there were any."""
        if not self.path.exists():
            return False
        with self.locked():
            self.path.unlink(missing_ok=True)
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Among processes too, since a refresh token may be good for one use."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.parent.chmod(0o700)
        with FileLock(self.path.with_suffix(".lock"), timeout=3 * _TIMEOUT, mode=0o600):
            yield


class StoredCredentials:
    """Read for each request, so that `login` and `logout` reach a program that is running."""

    rejections: tuple[int, ...] = (401,)

    def __init__(self, server: str, url: str) -> None:
        self._file = TokenFile(url)
        command = f"langchain-toolsearch login FILE {shlex.quote(server)}"
        self.advice = f"Sign in again with `{command}`, or set the entry's headers"

    async def current(self) -> Headers:
        return await asyncio.to_thread(self._headers, None)

    async def renewed(self, rejected: Headers) -> Headers:
        # In a thread, where no cancellation can lose a token that has replaced the last.
        return await asyncio.to_thread(self._headers, rejected)

    def _headers(self, rejected: Headers | None) -> Headers:
        def is_due(tokens: Tokens) -> bool:
            is_old = tokens.renew_at is not None and tokens.renew_at < time.time()
            return bool(tokens.refresh_token) and (is_old or tokens.headers == rejected)

        try:
            if (tokens := self._file.read()) and is_due(tokens):
                with self._file.locked():
                    if (tokens := self._file.read()) and is_due(tokens):
                        tokens = self._refreshed(tokens, must=rejected is not None)
        except ValidationError:
            cause = "its stored tokens are damaged, or from a later release"
            raise SignInNeeded(f"{cause}. {self.advice}") from None
        except Fault:
            raise
        except OSError as error:
            raise Fault(f"its stored tokens cannot be used ({error})") from None
        return tokens.headers if tokens else {}

    def _refreshed(self, tokens: Tokens, *, must: bool) -> Tokens:
        refresh = tokens.refresh
        form = refresh.form | {"grant_type": "refresh_token", "refresh_token": tokens.refresh_token}
        headers = refresh.headers | {"Accept": "application/json"}
        try:
            response = httpx.post(refresh.url, data=form, headers=headers, timeout=_TIMEOUT)
            if response.status_code in (400, 401):
                # It is kept, since the fault may pass. It is tried again at the next rejection.
                new = tokens.model_copy(update={"renew_at": None})
            else:
                issued = Issued.model_validate_json(response.raise_for_status().content)
                new = Tokens.of(issued, refresh, tokens.refresh_token)
        except (httpx.HTTPError, ValidationError) as error:
            if not must:
                return tokens
            cause = f"its sign-in service gave no new token ({type(error).__name__})"
            raise Fault(f"{cause}. Try again later") from None
        self._file.write(new)
        return new


def takes_sign_in(connection: Connection) -> bool:
    """Whether it is over HTTP, and has no credentials that a token would replace."""
    has_own = "authorization" in map(str.lower, connection.get("headers") or ())
    if connection["transport"] not in HTTP_TRANSPORTS or has_own:
        return False
    return "@" not in connection["url"].split("/")[2]


def with_stored_tokens(connections: Mapping[str, Connection | ConfigError]) -> dict[str, Any]:
    return {
        name: {**each, KEY: StoredCredentials(name, each["url"])}
        if not isinstance(each, ConfigError) and takes_sign_in(each)
        else each
        for name, each in connections.items()
    }
