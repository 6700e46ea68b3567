"""The local page to which the browser returns after a person has signed in."""

import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ....errors import ConfigError
from ...http_client import is_loopback


class RedirectListener(ThreadingTCPServer):
    """Listens for the one request that carries our `state`.

    It is not an `HTTPServer`, whose look-up of the machine's name can take many seconds on macOS.
    """

    daemon_threads = True
    # On Windows this option would let us bind a port that another program is listening on.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, redirect_uri: str) -> None:
        parts = urlsplit(redirect_uri)
        host = parts.hostname or ""
        if parts.scheme != "http" or not is_loopback(host):
            raise ConfigError(
                'The "redirectUri" must start with http://localhost or http://127.0.0.1, since '
                "the browser has to return to this command."
            )
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        port = 80 if parts.port is None else parts.port
        try:
            super().__init__(("::1" if ":" in host else "127.0.0.1", port), _RedirectHandler)
        except OSError as error:
            raise ConfigError(
                f"Port {port} cannot be used ({error.strerror}). Close the program that has it, "
                "or give another port."
            ) from None
        if port == 0:
            netloc = f"{parts.netloc.rpartition(':')[0]}:{self.server_address[1]}"
            redirect_uri = parts._replace(netloc=netloc).geturl()
        self.redirect_uri = redirect_uri
        self.state = secrets.token_urlsafe(32)
        self.answer: Future[dict[str, str]] = Future()
        """Gets the query with which the browser returned."""


@contextmanager
def listening(redirect_uri: str) -> Iterator[RedirectListener]:
    with RedirectListener(redirect_uri) as callback:
        threading.Thread(target=callback.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield callback
        finally:
            callback.shutdown()


class _RedirectHandler(BaseHTTPRequestHandler):
    server: RedirectListener

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        is_ours = query.get("state") == self.server.state and not self.server.answer.done()
        self.send_response(200 if is_ours else 404)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        if is_ours:
            self.wfile.write(b"You can close this page, and go back to the terminal.")
            self.server.answer.set_result(query)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since the request holds the authorization code."""
