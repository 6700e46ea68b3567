"""A provider's API on the loopback address. It enforces the rules; its replies are scripted."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pkgutil import resolve_name
from unittest import mock
from urllib.parse import unquote

from . import replies as wire
from . import rules

# The AWS clients get made-up keys, and must not look for real ones anywhere.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull

_KEYED = {"api_key": "none", "max_retries": 0}
_AWS = {
    "model": "us.anthropic.claude-sonnet-5-5",
    "region_name": "us-east-1",
    "aws_access_key_id": "made-up",
    "aws_secret_access_key": "made-up",
    "aws_session_token": "made-up",
}
_THINKS = {"model": "claude-sonnet-5-5"}
_OPENAI, _ANTHROPIC = "langchain_openai:ChatOpenAI", "langchain_anthropic:ChatAnthropic"
# By name: the API, the client and its options. A client is imported only when a test needs it.
CLIENTS = {
    "openai": ("openai", _OPENAI, {"model": "gpt-4.1", **_KEYED}),
    "anthropic": ("anthropic", _ANTHROPIC, {"model": "claude-sonnet-4-5", **_KEYED}),
    "gemini": (
        "gemini",
        "langchain_google_genai:ChatGoogleGenerativeAI",
        {"model": "gemini-2.5-flash", **_KEYED},
    ),
    "ollama": ("ollama", "langchain_ollama:ChatOllama", {"model": "qwen3"}),
    "claude 5.5": ("anthropic", _ANTHROPIC, _THINKS | _KEYED),
    "responses": ("responses", _OPENAI, {"model": "gpt-5.5", "use_responses_api": True, **_KEYED}),
    # The model checks its prefix, and the client's profile does not say that it can add a tool.
    "claude elsewhere": (
        "anthropic",
        _ANTHROPIC,
        _THINKS | _KEYED | {"profile": {"tool_calling": True}},
    ),
    "bedrock": ("bedrock", "langchain_aws:ChatAnthropicBedrock", _AWS | {"max_retries": 0}),
    "converse": ("converse", "langchain_aws:ChatBedrockConverse", _AWS | {"max_retries": 0}),
    "bedrock invoke": ("bedrock", "langchain_aws:ChatBedrock", _AWS),
    "openrouter": (
        "openrouter",
        "langchain_openrouter:ChatOpenRouter",
        {"model": "anthropic/claude-sonnet-5.5", **_KEYED},
    ),
    "groq": ("groq", "langchain_groq:ChatGroq", {"model": "llama-3.3-70b-versatile", **_KEYED}),
    "mistral": (
        "mistral",
        "langchain_mistralai:ChatMistralAI",
        {"model": "mistral-medium-latest", **_KEYED},
    ),
    "deepseek": (
        "deepseek",
        "langchain_deepseek:ChatDeepSeek",
        {"model": "deepseek-chat", **_KEYED},
    ),
    # OpenAI's client, pointed at another provider's API.
    "compatible": ("deepseek", _OPENAI, {"model": "deepseek-chat", **_KEYED}),
}
BINDING = ["openai", "anthropic", "gemini", "ollama"]
GROWING = ["claude 5.5", "responses", "claude elsewhere"]
# Claude 5.5 behind other providers' clients. It thinks, and checks what its thinking followed.
HOSTED_CLAUDE = ["bedrock", "converse", "bedrock invoke", "openrouter"]
CHECKS_PREFIX = ["claude 5.5", "claude elsewhere", *HOSTED_CLAUDE]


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
                body["betas"] = self.headers.get("anthropic-beta", "")
                if self.path.startswith("/model/"):
                    _, _, model, action = self.path.split("/")
                    body |= {"model": unquote(model), "stream": action.endswith("stream")}
                status, reply = answer(body)
                is_stream = status == 200 and body.get("stream") and api != "ollama"
                kind, data = wire.streamed(api, reply) if is_stream else wire.whole(reply)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.model = _client_of(self.url, resolve_name(client), defaults | options)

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
            return wire.failure(400, str(rule))
        reply = next(self._script)
        reply = reply(self) if callable(reply) else reply
        if isinstance(reply, int):
            return wire.failure(reply, "A scripted failure.")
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


def _client_of(url, client, options):
    if client.__name__ == "ChatAnthropicBedrock":
        # This client takes its address only from the environment, when it first makes a request.
        with mock.patch.dict(os.environ, ANTHROPIC_BEDROCK_BASE_URL=url):
            model = client(**options)
            assert str(model._client.base_url).startswith(url)
            assert str(model._async_client.base_url).startswith(url)
        return model
    return client(
        **{"endpoint_url" if client.__name__ == "ChatBedrock" else "base_url": url}, **options
    )
