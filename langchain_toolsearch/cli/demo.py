"""The `demo` command: the real graph over three public MCP servers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from langchain_core.messages import ToolCall

from ..agent.graph import create_search_agent
from ..agent.tool_search import ToolSearch
from ..index.tool_index import ToolIndex
from ..mcp_servers import MCPServers
from ..provider_errors import without_keys
from ..scripted import Request, ScriptedModel, call
from ..tools.tokens import estimate_tokens
from ..tools.valid_names import SEARCH_TOOL
from .models import load_model
from .output import Exit, note, say
from .program_demo import show_a_program
from .sources import source_of
from .transcript import show_bound, show_run

_COMMITS = {"shop": "Add the checkout page", "blog": "Publish the post about tulips"}
# A server gets few of our variables, and uvx may need these to find its packages and its cache.
_FOR_UVX = ("UV_", "XDG_")
_FIRST_START = 300
_MAX_STEPS = 16
_PLAIN_FLOW = (
    "off, so that you see a search. By default, the best matches for the\n"
    "user's message are loaded before the first request."
)


def run_demo(model_name: str | None, code: bool) -> int:
    for program, source in (("git", "git"), ("uvx", "uv (pip install uv)")):
        if not shutil.which(program):
            raise ValueError(f"The demo needs {program} on PATH. Install {source}.")
    model = load_model(model_name) if model_name else None
    say(model_name or "a scripted stand-in, not a language model. All else is real.", label="model")
    say("starting two git servers and a time server; the first run downloads them", label="servers")
    with tempfile.TemporaryDirectory() as temporary:
        folder, index = Path(temporary).resolve(), ToolIndex()
        with MCPServers(_connections(folder), index=index, start_timeout=_FIRST_START) as servers:
            if source_of(servers).errors:
                return Exit.SERVER_FAILED
            aliases = sum(tool.name.startswith("alt_") for tool in servers.tools)
            say(f"{len(index)} indexed; {aliases} clash, so blog's are alt_1_git_*", label="tools")
            say(_PLAIN_FLOW, label="prefetch")
            try:
                if code:
                    show_a_program(model, index, folder / "shop")
                else:
                    _run(model or _stand_in(folder / "blog"), index, folder / "blog")
            except Exception as error:
                note(f"error: the run failed with {without_keys(error)}")
                return Exit.SERVICE_FAILED
    return Exit.OK


def _run(model: Any, index: ToolIndex, blog: Path) -> None:
    search = ToolSearch(index, prefetch=0)
    question = f"What is the latest commit on the blog server? Its repository is {blog}"
    say(question, label="user")
    costs: list[int] = []
    searches = 0

    def before_request(state: dict[str, Any]) -> None:
        nonlocal searches
        tools = search.tools_for(state)
        costs.append(sum(map(estimate_tokens, tools)))
        searches += state["messages"][-1].name == SEARCH_TOOL
        show_bound(tools, costs[-1])

    start = {"messages": [("user", question)]}
    show_run(
        create_search_agent(model, search), start, {"recursion_limit": _MAX_STEPS}, before_request
    )
    requests = len(costs) - searches
    everything = requests * sum(map(estimate_tokens, index))
    say()
    say(
        f"{1 - sum(costs) / everything:.0%} of the tokens of tool definitions (estimated): "
        f"{sum(costs):,} in {len(costs)} requests,\n"
        f"against {everything:,} in {requests} with all {len(index)} tools bound",
        label="saved",
    )


def _connections(folder: Path) -> dict[str, dict[str, Any]]:
    environment = {key: value for key, value in os.environ.items() if key.startswith(_FOR_UVX)}
    arguments = {}
    for name, message in _COMMITS.items():
        repository = str(folder / name)
        subprocess.run(["git", "init", "-q", repository], check=True, capture_output=True)
        settings = ["user.name=demo", "user.email=demo@example.com", "commit.gpgsign=false"]
        git = ["git", "-C", repository, *(part for each in settings for part in ("-c", each))]
        subprocess.run([*git, "commit", "-qn", "--allow-empty", "-m", message], check=True)
        arguments[name] = ["mcp-server-git", "--repository", repository]
    arguments["time"] = ["mcp-server-time"]
    return {
        name: {"transport": "stdio", "command": "uvx", "args": args, "env": environment}
        for name, args in arguments.items()
    }


def _stand_in(blog: Path) -> ScriptedModel:
    def call_best_hit(request: Request) -> ToolCall:
        return call(request.names[1], repo_path=str(blog), max_count=1)

    def repeat_result(request: Request) -> str:
        last_line = request.messages[-1].text.strip().splitlines()[-1]
        return f"(scripted) The server's result ends: {last_line}"

    return ScriptedModel(
        replies=[
            call(SEARCH_TOOL, query="show the commit log", server="blog"),
            call_best_hit,
            repeat_result,
        ]
    )
