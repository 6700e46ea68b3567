"""The tokens of a config file's entry, in a file that only its owner can read."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Self

from filelock import FileLock
from platformdirs import user_state_path
from pydantic import BaseModel, ValidationError

from ....digests import digest
from ....shared_files import when_free, write_atomically
from ...faults import Fault
from ..credentials import Headers
from .service import TIMEOUT, Issued, TokenRequest

_LONGEST_MARGIN = 30.0
_MOST_DEMANDED_SCOPES = 200


class Tokens(BaseModel):
    format: Literal[1] = 1
    access_token: str
    refresh_token: str | None
    renew_at: float | None
    refresh: TokenRequest
    scopes: list[str] = []
    """The scopes that the sign-in asked for."""
    granted: list[str] = []
    """The scopes that the service said it granted."""

    @classmethod
    def of(cls, issued: Issued, refresh: TokenRequest, scopes: Sequence[str]) -> Self:
        life = issued.expires_in
        return cls(
            access_token=issued.access_token,
            refresh_token=issued.refresh_token,
            renew_at=time.time() + life - min(life / 10, _LONGEST_MARGIN) if life else None,
            refresh=refresh,
            scopes=list(scopes),
            granted=re.findall(r"[^\s,]+", issued.scope) if isinstance(issued.scope, str) else [],
        )

    def refreshed(self, issued: Issued) -> Self:
        """Return the new tokens. If the service sent no new refresh token, the old one stays."""
        new = self.of(issued, self.refresh, self.scopes)
        new.refresh_token = new.refresh_token or self.refresh_token
        new.granted = new.granted or self.granted
        return new

    @property
    def headers(self) -> Headers:
        return {"Authorization": f"Bearer {self.access_token}"}

    @property
    def is_due(self) -> bool:
        """True if the access token is about to expire."""
        return self.renew_at is not None and self.renew_at < time.time()


class TokenFile:
    def __init__(self, key: str) -> None:
        # The name is a digest because a URL may hold a secret.
        self.path = user_state_path("langchain-toolsearch") / "tokens" / f"{digest(key)}.json"

    def read(self) -> Tokens | None:
        try:
            return Tokens.model_validate_json(when_free(self.path.read_bytes))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            cause = "its stored tokens are damaged, or from a later release"
            raise Fault(cause, needs_sign_in=True, status=401) from None

    def write(self, tokens: Tokens) -> None:
        """Replace the file in one step. The caller must hold `locked`."""
        write_atomically(self.path, tokens.model_dump_json(), 0o600)

    def remove(self) -> None:
        if self.path.exists():
            with self.locked():
                when_free(lambda: self.path.unlink(missing_ok=True))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes out, since a refresh token may be good for one use."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.parent.chmod(0o700)
        with FileLock(self.path.with_suffix(".lock"), timeout=3 * TIMEOUT, mode=0o600):
            yield


class TokenStore:
    """What is stored for one entry, which is known by its name and its URL.

    Tokens may also be stored under a URL alone. They serve every entry with that URL until the
    entry signs in or out. They are not copied, since a refresh would make the other copies invalid.
    """

    def __init__(self, server: str, url: str) -> None:
        self._own, self._of_url = TokenFile(json.dumps([server, url])), TokenFile(url)
        self._scopes = self._own.path.with_suffix(".scopes")
        self._signed_out = self._own.path.with_suffix(".signed-out")

    @property
    def uses_tokens_of_url(self) -> bool:
        has_own_state = self._own.path.exists() or self._signed_out.exists()
        return not has_own_state and self._of_url.path.exists()

    @property
    def file(self) -> TokenFile:
        return self._of_url if self.uses_tokens_of_url else self._own

    def save(self, tokens: Tokens) -> None:
        with self._own.locked():
            self._own.write(tokens)

    def clear(self, others: Iterable["TokenStore"]) -> bool:
        """Sign out this entry, but no other with its URL. Returns False if it had no tokens."""
        had_tokens = self.file.path.exists()
        if any(other.uses_tokens_of_url for other in others):
            self._signed_out.touch()
        else:
            self._of_url.remove()
        self._own.remove()
        self._scopes.unlink(missing_ok=True)
        return had_tokens

    def demanded_scopes(self) -> list[str]:
        """Return the scopes that the server has refused requests for."""
        return self._scopes.read_text("ascii", "ignore").split() if self._scopes.exists() else []

    def note_demand(self, scopes: Iterable[str]) -> None:
        """Remember scopes for the next sign-in."""
        known = self.demanded_scopes()
        if new := [s for s in scopes if s not in known][
            : max(_MOST_DEMANDED_SCOPES - len(known), 0)
        ]:
            self._scopes.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._scopes.open("a", encoding="ascii") as file:
                print(*new, file=file)
