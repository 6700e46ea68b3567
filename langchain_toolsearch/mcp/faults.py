"""The ways in which a request to a server can fail, with messages that say what to do."""

import json
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

_VISIT_A_PAGE = -32042


class Challenge(NamedTuple):
    """What a server said about signing in when it refused a request's credentials."""

    url: str
    """The URL that refused the request, after any redirects."""
    scopes: tuple[str, ...] = ()
    lacks_scope: bool = False
    """True if the token was valid, but was not granted enough."""
    metadata_url: str | None = None
    """Where the server publishes its OAuth metadata."""


@dataclass(eq=False)
class Fault(ConnectionError):
    """Why a request got no answer. `Secrets.describe` turns it into text that is safe to show.

    Args:
        cause: What went wrong, in our words.
        said: The reason that the server gave, in its words.
        advice: What to do about it. This holds no secret.
        maybe_run: True if the server may have acted on the request.
        ends_session: True if further requests need a new session.
        needs_sign_in: True if signing in again would cure it.
        status: The HTTP status, if there was one.
        challenge: What the server asked for, if it refused the credentials.
    """

    cause: str
    _: KW_ONLY
    said: str = ""
    advice: str = ""
    maybe_run: bool = False
    ends_session: bool = False
    needs_sign_in: bool = False
    status: int | None = None
    challenge: Challenge | None = None

    def __str__(self) -> str:
        """The server's words are left out, since they may echo a secret."""
        return sentences(self.cause, self.advice)


@dataclass(eq=False)
class SessionExpired(Fault):
    """The server no longer knows the session."""

    cause: str = "the session has expired"
    _: KW_ONLY
    ends_session: bool = True


class Refusal(Exception):
    """A JSON-RPC error with which a server answered a request."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        pages = _pages_in(data) if code == _VISIT_A_PAGE else []
        details = json.dumps(data, ensure_ascii=False, default=str)
        self.said = message if pages or data in (None, "", {}) else f"{message} {details}"
        self.advice = sentences(*pages, "Then try again") if pages else ""


class ServerError(ConnectionError):
    """Why a server is not working. The message is free of secrets."""

    status: int | None = None
    needs_sign_in = False
    challenge: Challenge | None = None


def sentences(*parts: str) -> str:
    """Join the parts that are not empty, with one full stop between each two."""
    return ". ".join(part.rstrip(". ") for part in parts if part)


def innermost(error: BaseException) -> BaseException:
    """Return the first real error inside any exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _pages_in(data: Any) -> list[str]:
    """Describe each page that the user must visit before the server will take the call."""
    listed = data.get("elicitations") if isinstance(data, dict) else None
    return [
        f"Ask the user to open {page['url']} ({page.get('message') or 'the server needs that'})"
        for page in (listed if isinstance(listed, list) else ())
        if isinstance(page, dict) and page.get("url")
    ]
