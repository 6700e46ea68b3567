"""Requests to a sign-in service, which OAuth calls the authorization server.

We send them ourselves because the SDKs' flows differ by release in what they accept and check,
and none lets a refresh run beside other requests.
"""

import asyncio
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError

from ...config import Connection
from ...faults import Fault
from ...http_client import (
    as_words,
    following_redirects,
    json_object,
    new_client,
    origin_of,
    read_text,
)
from ...sdk import httpx
from ..redaction import Secrets

TIMEOUT = 20.0

_HEADERS = {
    # Without these headers, some services answer with a form, and some firewalls refuse us.
    "Accept": "application/json",
    "User-Agent": f"langchain-toolsearch/{version('langchain-toolsearch')}",
}
_PASSING_ERRORS = ("temporarily_unavailable", "server_error", "slow_down")
_SECRET_FIELDS = ("code", "code_verifier", "client_secret", "refresh_token")


class Reply(NamedTuple):
    status: int
    fields: dict[str, Any]
    """The body's fields, whether it came as JSON or as a form."""
    text: str

    @property
    def is_refusal(self) -> bool:
        """True for an error status, and for the `error` that some services send with 200."""
        return self.status >= 400 or bool(self.fields.get("error"))

    @property
    def is_outage(self) -> bool:
        """True if the same request may succeed later."""
        is_busy = self.status >= 500 or self.status in (408, 429)
        return is_busy or self.fields.get("error") in _PASSING_ERRORS

    @property
    def reason(self) -> str:
        """The service's own words for a refusal."""
        named = [self.fields.get(key) for key in ("error", "error_description")]
        said = ": ".join(map(str, filter(None, named))) or as_words(self.text)
        return f"HTTP {self.status} {said}".strip()


class TokenRequest(BaseModel):
    """The part of a request for tokens that says who the client is. It is stored for refreshes."""

    url: str
    form: dict[str, str]
    headers: dict[str, str]


class Issued(BaseModel):
    """New tokens. Their `token_type` is not read, since Slack calls its bearer tokens `user`."""

    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None
    scope: Any = None

    @classmethod
    def of(cls, reply: Reply) -> "Issued":
        try:
            return cls.model_validate(reply.fields)
        except ValidationError:
            # Pydantic's message would quote the tokens.
            raise Fault("its sign-in service gave an answer with no usable token") from None


class Service:
    """Sends the requests for one connection's sign-in, and learns the secrets in them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.secrets = Secrets(connection)

    async def request(
        self, method: str, url: str, headers: dict[str, str] | None = None, **body: Any
    ) -> Reply:
        """Send one request. Raises `Fault` if no answer comes."""
        try:
            # A gateway in front of the server wants the entry's headers, and nobody else gets them.
            is_own = origin_of(url) == origin_of(self._connection["url"])
            own = self._connection.get("headers") if is_own else None
            async with asyncio.timeout(TIMEOUT), new_client(url, timeout=None) as client:
                for more in (_HEADERS, own, headers):
                    client.headers.update(more)
                request = client.build_request(method, url, **body)
                response = await following_redirects(partial(client.send, stream=True), request)
                text = await read_text(response)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            cause = f"its sign-in service at {url} gave no answer ({type(error).__name__})"
            raise Fault(cause, advice="Try again later") from None
        is_form = text.partition("=")[0].isidentifier()
        fields = dict(parse_qsl(text.strip())) if is_form else json_object(text)
        return Reply(response.status_code, fields, text)

    async def request_tokens(self, request: TokenRequest, **grant: str) -> Reply:
        form = request.form | grant
        hidden = {f"secret {name}": form[name] for name in _SECRET_FIELDS if name in form}
        self.secrets.add({"headers": request.headers | hidden})
        return await self.request("POST", request.url, request.headers, data=form)
