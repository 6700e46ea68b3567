"""A real Postgres server, in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from . import IS_WINDOWS, eventually, free_port

# Debian and Ubuntu keep the server's programs off the PATH.
INITDB = shutil.which("initdb") or max(
    Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
)
with_postgres = pytest.mark.skipif(IS_WINDOWS or not INITDB, reason="needs POSIX and Postgres")


class Postgres:
    def __init__(self):
        self._port = free_port()
        # Postgres refuses to run as root, and no other user can enter pytest's folders.
        self._folder = tempfile.mkdtemp()
        self._as_owner = {"cwd": self._folder, "user": "nobody" if os.getuid() == 0 else None}
        if self._as_owner["user"]:
            shutil.chown(self._folder, "nobody")
        options = ["--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([INITDB, *options, "data"], check=True, **self._as_owner)

    def url(self, database="postgres"):
        return f"postgresql://test:database-password@127.0.0.1:{self._port}/{database}"

    def start(self):
        program = Path(INITDB).resolve().with_name("postgres")
        address = ["-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        self._process = subprocess.Popen([program, "-D", "data", "-F", *address], **self._as_owner)
        eventually(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def execute(self, query):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def _answers(self):
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)
