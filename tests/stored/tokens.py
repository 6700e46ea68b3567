"""The folder of tokens that `login` leaves.

To store a release's tokens, run `python -m tests.stored.tokens ARCHIVE COMMAND` on Linux.
`COMMAND` is that release's `langchain-toolsearch`, and `.tar.xz` is added to `ARCHIVE`.
"""

import json
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from ..servers.guarded import GuardedServer

_VISIT = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])"


def store(archive, command, folder):
    service = GuardedServer()
    service.issued = {"expires_in": 3600}
    servers = {"crm": {"url": service.connection["url"]}}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    browser = f"{shlex.join([sys.executable, '-c', _VISIT])} %s &"
    environment = os.environ | {"XDG_STATE_HOME": str(folder), "BROWSER": browser}
    subprocess.run([*command, "login", "mcp.json", "crm"], cwd=folder, env=environment, check=True)
    with tarfile.open(f"{archive}.tar.xz", "w:xz") as file:
        file.add(folder / "langchain-toolsearch/tokens", "tokens")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store(sys.argv[1], sys.argv[2:], Path(temporary))
