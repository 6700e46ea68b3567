"""Starting a server's process, and ending it together with every process that it started.

POSIX systems have process groups for that, and Windows has job objects.
"""

import asyncio
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from ..config.commands import find_program

GRACE = 2.0
"""The seconds that a process gets to end by itself, before each stronger signal."""


def batch_command_line(words: Sequence[str]) -> str:
    """Quote the words for cmd.exe, through which Windows runs launchers such as `npx.cmd`.

    Python quotes only for ordinary programs, so the `&` in a URL would start a second command.
    """
    if any(re.search(r"[\r\n]", word) for word in words):
        raise ValueError("a .cmd or .bat file cannot be given an argument of several lines")

    def quoted(word: str) -> str:
        if re.fullmatch(r"[\w@:./\\+-]+", word):
            return word
        # The program behind the launcher reads backslashes before a quote as escapes.
        escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
        return f'"{escaped}"'

    return " ".join(map(quoted, words))


if sys.platform == "win32":
    import ctypes
    import subprocess

    import win32api
    import win32con
    import win32job

    @asynccontextmanager
    async def process_tree(
        protocol: asyncio.SubprocessProtocol, words: Sequence[str], env: dict[str, str], cwd: Any
    ) -> AsyncIterator[asyncio.SubprocessTransport]:
        """Start a process. It and all its descendants end with the block, or with this process."""
        loop = asyncio.get_running_loop()
        if (program := await asyncio.to_thread(find_program, words[0], env)) is None:
            raise FileNotFoundError(f"there is no program {words[0]!r}")
        # It starts suspended, so that it can start nothing before it is in the job.
        flags = subprocess.CREATE_NO_WINDOW | win32con.CREATE_SUSPENDED
        options: dict[str, Any] = {"env": env, "cwd": cwd, "creationflags": flags}
        if program.lower().endswith((".cmd", ".bat")):
            line = batch_command_line([program, *words[1:]])
            process, _ = await loop.subprocess_shell(lambda: protocol, line, **options)
        else:
            process, _ = await loop.subprocess_exec(
                lambda: protocol, program, *words[1:], **options
            )
        job = win32job.CreateJobObject(None, "")
        try:
            _resume_inside(job, process.get_pid())
            yield process
        finally:
            win32job.TerminateJobObject(job, 1)
            job.Close()
            with suppress(OSError):
                process.kill()

    def _resume_inside(job: Any, pid: int) -> None:
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, kind, limits)
        handle = win32api.OpenProcess(win32con.PROCESS_ALL_ACCESS, False, pid)
        try:
            win32job.AssignProcessToJobObject(job, handle)
            # Python closes the handle of the first thread, which the documented call would need.
            if ctypes.windll.ntdll.NtResumeProcess(ctypes.c_void_p(int(handle))) < 0:
                raise OSError("Windows would not let its process run")
        finally:
            handle.Close()

else:

    @asynccontextmanager
    async def process_tree(
        protocol: asyncio.SubprocessProtocol, words: Sequence[str], env: dict[str, str], cwd: Any
    ) -> AsyncIterator[asyncio.SubprocessTransport]:
        """Start a process. It and the rest of its process group end with the block."""
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol, *words, env=env, cwd=cwd, start_new_session=True
        )
        group = process.get_pid()
        try:
            yield process
        finally:
            try:
                _signal_group(group, signal.SIGTERM)
                with suppress(TimeoutError):
                    async with asyncio.timeout(GRACE):
                        while _signal_group(group, 0):
                            await asyncio.sleep(0.05)
            finally:
                _signal_group(group, signal.SIGKILL)

    def _signal_group(group: int, number: int) -> bool:
        """Signal a process group. Returns False if no process is left in it."""
        # macOS refuses with PermissionError when only zombies are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            return True
        return False
