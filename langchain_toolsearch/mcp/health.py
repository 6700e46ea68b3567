"""What the attempts to reach a server have shown, for `status()` and `errors`."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

from .auth.credentials import UserCredentials
from .faults import ServerError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerStatus:
    """One server's state, as of the latest attempt to reach it."""

    state: Literal["starting", "ready", "needs_sign_in", "failed"] = "starting"
    tool_count: int = 0
    """The number of tools in its latest listing."""
    error: str | None = None
    """Its last error, with secrets hidden. It stays after the server has recovered."""
    per_user: bool = False
    """True if it is reached as each user. It is then "starting" until a first user needs it."""


class Health:
    """Records the outcome of each listing. All users' connections to a server share one."""

    def __init__(self, name: str, *, per_user: bool = False) -> None:
        self._name, self._has_listed = name, False
        self.status = ServerStatus(per_user=per_user)
        self.error: Exception | None = None
        """Why the server is not working now."""

    def record_listing(self, tool_count: int) -> None:
        if self.error:
            logger.info("MCP server %r is back.", self._name)
        self.status = replace(self.status, state="ready", tool_count=tool_count)
        self.error, self._has_listed = None, True

    def record_failure(self, error: ServerError) -> None:
        if self.status.per_user and error.status in UserCredentials.rejections:
            # The server works, and one user's expired token is no news for an operator.
            logger.info("MCP server %r wants a user to sign in.", self._name)
            self.status = replace(
                self.status, state="ready" if self._has_listed else "needs_sign_in"
            )
            self.error = None
            return
        if not self.error:
            logger.warning("MCP server %r failed, and will be retried: %s", self._name, error)
        self._record(error, needs_sign_in=error.needs_sign_in or error.challenge is not None)

    def record_bad_entry(self, error: Exception) -> None:
        logger.warning("MCP server %r is not started: %s", self._name, error)
        self._record(error, needs_sign_in=False)

    def _record(self, error: Exception, *, needs_sign_in: bool) -> None:
        self.error = error
        self.status = replace(
            self.status, state="needs_sign_in" if needs_sign_in else "failed", error=str(error)
        )
