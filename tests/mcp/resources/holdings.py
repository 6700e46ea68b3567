"""Helpers for servers that have resources."""

import sys

from ...servers import HERE
from ...servers.web import answer

BOTH = {"tools": {}, "resources": {}}
LIBRARY = {
    "transport": "stdio",
    "command": sys.executable,
    "args": [str(HERE / "library.py"), "stdio"],
}
READER = "read_s_resource"


def resource(name, **more):
    return {"uri": f"docs://{name}", "name": name} | more


def holding(*names, **more):
    """The spec of a raw server whose resources each hold the text `About NAME.`"""
    contents = {f"docs://{n}": [{"uri": f"docs://{n}", "text": f"About {n}."}] for n in names}
    lists = {"resources": [resource(name) for name in names], "templates": []}
    return {"capabilities": BOTH, "contents": contents, **lists} | more


def with_resources(server, respond):
    """Make a web server declare resources. `respond(message, reply)` answers requests for them."""
    usual = server.result

    def result(method, parameters):
        is_greeting = method in ("initialize", "server/discover")
        return usual(method, parameters) | ({"capabilities": BOTH} if is_greeting else {})

    def fault(message, reply):
        return message.get("method", "").startswith("resources/") and respond(message, reply)

    server.result, server.fault = result, fault
    return server


def one_page(message, reply, name="handbook"):
    result = {"resources": [resource(name)], "resourceTemplates": []}
    result |= {"contents": [{"uri": f"docs://{name}", "text": f"About {name}."}]}
    usual = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return reply.send(200, answer(message, result=usual | result))
