"""An index and servers that were made before a fork, as under gunicorn's `preload`."""

import json
import subprocess
import sys

import pytest

from .samples import ROOT
from .servers import on_posix

pytestmark = on_posix

START = """
import json, os, signal, sys, threading, traceback
import chromadb
from langchain_toolsearch import *
from tests.samples import *

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(40)
        try:
            print(work(), flush=True)
        except Exception as error:
            print(error, flush=True)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def search():
    return found(index, "mail my boss")[0]

def add():
    index.add([make("water", "Water the cactus.")])
    return found(index, "my plant is dry")[0]
"""


def printed(code, *arguments):
    command = [sys.executable, "-c", START + code, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_child_searches_and_changes_an_index_and_makes_its_own(tmp_path, chroma):
    code = """
client = chromadb.HttpClient("127.0.0.1", int(sys.argv[2]))
for options in ({}, {"path": sys.argv[1]}, {"client": client}):
    index = ToolIndex(everyday(), **options)
    search()
    in_a_child(lambda: [search(), add(), len(ToolIndex(everyday(), **options))])
model = Watched()
ToolIndex([make("water", "Water the cactus.")], path=sys.argv[1], embeddings=model)
print(search(), model.documents)
"""
    expected = ["['send_email', 'water', 25]"] * 3 + ["send_email []"]
    assert printed(code, tmp_path, chroma.port) == expected


def test_with_an_embedded_client_a_child_searches_and_says_why_it_cannot_add():
    code = "index = ToolIndex(everyday(), client=chromadb.EphemeralClient())\n"
    searched, added = printed(code + "in_a_child(search); in_a_child(add)")
    assert searched == "send_email" and "after a fork" in added


def test_a_child_keeps_off_the_sockets_of_a_client_that_it_cannot_connect_again(chroma):
    code = """
class Wrapper:
    def __getattr__(self, name):
        return getattr(client, name)
client = chromadb.HttpClient("127.0.0.1", int(sys.argv[1]))
index = ToolIndex(everyday(), client=Wrapper())
in_a_child(search); in_a_child(add)
"""
    searched, added = printed(code, chroma.port)
    assert searched == "send_email"
    assert "after a fork" in added


def test_a_child_does_not_wait_for_a_search_or_a_change_of_its_parent():
    code = """
index, inside = ToolIndex(everyday()), threading.Event()
allow = lambda tool: inside.set() or threading.Event().wait()
threading.Thread(target=lambda: index.search("mail", allow=allow), daemon=True).start()
inside.wait()
threading.Thread(target=index.remove, args=["run_sql"], daemon=True).start()
threading.Event().wait(0.3)
in_a_child(add)
"""
    assert printed(code) == ["water"]


@pytest.mark.parametrize("call", ["tool.invoke({})", "asyncio.run(tool.ainvoke({}))"])
def test_a_childs_mcp_call_raises_and_the_parent_keeps_its_servers(raw, call):
    code = f"""
import asyncio
with MCPServers({{"s": json.loads(sys.argv[1])}}) as servers:
    [tool] = servers.tools
    in_a_child(lambda: {call})
    print(tool.invoke({{}}))
"""
    child, parent = printed(code, json.dumps(raw("s", ["t"]).connection))
    assert "Open them in each worker" in child and '"tool": "t"' in parent
