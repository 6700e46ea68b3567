"""A provider's API on the loopback address. It enforces the rules; its replies are scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from . import replies as wire
from . import rules

_KEYED = {"api_key": "none", "max_retries": 0}
_THINKS = {"model": "claude-sonnet-5-5"}
# By name: the API, the client and its options.
CLIENTS = {
    "openai": ("openai", ChatOpenAI, {"model": "gpt-4.1", **_KEYED}),
    "anthropic": ("anthropic", ChatAnthropic, {"model": "claude-sonnet-4-5", **_KEYED}),
    "gemini": ("gemini", ChatGoogleGenerativeAI, {"model": "gemini-2.5-flash", **_KEYED}),
    "ollama": ("ollama", ChatOllama, {"model": "qwen3"}),
    "claude 5.5": ("anthropic", ChatAnthropic, _THINKS | _KEYED),
    "responses": (
        "responses",
        ChatOpenAI,
        {"model": "gpt-5.5", "use_responses_api": True, **_KEYED},
    ),
    # As on Bedrock: the model checks its prefix, and the client cannot add a tool.
    "claude elsewhere": (
        "anthropic",
        ChatAnthropic,
        _THINKS | _KEYED | {"profile": {"tool_calling": True}},
    ),
}
BINDING = ["openai", "anthropic", "gemini", "ollama"]
GROWING = ["claude 5.5", "responses", "claude elsewhere"]


class Loopback:
    """A reply is a text, a call, a list of calls, or an HTTP status to fail with.

    A call of a tool that is not on offer goes through `call_tool` if that is, as a model's would.
    """

    def __init__(self, provider, replies, checked=True, **options):
        self.bodies, self.tools, self.definitions = [], [], {}
        api, client, defaults = CLIENTS[provider]
        self._check, self._respond = getattr(rules, api), getattr(wire, api)
        if not checked:
            self._check = lambda body: body["tools"]
        self._script = iter(replies)
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply = answer(body | {"betas": self.headers.get("anthropic-beta", "")})
                is_stream = status == 200 and body.get("stream") and api != "ollama"
                self.send_response(status)
                kind = "text/event-stream" if is_stream else "application/json"
                self.send_header("Content-Type", kind)
                self.end_headers()
                for event in getattr(wire, f"{api}_events")(reply) if is_stream else ():
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
                self.wfile.write(b"" if is_stream else json.dumps(reply).encode() + b"\n")

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.model = client(base_url=self.url, **defaults | options)

    def script(self, replies):
        self._script = iter(replies)

    def only_grew(self):
        """Whether each request extends the one before."""
        sent = list(map(rules.prefix, self.bodies))
        return all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))

    def _answer(self, body):
        try:
            self.definitions = {tool["name"]: tool for tool in self._check(body)}
        except rules.Rejected as rule:
            return 400, {"error": {"code": 400, "message": str(rule)}}
        reply = next(self._script)
        reply = reply(self) if callable(reply) else reply
        if isinstance(reply, int):
            return reply, {"error": {"code": reply, "message": "A scripted failure."}}
        self.tools.append(list(self.definitions))
        self.bodies.append(body)
        if isinstance(reply, str):
            return 200, self._respond(body, reply, [])
        calls = reply if isinstance(reply, list) else [reply]
        return 200, self._respond(body, "", list(map(self._as_offered, calls)))

    def _as_offered(self, call):
        if call["name"] in self.definitions or "call_tool" not in self.definitions:
            return call
        return {"name": "call_tool", "args": {"name": call["name"], "arguments": call["args"]}}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
