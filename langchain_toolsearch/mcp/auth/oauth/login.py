"""Running the SDK's OAuth flow once. Nothing but the `login` command does."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata
from pydantic import ValidationError

from ... import sdk
from ...config import Connection
from ...faults import ServerError, describe, innermost
from ..redaction import Secrets
from .tokens import Issued, Refresh, TokenFile, Tokens

PATIENCE = 300.0
_TIMEOUT = 20.0


class App(NamedTuple):
    """An OAuth client that was registered by hand."""

    id: str
    secret: str | None


class _Memory:
    """The SDK's storage. The file is written only when the flow has succeeded."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.tokens: Any = None

    async def get_tokens(self) -> Any:
        return self.tokens

    async def set_tokens(self, tokens: Any) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> Any:
        return self.client

    async def set_client_info(self, client: Any) -> None:
        self.client = client


class _Return(ThreadingHTTPServer):
    """Where the browser is sent back to."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Page)
        self.state: str | None = None
        self.answer: Future[dict[str, str]] = Future()


class _Page(BaseHTTPRequestHandler):
    server: _Return

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        is_ours = self.server.state is not None and query.get("state") == self.server.state
        self.send_response(200 if is_ours else 404)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        if is_ours:
            self.wfile.write(b"You can close this page, and go back to the terminal.")
            self.server.state = None
            self.server.answer.set_result(query)

    def log_message(self, format: str, *args: Any) -> None:
        """The request holds the code."""


def sign_in(
    connection: Connection, show: Callable[[str], None], app: App | None, port: int
) -> None:
    """`show` takes the person to a URL. Raises `ServerError` if no tokens came of it."""
    # It logs each failure with a traceback, in which tokens may stand.
    logging.getLogger("mcp.client.auth").setLevel(logging.CRITICAL)
    try:
        back = _Return(port)
    except OSError as error:
        raise ValueError(f"Port {port} cannot be used ({error.strerror}). Give another.") from None
    threading.Thread(target=back.serve_forever, args=(0.05,), daemon=True).start()
    try:
        tokens = asyncio.run(_flow(connection, show, app, back))
    except Exception as error:
        is_malformed = isinstance(innermost(error), ValidationError) or "input_value" in str(error)
        cause = "it gave a malformed answer" if is_malformed else describe(error)[:400]
        if "Registration" in type(error).__name__:
            cause += ". If it has OAuth, register a client with it and pass --client-id and --port"
        raise ServerError(Secrets(connection).hide(cause)) from None
    finally:
        back.shutdown()
        back.server_close()
    file = TokenFile(connection["url"])
    with file.locked():
        file.write(tokens)


async def _flow(
    connection: Connection, show: Callable[[str], None], app: App | None, back: _Return
) -> Tokens:
    async def send_person(url: str) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ServerError("its sign-in page is not a web address")
        back.state = dict(parse_qsl(urlsplit(url).query))["state"]
        show(url)

    async def await_person() -> Any:
        with suppress(TimeoutError):
            answer = await asyncio.wait_for(asyncio.wrap_future(back.answer), PATIENCE)
            if "code" not in answer:
                reason = answer.get("error_description") or answer.get("error")
                raise ServerError(f"the sign-in was refused ({reason})")
            return sdk.authorization(answer)
        raise ServerError(f"nobody signed in within {PATIENCE:g} s")

    about: dict[str, Any] = {
        "client_name": "langchain-toolsearch",
        "redirect_uris": [f"http://127.0.0.1:{back.server_port}/callback"],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": "client_secret_post" if app and app.secret else "none",
    }
    known = app and OAuthClientInformationFull(client_id=app.id, client_secret=app.secret, **about)
    memory, url = _Memory(known), connection["url"]
    flow = OAuthClientProvider(url, OAuthClientMetadata(**about), memory, send_person, await_person)

    async def challenge(response: Any) -> None:
        """The flow starts at a 401, which a server that also serves strangers never sends."""
        if response.request is request and memory.tokens is None:
            response.status_code = 401

    async def limit(sent: Any) -> None:
        """The flow's own requests have no timeout."""
        sent.extensions["timeout"] = sdk.httpx.Timeout(_TIMEOUT).as_dict()

    hooks = {"request": [limit], "response": [challenge]}
    async with (
        asyncio.timeout(PATIENCE + 4 * _TIMEOUT),
        sdk.httpx.AsyncClient(event_hooks=hooks) as client,
    ):
        ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
        request = client.build_request("POST", url, json=ping, headers=connection.get("headers"))
        await client.send(request, auth=flow)
    return Tokens.of(Issued(**memory.tokens.model_dump()), _refresh_for(flow.context))


def _refresh_for(context: Any) -> Refresh:
    """The SDK's own refresh holds up every other request, and forgets its URL at a restart."""
    metadata, base = context.oauth_metadata, context.get_authorization_base_url(context.server_url)
    form = {"client_id": context.client_info.client_id}
    if context.should_include_resource_param(None):
        form["resource"] = context.get_resource_url()
    form, headers = context.prepare_token_auth(form, {})
    url = str(metadata.token_endpoint) if metadata else f"{base}/token"
    return Refresh(url=url, form=form, headers=headers)
