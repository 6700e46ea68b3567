import signal
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from .agents import BUILDERS, SEEING, Driver
from .samples import make
from .servers import (
    WITH_FASTMCP,
    RawServer,
    SdkServer,
    Served,
    eventually,
    free_port,
    is_listening,
    running_servers,
)
from .servers.web import WebServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture(params=BUILDERS)
def drive(request, mode):
    return partial(Driver, request.param, mode)


@pytest.fixture(params=SEEING)
def seeing(request, mode):
    return partial(Driver, request.param, mode)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def raw(tmp_path):
    yield partial(RawServer, tmp_path)
    assert running_servers() == []


@pytest.fixture
def sdk(tmp_path):
    started = []

    def start(transport="stdio", path=None):
        started.append(SdkServer(tmp_path, transport, path))
        return started[-1]

    yield start
    for server in started:
        server.stop()
    assert running_servers() == []


@pytest.fixture
def web():
    started = []

    def start(*arguments, kind=WebServer, **options):
        started.append(kind(*arguments, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture(scope="session")
def team_server():
    with Served(WITH_FASTMCP, "team") as server:
        yield server


@pytest.fixture
def team(team_server):
    team_server.control(reset=True)
    return team_server


@pytest.fixture(scope="session", autouse=True)
def own_token_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        keep_state_in(tmp_path_factory.mktemp("state"), patch)
        yield


@pytest.fixture
def state_folder(tmp_path, monkeypatch):
    """A folder for this test's tokens alone."""
    keep_state_in(tmp_path / "state", monkeypatch)
    return tmp_path / "state"


def keep_state_in(folder, patch):
    for variable in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        patch.setenv(variable, str(folder))


class ChromaServer:
    def __init__(self, folder):
        self._folder, self.port = folder, free_port()
        self.start()

    def start(self):
        chroma = [sys.executable, "-c", "from chromadb.cli.cli import app; app()"]
        address = ["--host", "127.0.0.1", "--port", str(self.port)]
        command = [*chroma, "run", "--path", self._folder, *address]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def client(self):
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        return chromadb.HttpClient("127.0.0.1", self.port, settings=settings)


@pytest.fixture
def chroma(tmp_path):
    server = ChromaServer(tmp_path / "chroma")
    yield server
    server.stop()


@pytest.fixture
def agent(mode):
    return partial(Driver, "middleware", mode)


@pytest.fixture(params=["before", "after"])
def side(request):
    """Where other middleware stands in the list."""
    return request.param


@pytest.fixture(params=["bind", "dispatch"])
def loading(request):
    return request.param


@pytest.fixture
def twins(ran):
    return [
        make("wipe", server="a", ran=ran),
        make("alt_1_wipe", server="b", original="wipe", ran=ran),
    ]


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
