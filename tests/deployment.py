"""Runs the example service unchanged. Each worker has a port of its own, so a test can pick one."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import jwt
import psutil

from .samples import ROOT
from .servers import HERE, eventually, free_port, is_listening

SECRET = "a secret of the tests, of over 32 characters"


def signed_in(user, secret=SECRET, lifetime=3600):
    token = jwt.encode({"sub": user, "exp": time.time() + lifetime}, secret)
    return {"Authorization": f"Bearer {token}"}


def events(response):
    assert response.status_code == 200, response.text
    lines = response.text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def json_lines(file):
    """The file's complete lines. Another process may be writing the last one."""
    return list(map(json.loads, file.read_text().split("\n")[:-1])) if file.exists() else []


class Worker:
    def __init__(self, folder, environment):
        self._port = free_port()
        self._log = folder / f"worker-{self._port}.log"
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "--app-dir",
            ROOT / "examples",
            "service.app:app",
        ]
        address = ["--host", "127.0.0.1", "--port", str(self._port)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *address], cwd=folder, env=environment, stdout=log, stderr=log
            )
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", timeout=120)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def is_listening(self):
        return is_listening(self._port)

    def started(self):
        eventually(lambda: self.is_listening or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.log
        return self

    def send(self, thread, text, user="ann"):
        # Unlike httpx, `json.dumps` can send text that is not valid Unicode.
        body = json.dumps({"text": text})
        headers = signed_in(user) | {"Content-Type": "application/json"}
        return self.http.post(f"/threads/{thread}/messages", content=body, headers=headers)

    def resume(self, thread, interrupt, decisions=("approve",), user="ann"):
        with self.resuming(thread, interrupt, decisions, user) as response:
            response.read()
        return response

    def resuming(self, thread, interrupt, decisions=("approve",), user="ann"):
        """Return a context manager for the response, whose end disconnects the client."""
        answer = {"decisions": [{"type": each} for each in decisions]}
        body = {"interrupt_id": interrupt, "answer": answer}
        path = f"/threads/{thread}/resume"
        return self.http.stream("POST", path, json=body, headers=signed_in(user))

    def read(self, thread, user="ann"):
        return self.http.get(f"/threads/{thread}", headers=signed_in(user))

    def ready(self):
        return self.http.get("/ready")

    def servers(self):
        return self.ready().json()["servers"]

    def records_server(self):
        children = psutil.Process(self.process.pid).children()
        return next(each for each in children if str(HERE / "records.py") in each.cmdline())

    def kill(self):
        if self.process.poll() is None:
            worker = psutil.Process(self.process.pid)
            for each in [worker, *worker.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        self.process.wait()
        self.http.close()


class Deployment:
    """What the workers share: a folder, Postgres, Chroma, a collector and the model's API."""

    def __init__(self, folder, postgres, chroma, api):
        self.folder, self.postgres, self.chroma, self.api = folder, postgres, chroma, api
        self.workers = []
        port = free_port()
        collector = [sys.executable, "-m", "collector", str(port), folder / "telemetry"]
        self._collector = subprocess.Popen(collector, cwd=HERE)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")} | {
            "CHAT_MODEL": "openai:gpt-4.1",
            "OPENAI_BASE_URL": api.url,
            "OPENAI_API_KEY": "none",
            "DATABASE_URL": postgres.url(),
            "CHROMA_URL": f"http://127.0.0.1:{chroma.port}",
            "JWT_SECRET": SECRET,
            "REQUIRED_SERVERS": '["records"]',
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_METRIC_EXPORT_INTERVAL": "2000",
        }
        self.configure()

    def configure(self, **more):
        """Write the config file, with the records server and these."""
        records = {"command": sys.executable, "args": [str(HERE / "records.py"), str(self.folder)]}
        draft = self.folder / "draft.json"
        draft.write_text(json.dumps({"mcpServers": {"records": records, **more}}))
        draft.replace(self.folder / "mcp.json")

    def launch(self, **settings):
        self.workers.append(Worker(self.folder, self.environment | settings))
        return self.workers[-1]

    def deletions(self, name):
        """The process id of the worker for each time that the server deleted this record."""
        return [worker for each, worker in json_lines(self.folder / "journal") if each == name]

    def exported(self, signal):
        return [each for each in json_lines(self.folder / "telemetry") if each["signal"] == signal]

    @contextmanager
    def flag(self, name):
        """Steer the records server with a file."""
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()

    def close(self):
        for worker in self.workers:
            worker.kill()
        self._collector.kill()
        self._collector.wait()
