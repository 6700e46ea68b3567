"""A provider's API on the loopback address. It enforces the rules; its replies are scripted."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from . import rules

CLIENTS = {
    "openai": lambda url: ChatOpenAI(model="gpt-4.1", base_url=url, api_key="none", max_retries=0),
    "anthropic": lambda url: ChatAnthropic(model="claude-sonnet-4-5", base_url=url, api_key="none"),
    "gemini": lambda url: ChatGoogleGenerativeAI(
        model="gemini-2.5-flash", base_url=url, api_key="none"
    ),
    "ollama": lambda url: ChatOllama(model="qwen3", base_url=url),
}


def new_id():
    return f"call_{uuid.uuid4().hex[:8]}"


def openai(text, calls):
    functions = [{"name": c["name"], "arguments": json.dumps(c["args"])} for c in calls]
    tool_calls = [{"id": new_id(), "type": "function", "function": each} for each in functions]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    return {"id": new_id(), "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def anthropic(text, calls):
    uses = [
        {"type": "tool_use", "id": new_id(), "name": c["name"], "input": c["args"]} for c in calls
    ]
    return {
        "id": new_id(),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": uses or [{"type": "text", "text": text}],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def gemini(text, calls):
    parts = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in calls]
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def ollama(text, calls):
    tool_calls = [{"function": {"name": c["name"], "arguments": c["args"]}} for c in calls]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    return {"model": "scripted", "message": message, "done": True, "done_reason": "stop"}


class Loopback:
    def __init__(self, provider, replies):
        self.bodies, self.tools = [], []
        check, respond, script = getattr(rules, provider), globals()[provider], iter(replies)

        def answer(body):
            try:
                self.tools.append([tool["name"] for tool in check(body)])
            except rules.Rejected as rule:
                return 400, {"error": {"code": 400, "message": str(rule)}}
            self.bodies.append(body)
            reply = next(script)
            if isinstance(reply, str):
                return 200, respond(reply, [])
            return 200, respond("", reply if isinstance(reply, list) else [reply])

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, reply = answer(
                    json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                )
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode() + b"\n")

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.model = CLIENTS[provider](self.url)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
