"""Opening a connection: the adapters' way, except that a child's stderr is ours to handle."""

import io
import os
import re
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, cast

from langchain_mcp_adapters.sessions import create_session
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from .config import Connection

_MAX_LINE = 8_192


def connect(
    connection: Connection, on_stderr: Callable[[str], None]
) -> AbstractAsyncContextManager[ClientSession]:
    if connection["transport"] == "stdio":
        return _stdio(connection, on_stderr)
    return create_session(cast("Any", dict(connection)))


def with_headers(connection: Connection, headers: dict[str, Any]) -> Connection:
    """The connection as another user. No credential of the same kind is left to compete."""
    replaced = {name.lower() for name in headers}
    own = connection.get("headers") or {}
    kept = {name: value for name, value in own.items() if name.lower() not in replaced}
    changed = {**connection, "headers": kept | headers}
    if "authorization" in replaced:
        changed.pop("auth", None)
        # httpx turns a password in the URL into an Authorization header too.
        changed["url"] = re.sub(r"(?<=://)[^/?#]*@", "", changed["url"], count=1)
    return changed


@asynccontextmanager
async def _stdio(
    connection: Connection, on_stderr: Callable[[str], None]
) -> AsyncIterator[ClientSession]:
    # The adapters hand the child our own stderr. There its text could drive the terminal or
    # show a secret, and the reason for a failed start would be lost to `errors`.
    options = {k: v for k, v in connection.items() if k not in ("transport", "session_kwargs")}
    if environment := options.get("env"):
        options["env"] = {name: _expanded(value) for name, value in environment.items()}
    parameters = StdioServerParameters(**options)
    reading, writing = os.pipe()
    threading.Thread(target=_relay, args=(reading, on_stderr), daemon=True).start()
    with io.TextIOWrapper(io.FileIO(writing, "w")) as stderr:
        async with (
            stdio_client(parameters, stderr) as streams,
            ClientSession(*streams, **connection["session_kwargs"]) as session,
        ):
            yield session


def _expanded(value: str) -> str:
    """The adapters expand `${NAME}` in a child's environment, so connections may rely on it."""
    return re.sub(r"\$\{([^}]+)\}", lambda match: os.environ.get(match[1], match[0]), value)


def _relay(descriptor: int, on_line: Callable[[str], None]) -> None:
    with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
        while line := pipe.readline(_MAX_LINE):
            if line.strip():
                on_line(line.strip())
