"""The HTTP rules that sessions and sign-in share: proxies, redirects and error bodies."""

import asyncio
import ipaddress
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from html.parser import HTMLParser
from typing import Any

from .faults import Fault
from .sdk import httpx

Send = Callable[[Any], Awaitable[Any]]

_MAX_REDIRECTS = 10
# After these statuses the request has not run. After 302 or 303 it may have.
_MOVED = (301, 307, 308)
_MAX_BODY = 2**20
_BODY_TIMEOUT = 5.0


def new_client(url: Any, **options: Any) -> Any:
    """Build a client for this URL's host. It obeys the proxy variables unless the host is local."""
    trust = (os.environ.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    is_local = is_loopback(httpx.URL(url).host)
    return httpx.AsyncClient(verify=_tls(*trust), trust_env=not is_local, **options)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def origin_of(url: Any) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def following_redirects(send: Send, request: Any) -> Any:
    """Send a request, and follow redirects within its origin. Any other redirect raises `Fault`.

    httpx would follow one to any host, and take along the body and headers such as an API key.
    """
    for _ in range(_MAX_REDIRECTS):
        response = await send(request)
        if (proposed := response.next_request) is None:
            return response
        await response.aclose()
        status = response.status_code
        is_safe = request.method != "POST" or status in _MOVED
        if not is_safe or (url := _within_origin(request.url, proposed.url)) is None:
            target = proposed.url.copy_with(userinfo=b"", query=None, fragment=None)
            advice = "If that is the server's address, use it as the URL"
            said = f"It redirects to {target}"
            raise Fault(
                f"HTTP {status}", said=said, advice=advice, maybe_run=not is_safe, status=status
            )
        headers = request.headers.copy()
        if "cookie" in proposed.headers:
            headers["cookie"] = proposed.headers["cookie"]
        options = {"content": request.content, "extensions": request.extensions}
        request = httpx.Request(request.method, url, headers=headers, **options)
    raise Fault(f"it redirects more than {_MAX_REDIRECTS} times", status=status)


async def read_text(response: Any) -> str:
    """Read and close a short response, such as an error. The rest of a long one is dropped."""
    body = bytearray()
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(_BODY_TIMEOUT):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _MAX_BODY:
                    break
    await response.aclose()
    return body.decode("utf-8-sig", errors="replace")


def json_object(text: str) -> dict[str, Any]:
    """Parse the text as a JSON object. Anything else gives an empty one."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def as_words(text: str) -> str:
    """Return the words of an error's body, without JSON's escapes or HTML's markup."""
    if fields := json_object(text):
        return json.dumps(fields, ensure_ascii=False)
    if not re.match(r"\s*<", text):
        return text.strip()
    page = _PageText()
    # Older releases of Python assert on a malformed declaration.
    with suppress(AssertionError):
        page.feed(text)
    return " ".join(dict.fromkeys(page.parts))


class _PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_data(self, data: str) -> None:
        if data.strip() and self.lasttag not in ("script", "style"):
            self.parts.append(data.strip())


def _within_origin(url: Any, target: Any) -> Any:
    """Return the URL to go to, or None if the target belongs to someone else."""
    is_same_site = url.host == target.host and url.port is None and target.port is None
    if origin_of(url) != origin_of(target) and not is_same_site:
        return None
    # Behind a proxy that ends TLS, a server writes http:// for itself. We keep to https.
    scheme = "https" if "https" in (url.scheme, target.scheme) else "http"
    return target.copy_with(scheme=scheme, userinfo=url.userinfo)


@cache
def _tls(*trust: str | None) -> Any:
    """Share one TLS context, since reading the certificates is the slowest part of connecting."""
    return httpx.create_ssl_context()
