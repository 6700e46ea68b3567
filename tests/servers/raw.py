"""A stdio MCP server written against the wire, which starts at once and can break the rules.

Usage: raw.py SPEC. The JSON file SPEC is read at each request. A file beside it, whose name
ends in `.announce`, makes the server announce a change.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

SPEC = Path(sys.argv[1])
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
writing = threading.Lock()


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(journal, value):
    with SPEC.with_suffix(f".{journal}").open("a") as file:
        print(json.dumps(value), file=file)


def announce():
    while True:
        time.sleep(0.02)
        with suppress(OSError):
            SPEC.with_suffix(".announce").unlink()
            send(method="notifications/tools/list_changed")


def read_spec():
    # Windows refuses to open a file while it is being replaced.
    while True:
        with suppress(PermissionError):
            return json.loads(SPEC.read_text())


def page(spec, cursor):
    time.sleep(spec.get("list_delay", 0))
    if spec.get("endless"):
        return {"tools": [], "nextCursor": f"{int(cursor or 0) + 1}"}
    if "pages" in spec:
        return spec["pages"]["first" if cursor is None else cursor]
    return {"tools": spec["tools"], **spec.get("listing", {})}


def answer(method, params):
    spec = read_spec()
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": spec.get("capabilities", {"tools": {}}),
            "instructions": spec.get("instructions"),
            "serverInfo": {"name": "raw", "version": "1"},
        }
    if method == "tools/list":
        return page(spec, params.get("cursor"))
    if method == "resources/read":
        return {"contents": spec["contents"][params["uri"]]}
    if method == "resources/list" and spec.get("endless_resources"):
        number = int(params.get("cursor", 0))
        return {"resources": [{"uri": f"n://{number}"}], "nextCursor": str(number + 1)}
    if method == "resources/list":
        time.sleep(spec.get("resources_delay", 0))
        return {"resources": spec["resources"]}
    if method == "resources/templates/list":
        return {"resourceTemplates": spec["templates"]}
    if method == "prompts/get":
        return {"messages": spec["prompts"][params["name"]]}
    if method == "tools/call":
        reply = {"server": spec["label"], "tool": params["name"], "args": params["arguments"]}
        note("calls", reply)
        time.sleep(reply["args"].get("seconds") or spec.get("call_delay", 0))
        for notice in spec.get("notices", ()):
            send(**notice)
        if "times" in spec:
            spec["result"]["content"][0]["text"] *= spec["times"]
        return spec.get("result", {"content": [{"type": "text", "text": json.dumps(reply)}]})
    return {}


def main():
    sys.stdin.reconfigure(encoding="utf-8")
    threading.Thread(target=announce, daemon=True).start()
    spec = read_spec()
    note("launches", {"arguments": sys.argv[2:], "environment": dict(os.environ)})
    SPEC.with_suffix(".pid.new").write_text(str(os.getpid()))
    SPEC.with_suffix(".pid.new").replace(SPEC.with_suffix(".pid"))
    note("starts", time.time())
    if spec.get("helper"):
        subprocess.Popen([sys.executable, "-S", "-c", STUBBORN])
    for line in spec.get("stderr", ()):
        print(line, file=sys.stderr, flush=True)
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
    if request["method"] in read_spec().get("ignores", ()):
        return
    line = read_spec().get("line")
    if line and request["method"] == "tools/call":
        sys.stdout.buffer.write(line.replace("ID", str(request["id"])).encode("latin-1") + b"\n")
        sys.stdout.flush()
        return
    try:
        send(id=request["id"], result=answer(request["method"], request.get("params", {})))
    except KeyError as error:
        send(id=request["id"], error={"code": -32602, "message": f"unknown {error}"})


main()
