"""`langgraph dev` fails a run that blocks its event loop."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from langgraph_sdk import get_sync_client

from ..samples import ROOT
from ..servers import eventually, free_port, is_listening


@pytest.mark.skipif(not shutil.which("langgraph"), reason="needs langgraph-cli[inmem]")
def test_both_graphs_run_with_no_blocking_call(tmp_path):
    graphs = {name: f"{ROOT}/tests/dev_server/agent.py:{name}" for name in ("agent", "middleware")}
    (tmp_path / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    port, log = free_port(), tmp_path / "log"
    command = ["langgraph", "dev", "--no-browser", "--no-reload", "--port", str(port)]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | quiet,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        eventually(lambda: is_listening(port) or server.poll() is not None, 120)
        assert server.poll() is None, log.read_text()
        client = get_sync_client(url=f"http://127.0.0.1:{port}")
        for name in graphs:
            messages = client.runs.wait(None, name, input={"messages": "Hi."})["messages"]
            assert messages[-2]["content"][0]["text"] == "a rainbow"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert "Blocking call" not in log.read_text()
