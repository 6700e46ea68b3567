"""An MCP server with its own sign-in service, which can have the quirks of real ones."""

import base64
import hashlib
import json
import threading
import uuid
from urllib.parse import parse_qsl, urlencode, urlsplit

from .web import WebServer


class GuardedServer(WebServer):
    """Its tool `whoami` names the person of the token. Its attributes switch the quirks on."""

    def __init__(self):
        super().__init__("guarded", ["whoami"])
        self.base = self.connection["url"].removesuffix("/mcp")
        self.person = "ann"
        """Who is at the browser."""
        self.resource = {"resource": f"{self.base}/mcp", "authorization_servers": [self.base]}
        self.metadata = {
            "issuer": self.base,
            "authorization_endpoint": f"{self.base}/authorize",
            "token_endpoint": f"{self.base}/token",
            "registration_endpoint": f"{self.base}/register",
            "response_types_supported": ["code"],
        }
        self.method = "none"
        """The only way in which the token endpoint lets a client authenticate."""
        self.registered, self.redirected, self.issued = {}, {}, {}
        """Fields to add to each kind of answer."""
        self.refuses_public_clients = self.wants_agent = self.prefers_forms = False
        self.wants_offline_access = self.refuses_id_beside_basic = False
        self.call_scope = self.on_refresh = self.moved_to = None
        self.authorizations, self.token_forms, self.registrations = [], [], []
        self.access, self._grants, self._lock = {}, {}, threading.Lock()

    def route(self, reply):
        path = urlsplit(reply.path).path
        if self.moved_to and path == "/mcp":
            return reply.send(307, Location=self.moved_to)
        if path.startswith("/mcp"):
            return self._guard(reply)
        agent = reply.headers.get("user-agent", "")
        if self.wants_agent and path != "/authorize" and (not agent or agent.startswith("python")):
            return reply.send(403, b"Blocked by the firewall", "text/plain")
        if path.startswith("/.well-known/oauth-protected-resource"):
            return reply.send(200, self.resource)
        if path == "/.well-known/oauth-authorization-server":
            return reply.send(200, self.metadata)
        pages = {"/register": self._register, "/authorize": self._authorize, "/token": self._token}
        return pages[path](reply) if path in pages else reply.send(404)

    def _guard(self, reply):
        grant = self.access.get(reply.headers.get("authorization", "").removeprefix("Bearer "))
        if grant is None:
            return reply.send(401, WWW_Authenticate='Bearer error="invalid_token"')
        if b'"tools/call"' not in reply.body:
            return False
        if self.call_scope and self.call_scope not in grant.get("scope", "").split():
            challenge = f'Bearer error="insufficient_scope", scope="{self.call_scope}"'
            return reply.send(403, WWW_Authenticate=challenge)
        message = json.loads(reply.body)
        result = {"content": [{"type": "text", "text": grant["person"]}]}
        return self.fault(message, reply) or reply.send(
            200, {"jsonrpc": "2.0", "id": message["id"], "result": result}
        )

    def _register(self, reply):
        self.registrations.append(asked := json.loads(reply.body))
        if self.refuses_public_clients and asked.get("token_endpoint_auth_method") == "none":
            return reply.send(400, {"error": "invalid_client_metadata"})
        secret = {} if self.method == "none" else {"client_secret": "client-secret"}
        about = {"client_id": "client", "redirect_uris": asked["redirect_uris"]}
        return reply.send(201, about | secret | self.registered)

    def _authorize(self, reply):
        self.authorizations.append(asked := dict(parse_qsl(urlsplit(reply.path).query)))
        self._grants[code := f"code-{len(self.authorizations)}"] = asked | {"person": self.person}
        answer = urlencode({"code": code, "state": asked["state"], **self.redirected})
        return reply.send(302, Location=f"{asked['redirect_uri']}?{answer}")

    def _token(self, reply):
        self.token_forms.append(form := dict(parse_qsl(reply.body.decode())))
        if not self._knows_client(form, reply.headers.get("authorization", "")):
            return reply.send(401, {"error": "invalid_client"})
        if "refresh_token" in form and self.on_refresh and self.on_refresh(reply):
            return True
        with self._lock:
            grant = self._grants.pop(form.get("code") or form["refresh_token"], None)
            if grant is None or ("code" in form and not _is_same_request(form, grant)):
                return reply.send(400, {"error": "invalid_grant"})
            tokens = {"access_token": f"access-{uuid.uuid4().hex}", "token_type": "Bearer"}
            self.access[tokens["access_token"]] = grant
            if not self.wants_offline_access or "offline_access" in grant.get("scope", ""):
                tokens["refresh_token"] = f"refresh-{len(self.token_forms)}"
                self._grants[tokens["refresh_token"]] = grant
        if self.prefers_forms == "always" or (
            self.prefers_forms and "json" not in reply.headers.get("accept", "")
        ):
            return reply.send(200, urlencode(tokens).encode(), "application/x-www-form-urlencoded")
        return reply.send(200, tokens | self.issued)

    def _knows_client(self, form, authorization):
        if self.method == "client_secret_basic":
            secret = base64.b64decode(authorization.removeprefix("Basic ")).partition(b":")[2]
            is_doubled = self.refuses_id_beside_basic and "client_id" in form
            return secret == b"client-secret" and "client_secret" not in form and not is_doubled
        wanted = None if self.method == "none" else "client-secret"
        return not authorization and form.get("client_secret") == wanted


def _is_same_request(form, grant):
    digest = hashlib.sha256(form["code_verifier"].encode()).digest()
    challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    return (challenge, form["redirect_uri"]) == (grant["code_challenge"], grant["redirect_uri"])
