"""The client that MCP's conformance suite runs. Usage: client.py URL

It does what a person would: it writes an MCP file, tries the server's tools, and runs `login` when
a message says to. It knows no scenario by name.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

from mcp import types

from langchain_toolsearch import MCPServers

# What the suite hands a person: a client that was registered for them, or calls to make.
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
MOST_LOGINS = 3
EXAMPLES = {"string": "a", "number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}


def filled_in(schema):
    """The least that a form or a tool asks for."""
    fields = schema.get("properties", {})
    return {
        name: EXAMPLES.get(fields[name].get("type"), "a") for name in schema.get("required", ())
    }


async def agree(mcp_context, question, context):
    schema = question.model_dump(by_alias=True).get("requestedSchema", {})
    return types.ElicitResult(action="accept", content=filled_in(schema))


def try_tools(file):
    """Return the errors of the server, and of the calls that want a sign-in."""
    with MCPServers.from_file(file, callbacks=SimpleNamespace(on_elicitation=agree)) as servers:
        tools = {tool.name: tool for tool in servers.tools}
        calls = CONTEXT.get("toolCalls") or [
            {"name": name, "arguments": filled_in(tool.args_schema)} for name, tool in tools.items()
        ]
        results = [
            tools[call["name"]].invoke(
                {"name": call["name"], "args": call["arguments"], "id": "1", "type": "tool_call"}
            )
            for call in calls
        ]
        print(*(result.text for result in results), sep="\n")
        # Any other failed call is for the suite to judge: one of its servers runs no tools at all.
        refused = [result.text for result in results if says_to_log_in([result.text])]
        return refused + [str(error) for error in servers.errors.values()]


def log_in(file):
    """Run the command, and open the page that it prints. Returns its complaints."""
    command = [sys.executable, "-m", "langchain_toolsearch", "login", file, "test", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        for line in process.stdout:
            if line.startswith("http"):
                urlopen(line.strip()).close()
        return process.stderr.read()


def says_to_log_in(messages):
    return any("langchain-toolsearch login" in message for message in messages)


def main(url, folder):
    os.environ["XDG_STATE_HOME"] = folder
    oauth = {
        "clientMetadataUrl": CLIENT_DOCUMENT,
        "clientId": CONTEXT.get("client_id"),
        "clientSecret": CONTEXT.get("client_secret"),
    }
    file = Path(folder, "mcp.json")
    file.write_text(json.dumps({"mcpServers": {"test": {"url": url, "oauth": oauth}}}))
    failures = try_tools(file)
    for _ in range(MOST_LOGINS):
        if not says_to_log_in(failures):
            break
        complaint = log_in(file)
        failures = [complaint] if complaint else try_tools(file)
    return "\n".join(failures) or None


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(main(sys.argv[-1], scratch))
