"""Reading an HTTP error response: the server's reason, and what it asks of the credentials."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from ..faults import Challenge, Fault, Refusal
from ..http_client import as_words, json_object, read_text
from .framing import decode_safely

_ADVICE = {
    401: "The server wants credentials, or other ones. Set the connection's headers or auth",
    403: "These credentials may not do that",
    404: "There is no MCP server at this URL. Check its path",
    405: "The URL does not take this transport. Check its path, and try the other of http and sse",
    413: "The request is too large. Send less",
    429: "There were too many requests. Try again later",
}
_PARAMETER = re.compile(r'(?<![\w-])([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,"]*))')
# The characters that RFC 6749 allows in a scope.
_SCOPE = re.compile(r"[!#-\[\]-~]{1,200}")


class HttpError(NamedTuple):
    fault: Fault
    rpc_error: dict[str, Any] | None
    """The JSON-RPC error in the body, if it has one."""
    answered_id: Any
    """The id of the request that this JSON-RPC error answers."""


async def read_error(response: Any) -> HttpError:
    """Read and close a response whose status is 400 or above."""
    status, text = response.status_code, decode_safely((await read_text(response)).encode())
    body = json_object(text)
    header = response.headers.get("www-authenticate", "")
    asked = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(header)}
    fault = Fault(
        f"HTTP {status} {response.reason_phrase}".strip(),
        said=as_words(text) or asked.get("error_description", ""),
        advice=_ADVICE.get(status, ""),
        maybe_run=status >= 500,
        status=status,
        challenge=_challenge(response, body | asked),
    )
    if fault.challenge and fault.challenge.lacks_scope:
        scopes = " ".join(fault.challenge.scopes)
        fault.cause += ": the token lacks a scope"
        fault.advice = f"It needs the scope {scopes}" if scopes else ""
    error = body.get("error")
    if not (isinstance(error, dict) and type(error.get("code")) is int):
        return HttpError(fault, None, None)
    error = {**error, "message": str(error.get("message", ""))}
    refusal = Refusal(error["code"], error["message"], error.get("data"))
    fault.said = " ".join(filter(None, [refusal.said, refusal.advice]))
    if status == 404 and body.get("id") is not None:
        fault.advice = ""
    return HttpError(fault, error, body.get("id"))


def retry_after(response: Any) -> float | None:
    """Return the seconds that the `Retry-After` header asks us to wait, if there is one."""
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None


def _challenge(response: Any, fields: dict[str, Any]) -> Challenge | None:
    lacks_scope = response.status_code in (401, 403) and fields.get("error") == "insufficient_scope"
    if response.status_code != 401 and not lacks_scope:
        return None
    scopes = tuple(filter(_SCOPE.fullmatch, str(fields.get("scope") or "").split()))
    metadata_url = str(fields.get("resource_metadata") or "") or None
    return Challenge(str(response.url), scopes, lacks_scope, metadata_url)
