"""What can go wrong with a server, in words that say what to do."""

from ..text import printable

_ADVICE = {
    401: "The server wants credentials, or other ones. Set the connection's headers or auth",
    403: "These credentials may not do that",
    404: "There is no MCP server at this URL. Check its path",
    405: "The URL does not take this transport. Check its path, and try the other of http and sse",
    413: "The request is too large. Send less",
    429: "There were too many requests. Try again later",
}


class Fault(ConnectionError):
    """Why a request got no answer.

    Args:
        message: The cause.
        maybe_run: Whether the server may have acted on the request.
        ends_session: Whether further requests need a new session.
        status: The HTTP status, if there was one.
    """

    def __init__(
        self,
        message: str,
        *,
        maybe_run: bool = False,
        ends_session: bool = False,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.maybe_run = maybe_run
        self.ends_session = ends_session
        self.status = status


class SessionExpired(Fault):
    def __init__(self) -> None:
        super().__init__("the session has expired", ends_session=True)


class SignInNeeded(Fault):
    def __init__(self, message: str) -> None:
        super().__init__(message, status=401)


class ServerError(ConnectionError):
    """Why a server is not working. The message is free of secrets."""

    status: int | None = None
    needs_sign_in = False


class Refusal(Exception):
    """A server's own error in answer to a request."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def http_fault(status: int, reason: str, said: str, sign_in: str | None = None) -> Fault:
    """`sign_in` says how to get other credentials, if the connection can take any."""
    advice = (sign_in if status == 401 else None) or _ADVICE.get(status)
    parts = [f"HTTP {status} {reason}".strip(), said[:300].rstrip("."), advice]
    return Fault(". ".join(filter(None, parts)), maybe_run=status >= 500, status=status)


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """One line on an error, some of which have no message of their own."""
    error = innermost(error)
    if isinstance(error, Fault | ServerError | Refusal):
        return printable(str(error))
    return printable(f"{type(error).__name__}: {error}".removesuffix(": "))
