"""A stdio MCP server written against the wire, which starts at once and can break the rules.

Usage: raw.py SPEC. The JSON file SPEC is read at each request. SIGUSR1 announces a change.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

SPEC = Path(sys.argv[1])
writing = threading.Lock()


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(journal, value):
    with SPEC.with_suffix(f".{journal}").open("a") as file:
        print(json.dumps(value), file=file)


def announce():
    while True:
        signal.sigwait({signal.SIGUSR1})
        send(method="notifications/tools/list_changed")


def page(spec, cursor):
    time.sleep(spec.get("list_delay", 0))
    if spec.get("endless"):
        return {"tools": [], "nextCursor": f"{int(cursor or 0) + 1}"}
    if "pages" in spec:
        return spec["pages"]["first" if cursor is None else cursor]
    return {"tools": spec["tools"]}


def answer(method, params):
    spec = json.loads(SPEC.read_text())
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": spec.get("capabilities", {"tools": {}}),
            "instructions": spec.get("instructions"),
            "serverInfo": {"name": "raw", "version": "1"},
        }
    if method == "tools/list":
        return page(spec, params.get("cursor"))
    if method == "tools/call":
        reply = {"server": spec["label"], "tool": params["name"], "args": params["arguments"]}
        note("calls", reply)
        time.sleep(spec.get("call_delay", 0))
        for notice in spec.get("notices", ()):
            send(**notice)
        if "times" in spec:
            spec["result"]["content"][0]["text"] *= spec["times"]
        return spec.get("result") or {"content": [{"type": "text", "text": json.dumps(reply)}]}
    return {}


def main():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    threading.Thread(target=announce, daemon=True).start()
    spec = json.loads(SPEC.read_text())
    SPEC.with_suffix(".pid.new").write_text(str(os.getpid()))
    SPEC.with_suffix(".pid.new").replace(SPEC.with_suffix(".pid"))
    note("starts", time.time())
    if spec.get("helper"):
        subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
    if "last_words" in spec:
        sys.exit(spec["last_words"])
    time.sleep(spec.get("start_delay", 0))
    for line in sys.stdin:
        request = json.loads(line)
        note("methods", request.get("method"))
        if request.get("method") == spec.get("dies_on", ""):
            sys.exit("unknown request")
        if "id" in request and "method" in request:
            respond(request)
        if request.get("method") == spec.get("dies_after", ""):
            sys.exit()
    time.sleep(600 if spec.get("lingers") else 0)


def respond(request):
    line = json.loads(SPEC.read_text()).get("line")
    if line and request["method"] == "tools/call":
        sys.stdout.buffer.write(line.replace("ID", str(request["id"])).encode("latin-1") + b"\n")
        sys.stdout.flush()
        return
    try:
        send(id=request["id"], result=answer(request["method"], request.get("params", {})))
    except KeyError as error:
        send(id=request["id"], error={"code": -32602, "message": f"unknown {error}"})


main()
