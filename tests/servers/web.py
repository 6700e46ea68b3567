"""A streamable HTTP server written against the wire, which can break the rules."""

import json
import queue
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import listed


class WebServer:
    """Its tool `act` sleeps for `seconds`, and says which server it is.

    `route(reply)` sees each request first, and `fault(message, reply)` each message. One that
    returns true has answered. With `is_modern`, the server speaks protocol 2026-07-28.
    """

    def __init__(self, label="web", tools=("act",), fault=lambda message, reply: False):
        self.label, self.tools, self.fault = label, list(tools), fault
        self.requests, self.calls, self.sessions, self.cancelled = [], [], set(), []
        self.stream_life, self.version, self.listeners = None, None, []
        self.is_modern, self.listing, self.call_headers = False, {}, []
        self._stopped = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        url = f"http://127.0.0.1:{self._server.server_port}/mcp"
        self.connection = {"transport": "streamable_http", "url": url}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def route(self, reply):
        return False

    def announce(self):
        for listener in self.listeners:
            listener.put({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})

    def result(self, method, parameters):
        if method == "initialize":
            version = self.version or parameters["protocolVersion"]
            about = {"serverInfo": {"name": "web", "version": "1"}, "capabilities": {"tools": {}}}
            return {"protocolVersion": version, **about}
        if method == "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        if method == "tools/list":
            tools = [listed(tool) if isinstance(tool, str) else tool for tool in self.tools]
            return {"tools": tools, **self.listing}
        self.calls.append(parameters["arguments"])
        self._stopped.wait(parameters["arguments"].get("seconds", 0))
        text = json.dumps({"server": self.label, "tool": parameters["name"]})
        return {"content": [{"type": "text", "text": text}]}

    def listen(self, reply):
        self.listeners.append(notices := queue.Queue())
        reply.send(200, b"", "text/event-stream")
        opened = time.monotonic()
        while not self._stopped.is_set() and time.monotonic() - opened < (self.stream_life or 1e9):
            with suppress(queue.Empty):
                reply.wfile.write(f"data: {json.dumps(notices.get(timeout=0.02))}\n\n".encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """A client that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    def send(self, status, body=b"", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content_Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())
        return True

    def do_GET(self):
        self.body = b""
        if self.server.owner.route(self):
            return
        if self.path.startswith("/.well-known"):
            self.send(404)
            return
        self.server.owner.requests.append("GET")
        self.server.owner.listen(self)

    def do_DELETE(self):
        self.server.owner.sessions.discard(self.headers.get("mcp-session-id"))
        self.send(200)

    def do_POST(self):
        web = self.server.owner
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        if web.route(self):
            return
        message = json.loads(self.body)
        method, session = message.get("method"), self.headers.get("mcp-session-id")
        web.requests.append(method)
        if web.fault(message, self):
            return
        if method == "tools/call":
            web.call_headers.append(self.headers)
        if web.is_modern:
            usual = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            self.send(200, answer(message, result=usual | web.result(method, message["params"])))
            return
        if method == "initialize":
            web.sessions.add(session := uuid.uuid4().hex)
        if session not in web.sessions:
            self.send(404 if session else 400)
        elif "id" not in message:
            web.cancelled += [message["params"]] if method == "notifications/cancelled" else []
            self.send(202)
        else:
            result = web.result(method, message.get("params") or {})
            self.send(200, answer(message, result=result), Mcp_Session_Id=session)

    def log_message(self, *arguments):
        pass


def answer(message, **outcome):
    return {"jsonrpc": "2.0", "id": message["id"], **outcome}


def on_calls(fault):
    """A fault for calls that have the argument `bad`."""

    def chosen(message, reply):
        return "bad" in (message.get("params") or {}).get("arguments", ()) and fault(message, reply)

    return chosen
