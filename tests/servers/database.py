"""A server that keeps state in its sessions, and knows who calls it by `token-USER-NUMBER`."""

from .web import WebServer, answer


class Database(WebServer):
    """`select_database` sets the database of a session, and `drop_table` acts on it.

    With `tie`, a session refuses any token but its first with that HTTP status. A method in `hangs`
    is not answered until the server stops.
    """

    def __init__(self, label="db", tools=("select_database", "drop_table"), tie=None):
        super().__init__(label, tools, self._fault)
        self.tie, self.hangs, self.tools_of, self.revoked = tie, set(), {}, set()
        self.selected, self.first_tokens, self.dropped, self.tokens = {}, {}, [], []

    @property
    def opened(self):
        return self.requests.count("initialize")

    def listen(self, reply):
        """A stream with no notices, until the client hangs up."""
        reply.send(200, b"", "text/event-stream")
        reply.rfile.read()

    def _fault(self, message, reply):
        token, session = reply.headers["authorization"], reply.headers["mcp-session-id"]
        user, method = token and token.split("-")[1], message.get("method")
        self.tokens.append(token)
        if method in self.hangs or "*" in self.hangs:
            return self._stopped.wait()
        if token in self.revoked:
            return reply.send(401)
        if session not in self.sessions:
            return False
        if self.first_tokens.setdefault(session, token) != token and self.tie:
            return reply.send(self.tie)
        if method == "tools/list" and user in self.tools_of:
            return reply.send(200, answer(message, result={"tools": self.tools_of[user]}))
        if method != "tools/call":
            return False
        name, arguments = message["params"]["name"], message["params"]["arguments"]
        if name == "select_database":
            self.selected[session] = arguments["name"]
        database = self.selected.get(session, "production")
        if name == "drop_table":
            self.dropped.append((user, database))
        self._stopped.wait(arguments.get("seconds", 0))
        text = f"{name} on {database} for {user}"
        return reply.send(
            200, answer(message, result={"content": [{"type": "text", "text": text}]})
        )
