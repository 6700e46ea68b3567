"""Starting and steering the test servers, which are real processes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import psutil
import pytest

from langchain_toolsearch.shared_files import when_free

HERE = Path(__file__).parent
IS_SDK_2 = not version("mcp").startswith("1.")
on_sdk_1 = pytest.mark.skipif(IS_SDK_2, reason="needs mcp 1 and the adapters")
on_sdk_2 = pytest.mark.skipif(not IS_SDK_2, reason="needs mcp 2")
IS_WINDOWS = sys.platform == "win32"
on_posix = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX")
on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
_ISOLATED = ["uv", "run", "--quiet", "--no-project", "--isolated", "--with"]
WITH_FASTMCP = [sys.executable] if IS_SDK_2 else [*_ISOLATED, "fastmcp>=4,<5", "python"]
WITH_SDK_1 = [*_ISOLATED, "mcp<2", "python"] if IS_SDK_2 else [sys.executable]
Callbacks = (
    SimpleNamespace if IS_SDK_2 else import_module("langchain_mcp_adapters.callbacks").Callbacks
)


def adapters_client(connections):
    return import_module("langchain_mcp_adapters.client").MultiServerMCPClient(connections)


def from_a_registry(command, *arguments):
    """A connection with the variables that tell a package manager where its packages are."""
    if not shutil.which(command):
        pytest.skip(f"needs {command}")
    wanted = re.compile(r"npm_|uv_", re.IGNORECASE)
    environment = {name: value for name, value in os.environ.items() if wanted.match(name)}
    return {"transport": "stdio", "command": command, "args": [*arguments], "env": environment}


def listed(name, description=None, **more):
    description = f"The tool {name}." if description is None else description
    return {"name": name, "description": description, "inputSchema": {"type": "object"}} | more


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def running_servers():
    """The test servers among this process's children."""
    found = []
    for child in psutil.Process().children(recursive=True):
        try:
            if any(str(HERE) in part for part in child.cmdline()):
                found.append(child)
        except (psutil.NoSuchProcess, psutil.AccessDenied):
            # Windows denies access to a process that is ending.
            continue
    return found


class RawServer:
    def __init__(self, folder, label, tools=(), **spec):
        self.label = label
        self._file = Path(folder, f"{label.encode().hex()}.json")
        self.connection = {
            "transport": "stdio",
            "command": sys.executable,
            "args": ["-S", str(HERE / "raw.py"), str(self._file)],
        }
        self.set(tools, **spec)

    def set(self, tools=(), **spec):
        entries = [listed(tool) if isinstance(tool, str) else tool for tool in tools]
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps({"label": self.label, "tools": entries, **spec}))
        when_free(lambda: draft.replace(self._file))

    @property
    def pid(self):
        return int(self._file.with_suffix(".pid").read_text())

    calls = property(lambda self: self._journal("calls"))
    methods = property(lambda self: self._journal("methods"))
    launches = property(lambda self: self._journal("launches"))
    starts = property(lambda self: self._journal("starts"))

    def _journal(self, name):
        file = self._file.with_suffix(f".{name}")
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def announce(self):
        self._file.with_suffix(".announce").touch()

    def kill(self):
        psutil.Process(self.pid).kill()


class SdkServer:
    def __init__(self, folder, transport, path=None):
        path = path or ("/sse" if transport == "sse" else "/mcp")
        self._port = free_port()
        self._journal = Path(folder, f"stalls-{self._port}")
        self._arguments = [str(HERE / "sdk.py"), transport, str(self._port), str(self._journal)]
        self._arguments.append(path)
        self._process = None
        if transport == "stdio":
            self.connection = {"command": sys.executable, "args": self._arguments}
        else:
            self.connection = {"url": f"http://127.0.0.1:{self._port}{path}"}
        self.connection["transport"] = transport
        self.start()

    @property
    def stalls(self):
        """The process id of each call to `stall`."""
        return list(map(int, self._journal.read_text().split())) if self._journal.exists() else []

    def start(self):
        if "url" in self.connection:
            self._process = subprocess.Popen([sys.executable, *self._arguments])
            eventually(lambda: is_listening(self._port))

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Served:
    """A script of this folder that serves HTTP on the port that it is given first."""

    def __init__(self, python, script, *options):
        port = free_port()
        self.base = f"http://127.0.0.1:{port}"
        self.connection = {"transport": "streamable_http", "url": f"{self.base}/mcp"}
        # By its module name, or `running_servers` would take a shared one for a leftover.
        self._process = subprocess.Popen([*python, "-m", script, str(port), *options], cwd=HERE)
        eventually(lambda: is_listening(port), 300)

    def control(self, **changes):
        """Change the server's settings, and get what it has seen."""
        with urlopen(f"{self.base}/control", json.dumps(changes).encode()) as response:
            return json.load(response)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        kill_with_children(self._process)


def kill_with_children(process):
    for each in [*psutil.Process(process.pid).children(True), process]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def connections(*servers):
    return {server.label: server.connection for server in servers}


def named(servers, name):
    return next(tool for tool in servers.tools if tool.name == name)


def names(servers):
    return {tool.name for tool in servers.tools}


def run(tool, **arguments):
    """Call a tool as a graph would, and return its message."""
    return tool.invoke({"name": tool.name, "args": arguments, "id": "1", "type": "tool_call"})


def reached(message):
    """The raw server and tool that a result came from."""
    reply = json.loads(message.text)
    return reply["server"], reply["tool"]
