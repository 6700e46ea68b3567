"""What is known of one user at one server."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from ..auth.credentials import Headers, UserCredentials
from ..supervisor import Server
from .user_listing import UserListing

SHARED = None
"""The user id that stands for a server's shared connection."""


@dataclass(eq=False)
class Account:
    """One user's credentials for one server, their connection, and what it lists for them."""

    user: Hashable
    name: str
    credentials: UserCredentials | None = None
    version: int = 0
    """Grows each time that the application gives other credentials."""
    uses_shared: bool = False
    """True if the application gives this user the shared connection."""
    is_signed_out: bool = False
    refused_until: float = 0.0
    """The credentials that the server refused are not sent again before this time."""
    server: Server | None = None
    failure: str | None = None
    """Why the latest attempt to connect or to list has failed."""
    listing: UserListing | None = None
    """The user's tools. They outlast the connection, so that a search need not open one."""
    listed_version: int = -1
    """The version of the credentials with which the listing was made."""
    fresh_until: float = 0.0
    """While there is no connection, a search trusts the listing until this time."""
    was_evicted: bool = False
    """True if the pool closed a session that had served a call, and no call has come since."""

    @property
    def headers(self) -> Headers | None:
        return self.credentials.headers if self.credentials else None

    @property
    def is_down(self) -> bool:
        return self.server.is_down if self.server else self.failure is not None

    @property
    def has_expired(self) -> bool:
        """True if a search must list the tools again."""
        return self.server.is_stale if self.server else time.monotonic() >= self.fresh_until

    @property
    def has_session_state(self) -> bool:
        """True if the server may keep something from this user's calls in the open session."""
        session = self.server.session if self.server else None
        return bool(session and session.is_open and session.was_called and session.is_stateful)

    def sign_out(self) -> None:
        self.is_signed_out, self.listing, self.listed_version = True, None, -1
