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


def approved(client, graph):
    """Run the graph's program through its approval, and return the counts that it got."""
    thread = client.threads.create()["thread_id"]
    assert client.runs.wait(thread, graph, input={"messages": "Hi."})["__interrupt__"]
    command = {"resume": {"decisions": [{"type": "approve"}]}}
    result = client.runs.wait(thread, graph, command=command)["messages"][-2]
    return [int(each["result"]) for each in json.loads(result["content"])]


@pytest.mark.skipif(not shutil.which("langgraph"), reason="needs langgraph-cli[inmem]")
def test_searches_and_paused_programs_run_with_no_blocking_call(tmp_path):
    kinds = ("agent", "middleware")
    names = [*kinds, *(f"{kind}_with_code" for kind in kinds)]
    graphs = {name: f"{ROOT}/tests/dev_server/agent.py:{name}" for name in names}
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
        for name in kinds:
            messages = client.runs.wait(None, name, input={"messages": "Hi."})["messages"]
            assert messages[-2]["content"][0]["text"] == "a rainbow"
            first, last = approved(client, f"{name}_with_code")
            assert last == first + 1
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert "Blocking call" not in log.read_text()
