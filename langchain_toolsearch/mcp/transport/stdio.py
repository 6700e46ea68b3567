"""The stdio transport, which runs a server as a subprocess.

The SDKs' own transports hide the process from us, and leave its helper processes running.
"""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from .. import sdk
from ..config import Connection
from ..faults import Fault
from .framing import LineBuffer, decode_safely, too_large
from .wire import Wire

_GRACE = 2.0
_MAX_STDERR_LINE = 8_192
_LARGE = 2**20
_ID_AT_START = re.compile(rb'\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+)')
_ID_AT_END = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


@asynccontextmanager
async def running(
    connection: Connection, wire: Wire, on_stderr: Callable[[str], None], end: Callable[[str], None]
) -> AsyncIterator[None]:
    """Run the server and connect it to `wire`. Afterwards, end it and all that it started."""
    given = {name: _expanded(value) for name, value in (connection.get("env") or {}).items()}
    environment = sdk.default_environment() | given
    command, encoding = connection["command"], connection.get("encoding") or "utf-8"
    if os.name == "nt":
        command = shutil.which(command) or command
    child = _ServerProcess(wire, encoding, on_stderr, end)
    process, _ = await asyncio.get_running_loop().subprocess_exec(
        lambda: child,
        command,
        *(connection.get("args") or ()),
        env=environment,
        cwd=connection.get("cwd"),
        start_new_session=True,
    )
    stdin: Any = process.get_pipe_transport(0)

    async def transmit(item: Any) -> None:
        if not stdin.is_closing():
            stdin.write(f"{sdk.serialized(item)}\n".encode(encoding))

    wire.transmit = transmit
    reading = asyncio.create_task(child.read())
    try:
        yield
    finally:
        try:
            stdin.close()
            await asyncio.wait([child.exited], timeout=_GRACE)
            if _signal_all(process, signal.SIGTERM):
                await _until_all_are_gone(process)
        finally:
            _signal_all(process, getattr(signal, "SIGKILL", signal.SIGTERM))
            reading.cancel()
            await asyncio.wait([child.exited], timeout=_GRACE)
            process.close()


class _ServerProcess(asyncio.SubprocessProtocol):
    """Receives the output of a server's process, and notices its exit."""

    def __init__(
        self,
        wire: Wire,
        encoding: str,
        on_stderr: Callable[[str], None],
        end: Callable[[str], None],
    ) -> None:
        self._wire, self._encoding, self._on_stderr, self._end = wire, encoding, on_stderr, end
        self._lines, self._stderr = LineBuffer(), b""
        self._queue: asyncio.Queue[tuple[bytes, bool] | str] = asyncio.Queue()
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: Any) -> None:
        self._process = transport

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            for line in self._lines.feed(data):
                self._queue.put_nowait(line)
            return
        *lines, self._stderr = (self._stderr + data).split(b"\n")
        if len(self._stderr) > _MAX_STDERR_LINE:
            lines, self._stderr = [*lines, self._stderr], b""
        for text in filter(None, (each.decode(errors="replace").strip() for each in lines)):
            self._on_stderr(text)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.pipe_data_received(max(fd, 1), b"\n" if fd else b"")
        if fd == 1:
            self._queue.put_nowait("its process ended")

    def process_exited(self) -> None:
        self.exited.set_result(None)
        # A launcher may hand its pipes to the real server and go. A helper may also keep them
        # open after the server has crashed.
        if self._process.get_returncode() or self._wire.has_answered:
            asyncio.get_running_loop().call_later(0.1, self._queue.put_nowait, "its process ended")

    async def read(self) -> None:
        while not isinstance(item := await self._queue.get(), str):
            line, is_whole = item
            # Some servers print progress on stdout, with no line end before their message.
            start = line.find(b'{"')
            line = line[start:] if start > 0 else line
            if not is_whole:
                self._lost(line, too_large())
            elif line.lstrip().startswith(b"{"):
                await self._pass_on(line)
        self._end(item)

    async def _pass_on(self, line: bytes) -> None:
        def parse() -> Any:
            is_utf_8 = self._encoding.lower().replace("-", "") == "utf8"
            recoded = line if is_utf_8 else line.decode(self._encoding, "replace").encode()
            return sdk.parse(decode_safely(recoded))

        try:
            self._wire.deliver(await asyncio.to_thread(parse) if len(line) > _LARGE else parse())
        except ValueError as error:
            if b'"result"' in line or b'"error"' in line:
                is_deep = "recursion limit" in str(error)
                cause = "is nested too deeply to read" if is_deep else "is not a valid message"
                self._lost(line, Fault(f"its answer {cause}", maybe_run=True))

    def _lost(self, line: bytes, fault: Fault) -> None:
        """Fail the request that an unreadable line answers, if we can tell which that is."""
        if found := _ID_AT_START.match(line) or _ID_AT_END.search(line[-200:]):
            self._wire.fail(int(found[1]), fault)
        elif len(self._wire.waiting) == 1 and b'"jsonrpc"' in line:
            self._wire.fail(next(iter(self._wire.waiting)), fault)


def _signal_all(process: asyncio.SubprocessTransport, number: int) -> bool:
    """Signal the server and what it started. False if none of them is left."""
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.get_pid(), number)
            return True
        process.terminate()
    return False


async def _until_all_are_gone(process: asyncio.SubprocessTransport) -> None:
    for _ in range(20):
        await asyncio.sleep(_GRACE / 20)
        if not _signal_all(process, 0):
            return


def _expanded(value: str) -> str:
    """The adapters expand `${NAME}` in a child's environment, so connections may rely on it."""
    return re.sub(r"\$\{([^}]+)\}", lambda match: os.environ.get(match[1], match[0]), value)
