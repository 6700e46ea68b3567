"""The stdio transport, which runs a server as a subprocess.

The SDKs' own transports hide the process from us, and leave its helper processes running.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from .. import sdk
from ..config import Connection
from ..config.commands import server_environment
from ..faults import Fault
from .framing import LineBuffer, decode_safely, too_large
from .process import GRACE, process_tree
from .wire import Wire

_MAX_STDERR_LINE = 8_192
_LARGE = 2**20
_MESSAGE_START = re.compile(rb'\{\s*"')
_ID_AT_START = re.compile(rb'\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+)')
_ID_AT_END = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


@asynccontextmanager
async def running(
    connection: Connection, wire: Wire, on_stderr: Callable[[str], None], end: Callable[[str], None]
) -> AsyncIterator[None]:
    """Run the server and connect it to `wire`. Afterwards, end it and all that it started."""
    environment = server_environment(sdk.default_environment(), connection.get("env"))
    words = [connection["command"], *(connection.get("args") or ())]
    encoding = connection.get("encoding") or "utf-8"
    protocol = _ServerProcess(wire, encoding, on_stderr, end)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(protocol.close)
        tree = process_tree(protocol, [*map(os.fspath, words)], environment, connection.get("cwd"))
        process = await stack.enter_async_context(tree)
        stdin: Any = process.get_pipe_transport(0)

        async def transmit(item: Any) -> None:
            if not stdin.is_closing():
                stdin.write(f"{sdk.serialized(item)}\n".encode(encoding))

        wire.transmit = transmit
        try:
            yield
        finally:
            # The protocol asks a server to exit when its input ends.
            stdin.close()
            await asyncio.wait([protocol.exited], timeout=GRACE)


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
        self._process: Any = None
        self._reading = asyncio.create_task(self._read())

    async def close(self) -> None:
        """Stop reading, and close the pipes once the process has been ended."""
        self._reading.cancel()
        if self._process:
            await asyncio.wait([self.exited], timeout=GRACE)
            self._process.close()

    def connection_made(self, transport: Any) -> None:
        self._process = transport

    def pipe_data_received(self, fd: int, data: Any) -> None:
        # On Windows it is a bytearray.
        data = bytes(data)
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
        # A launcher may hand its pipes to the real server and exit. A helper may also keep them
        # open after the server has crashed.
        if self._process.get_returncode() or self._wire.has_answered:
            asyncio.get_running_loop().call_later(0.1, self._queue.put_nowait, "its process ended")

    async def _read(self) -> None:
        while not isinstance(item := await self._queue.get(), str):
            line, is_whole = item
            # Some servers print progress on stdout, with no line end before their message.
            start = _MESSAGE_START.search(line)
            line = line[start.start() :] if start else line
            if not is_whole:
                self._lost(line, too_large())
            elif start:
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
